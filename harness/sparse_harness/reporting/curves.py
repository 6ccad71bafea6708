"""Draws a track's curve, such as the share repaired against the steps of adapting, for several learners."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import find_run
from sparse_harness.reporting.plots import add_legend, brief, check_picture, grid_figure, looks, save_figure
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.reporting.statistics.standings import Board, make_board
from sparse_harness.reporting.statistics.task_result import TaskResult
from sparse_harness.tracks.pictures import style_curve
from sparse_harness.tracks.track import Curve

MAX_TASKS = 32
_TASKS_PER_ROW = 4
_MIN_WIDTH = 7


def curves_figure(board: Board) -> Figure:
    """Draw a panel for each task, with one legend, or raise `UsageError` for over `MAX_TASKS`."""
    if len(board.tasks) > MAX_TASKS:
        raise UsageError(f"A picture holds at most {MAX_TASKS} tasks. Choose some with --task.")
    n_columns = min(len(board.tasks), _TASKS_PER_ROW)
    n_rows = math.ceil(len(board.tasks) / n_columns)
    names = [row.result.name for row in board.rows]
    figure, n_keys = grid_figure(n_rows, n_columns, names, _MIN_WIDTH)
    if len(board.tasks) == 1:
        figure.set_figheight(figure.get_figheight() + 2)
    for number, task in enumerate(board.tasks, 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        draw_curves(axes, board, [task])
        axes.set_title(textwrap.fill(brief(task), 22), parse_math=False)
    add_legend(figure, names, n_keys)
    return figure


def draw_curves(axes: Axes, board: Board, tasks: Sequence[str]) -> None:
    """Draw each learner's mean curve over these tasks. A run that failed or is missing has shares of 0."""
    curve = board.track.curve
    assert curve is not None
    has_published = any(row.result.published for row in board.rows)
    for number, (row, look) in enumerate(zip(board.rows, looks(board).values(), strict=True), 1):
        shares = np.mean([_mean_curve(row.result.task(task), curve) for task in tasks], axis=0)
        # The leaders lie on top and have the smallest marks, so that equal curves all show.
        axes.plot(
            curve.steps,
            shares,
            **look._asdict(),
            linewidth=2.8 if has_published and not row.result.published else 1.2,
            markersize=3 + 6 * number / max(len(board.rows), 6),
            zorder=2 + 1 / number,
        )
    style_curve(axes, curve)


def save_runs_together(
    files: Sequence[Path], out: Path, *, task: str | None, world: int | None, repeat: int
) -> Record:
    """Draw the curves of one run of each file, which is chosen in the first, and return the first record.

    Raises:
        UsageError: if a file lacks that run, has it on another world, or its track has no curve.
    """
    out = user_path(out)
    check_picture(out, "show")
    first = find_run(files[0], task, world, repeat)
    records = [first, *(find_run(file, first.task, first.world, repeat) for file in files[1:])]
    if len({(record.key, record.task_hash) for record in records}) > 1:
        raise UsageError("These runs are of other worlds, since their keys or tasks differ. Show each alone.")
    alone = {
        "world": 0,
        "repeat": 0,
        "planned_worlds": 1,
        "planned_repeats": 1,
        "planned_tasks": [first.task],
    }
    board = make_board(
        gather([record.model_copy(update=alone | {"n_planned_tasks": None}) for record in records])
    )
    if board.track.curve is None:
        raise UsageError(f"Runs of the {first.track} track have no picture in common. Show each file alone.")
    figure = curves_figure(board)
    figure.axes[0].set_title(f"{brief(first.task)}, world {first.world}", parse_math=False)
    save_figure(figure, out, "show")
    return first


def _mean_curve(result: TaskResult, curve: Curve) -> Array:
    scored = [record[curve.metric] for record in result.records if record[curve.metric] is not None]
    return np.sum([np.zeros(len(curve.steps)), *scored], axis=0) / max(result.n_runs, 1)
