"""Draws the ladders of a board and the picture of a run, and saves figures.

A command replaces only a picture that it drew itself.
"""

import io
import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, user_path, write_whole
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import find_run, read_run_file, run_file
from sparse_harness.reporting.statistics.intervals import ABSENT
from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.reporting.statistics.standings import Board, Ladder
from sparse_harness.text import printable
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.pictures import new_figure, run_figure
from sparse_harness.tracks.registry import track_of

MAX_LADDERS = 30
_LADDERS_PER_ROW = 5
_MAX_NAME = 40
# Nine colours that show on white and on black, and seven marks, so that 63 learners all look different.
_COLOURS = ("#2f83c5", "#e8710a", "#2ca02c", "#e0393a", "#9f72cb", "#a9705f", "#dd62b8", "#a3a416", "#12a7b8")
_GREY = "#858d99"
_MARKS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}
SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


class Look(NamedTuple):
    """How a learner is drawn, in matplotlib's terms."""

    color: str
    marker: str
    linestyle: str

    @property
    def symbol(self) -> str:
        """The character that has the shape of its marker."""
        return _MARKS[self.marker]


def looks(board: Board) -> dict[str, Look]:
    """Return each learner's look, by name. References and controls are grey and dashed."""
    names = board.palette or [row.result.name for row in board.rows]
    return {row.result.name: look_of(names.index(row.result.name), row.result) for row in board.rows}


def look_of(number: int, result: LearnerResult) -> Look:
    """Return the look of a picture's curve with this number."""
    marker = list(_MARKS)[number % len(_MARKS)]
    if result.kind in ("ranked", "unranked"):
        return Look(_COLOURS[number % len(_COLOURS)], marker, "-")
    return Look(_GREY, marker, "--")


def ladders_figure(boards: list[Board]) -> Figure:
    """Draw a panel for each ladder and headline metric, with one legend.

    Raises:
        UsageError: unless exactly one of the boards has ladders, and at most `MAX_LADDERS` of them.
    """
    board = _board_with_ladders(boards)
    metrics = board.headline
    n_columns = min(len(board.ladders), _LADDERS_PER_ROW)
    n_rows = math.ceil(len(board.ladders) / n_columns) * len(metrics)
    names = [row.result.name for row in board.rows]
    figure, n_keys = grid_figure(n_rows, n_columns, names)
    for number, ladder in enumerate(board.ladders):
        band, column = divmod(number, n_columns)
        for row, metric in enumerate(metrics, band * len(metrics)):
            axes = figure.add_subplot(n_rows, n_columns, row * n_columns + column + 1)
            draw_panel(axes, board, ladder, metric)
            if metric is metrics[0]:
                axes.set_title(textwrap.fill(brief(ladder.name), 22), parse_math=False)
    add_legend(figure, names, n_keys)
    return figure


def grid_figure(n_rows: int, n_columns: int, names: list[str], min_width: float = 4.5) -> tuple[Figure, int]:
    """Return a figure with room for a grid of panels and a legend, and the legend's number of columns."""
    width = max(2.6 * n_columns, min_width)
    n_keys = max(int(width / (0.8 + 0.1 * max(len(brief(name)) for name in names))), 1)
    return new_figure(width, 2.2 * n_rows + 0.25 * math.ceil(len(names) / n_keys) + 0.3), n_keys


def add_legend(figure: Figure, names: list[str], n_keys: int) -> None:
    """Name the lines of the first panel, below all the panels."""
    labels = list(map(brief, names))
    legend = figure.legend(
        figure.axes[0].lines, labels, loc="outside lower center", ncols=n_keys, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def draw_panel(axes: Axes, board: Board, ladder: Ladder, metric: Metric) -> None:
    """Draw each learner's mean of `metric` against the rung, with its 95% interval."""
    rungs = np.array(list(ladder.tasks))
    # Learners stand a little apart on each rung, or those with equal scores would hide each other.
    step = min(0.05, 0.4 / len(board.rows))
    for number, (row, look) in enumerate(zip(board.rows, looks(board).values(), strict=True)):
        means = np.array(list(ladder.means(row.result, metric).values()), dtype=float)
        shift = step * (number - (len(board.rows) - 1) / 2)
        layer = 2 + 1 / (number + 1)  # The leaders lie on top.
        axes.plot(rungs + shift, means, **look._asdict(), linewidth=1.2, markersize=5, zorder=layer)
        tasks = map(row.result.tasks.get, ladder.tasks.values())
        _, low, high = np.transpose([task.estimate(metric) if task else ABSENT for task in tasks])
        axes.vlines(rungs + shift, low, high, color=look.color, alpha=0.35, linewidth=0.9, zorder=1.9)
    axes.set(xlabel="rung", ylabel=metric.title, xlim=(rungs[0] - 0.4, rungs[-1] + 0.4))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    style_scores(axes, metric)


def style_scores(axes: Axes, metric: Metric) -> None:
    """Give a panel the range, the ticks and the grid that suit a metric."""
    if metric.is_share:
        axes.set(ylim=(-0.05, 1.05), yticks=np.linspace(0, 1, 5))
    if metric.is_rate:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color=_GREY, alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def brief(name: str) -> str:
    """Return a user's text as one short line."""
    text = printable(name)
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 1] + "\N{HORIZONTAL ELLIPSIS}"


