"""What the page of a task shows: its explanation, pictures of a world, and how each entry does on it."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from sparse_harness.errors import MissingExtra
from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.site import places
from sparse_harness.leaderboard.site.charts import site_style, solvers, svg_bytes
from sparse_harness.leaderboard.site.grids import Grid, remarked_grid
from sparse_harness.records.results_file import slug
from sparse_harness.reporting.plots import looks
from sparse_harness.reporting.statistics.standings import Standing
from sparse_harness.reporting.tables.layout import one_task_table
from sparse_harness.tasks.task import DEV_KEY, Task, run_seeds
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_suites, shipped_tasks

_PANEL_INCHES = (3.4, 1.9)


class Picture(NamedTuple):
    """A panel of a world, as a file of the site."""

    path: str
    content: bytes
    title: str
    caption: str


class Results(NamedTuple):
    """How the entries of one board do on the task.

    Attributes:
        solvers: the ranked entries that solve it, or None if its runs cannot be solved.
    """

    suite: str
    grid: Grid
    solvers: list[str] | None


def task_facts(task: Task, boards: list[SuiteBoard]) -> dict[str, Any]:
    """Return the variables of the template of a task's page."""
    return {
        "task": task,
        "paragraphs": TRACKS[task.track].explain_task(task),
        "suites": [s.name for s in shipped_suites().values() if task.name in (t.name for t in s.tasks)],
        "results": [_results(each, task.name) for each in boards if _was_run(each, task.name)],
        "tried": tries().get(task.name),
    }


@cache
def tries() -> dict[str, str]:
    """Return, for each open rung, what the standard method for it has achieved."""
    return tomllib.loads((files(__package__) / "tries.toml").read_text(encoding="utf-8"))


def _was_run(each: SuiteBoard, task: str) -> bool:
    return any(task in row.result.tasks for row in each.board.rows)


@cache
def world_pictures(name: str) -> list[Picture] | None:
    """Draw a world of a shipped task, or return None if that needs an extra which is not installed.

    A recording that would have to be downloaded gets no pictures.
    """
    task = shipped_tasks()[name]
    if task.recording and not task.recording.is_at_hand():
        return []
    try:
        # No public world is shown, since the pictures give the truth away.
        panels = TRACKS[task.track].draw_world(task, run_seeds(DEV_KEY, name, 0))
    except MissingExtra:
        return None
    pictures = []
    with site_style():
        figure = Figure(figsize=_PANEL_INCHES)
        for number, panel in enumerate(panels, 1):
            axes = figure.add_axes((0.02, 0.03, 0.96, 0.94))
            axes.set_axis_off()
            panel.draw(axes)
            path = f"{places.TASKS}/{slug(name)}.{number}.svg"
            pictures.append(Picture(path, svg_bytes(figure), panel.title, panel.caption))
            axes.remove()
    return pictures


def _results(each: SuiteBoard, task: str) -> Results:
    track = each.board.track

    def order(row: Standing) -> tuple[bool, bool, float]:
        result = row.result.tasks[task]
        return row.rank is None, result.declined, -track.ranked_by.sign * result.score

    rows = sorted((row for row in each.board.rows if task in row.result.tasks), key=order)
    grid = remarked_grid(one_task_table(each.board, rows, task))
    for row, standing in zip(grid.rows, rows, strict=True):
        row.is_faint = standing.rank is None
        row.cells[0].look = looks(each.board)[standing.result.name]
        row.cells[0].link = places.entry_page(each.suite.name, standing.result.name)
    return Results(
        each.suite.name, grid, solvers(each.board, task) if track.rate in each.board.headline else None
    )