def save_picture(
    results: Path, out: Path, *, task: str | None, world: int | None = None, repeat: int = 0
) -> Record:
    """Draw a run, by default on the first world that the file has of the task, and return its record."""
    out = user_path(out)
    check_picture(out, "show")
    record = find_run(results, task, world, repeat)
    save_figure(draw_saved_run(results, record), out, "show")
    return record


def draw_run(record: Record, arrays: Mapping[str, Array]) -> Figure:
    """Draw a run as its track does. A failed run shows its error and its training curves."""
    track = track_of(record.track, None)
    title = f"{record.learner} on {record.task}, world {record.world}"
    title += f", repeat {record.repeat}" if record.repeat else ""
    fields = record.model_dump()
    if record.status == "ok":
        lines = [f"{title}: {track.verdict(fields)}", ",  ".join(track.figures(fields))]
    else:
        lines = [title, f"{record.status}: {record.error or fields.get('reason') or 'no model'}"]
    heading = "\n".join(textwrap.fill(printable(line), 140, max_lines=4) for line in lines)
    if record.status != "ok" or track.draw is None:
        return run_figure(heading, [], arrays)
    return track.draw(heading, fields, arrays)


def draw_saved_run(results: Path, record: Record) -> Figure:
    """Draw a run from the arrays beside its results file, or raise `UsageError` if they are damaged."""
    path = run_file(results, record.run, ".npz")
    damaged = UsageError(
        f"The arrays of this run, {path}, are missing or damaged, or those of another run. Keep that "
        "folder beside its results file, or do the runs again with --rerun all."
    )
    try:
        arrays = dict(np.load(io.BytesIO(read_run_file(results, record, ".npz"))))
    except FileNotFoundError:
        arrays = {}  # Not every run leaves any.
    except (OSError, ValueError, EOFError, BadZipFile):
        raise damaged from None
    try:
        return draw_run(record, arrays)
    except KeyError:
        raise damaged from None


def check_picture(out: Path, command: str = "report") -> None:
    """Raise a `UsageError` for a bad ending, or if `out` holds anything but a picture that `command` drew."""
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"Cannot tell the kind of picture from {out}. End its name with {', '.join(SUFFIXES)}."
        )
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Name a file.")
    if holds_anything(out) and _mark(out, command).encode() not in out.read_bytes():
        raise UsageError(
            f"{out} is not a picture that this command drew, and would be lost. Name another file, or "
            "remove it."
        )


def save_figure(figure: Figure, out: Path, command: str = "report") -> None:
    """Write `figure` in the format that the name of `out` ends with, and make its folder.

    Args:
        command: the one that draws it. A sweep's curves are a report's.

    Raises:
        UsageError: as `check_picture` does, or if the file cannot be written.
    """
    mark = _mark(out, command)
    format = out.suffix.lower().removeprefix(".")
    marking: dict[str, Any] = (
        {"pil_kwargs": {"comment": mark}} if format == "jpg" else {"metadata": {"Creator": mark}}
    )
    try:
        check_picture(out, command)
        picture = io.BytesIO()
        figure.savefig(picture, format=format, dpi=120, **marking)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, picture.getvalue())
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None


def _board_with_ladders(boards: list[Board]) -> Board:
    found = [board for board in boards if board.ladders]
    if not found:
        raise UsageError(
            "--plot draws ladders, and these records show none. Give each task of the suite a ladder and a "
            "rung of its own, or leave out --plot."
        )
    if len(found) > 1:
        raise UsageError("These records have ladders on several tracks. Plot each track's files apart.")
    if len(found[0].ladders) > MAX_LADDERS:
        raise UsageError(f"A picture holds at most {MAX_LADDERS} ladders. Plot the records of fewer tasks.")
    return found[0]


def _mark(out: Path, command: str) -> str:
    """Return the text in a picture's metadata. With the format, a PDF that embeds a picture is not one."""
    return f"sparse-envs {command}, as {out.suffix.lower()}"
