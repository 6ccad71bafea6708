"""Which rungs are solved and which are open, and the curves that show it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from matplotlib.figure import Figure

from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.site import places
from sparse_harness.leaderboard.site.svg import site_style, svg_bytes
from sparse_harness.reporting.ladder_plot import draw_panel
from sparse_harness.reporting.ladders import Ladder, find_ladders
from sparse_harness.reporting.standings import Board
from sparse_harness.tasks.task import Suite, Task
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_suites

_INKS = {"light": "#1c2330", "dark": "#e6e9ee"}
_OPEN = "#e8a00a"
_PANEL_INCHES = (3.4, 2.3)


@dataclass(frozen=True)
class Climb:
    """How far the entries have come on a ladder.

    Attributes:
        board: that of its suite, or None while that has no entry.
        solvers: for each rung, the ranked entries that solve it, from the best.
    """

    suite: Suite
    board: Board | None
    ladder: Ladder
    solvers: dict[int, list[str]]

    @property
    def open_rungs(self) -> list[int]:
        """The rungs that no ranked entry solves."""
        return [rung for rung, names in self.solvers.items() if not names]

    @property
    def next_task(self) -> Task | None:
        """The task on the lowest open rung, if any is open."""
        names = [self.ladder.tasks[rung] for rung in self.open_rungs[:1]]
        return next((task for task in self.suite.tasks if task.name in names), None)


def find_climbs(boards: list[SuiteBoard]) -> list[Climb]:
    """Return the ladders of every shipped suite whose runs can be solved."""
    by_suite = {each.suite.name: each.board for each in boards}
    climbs = []
    for suite in shipped_suites().values():
        board = by_suite.get(suite.name)
        ladders, _ = find_ladders((task.name, task.ladder, task.rung) for task in suite.tasks)
        for ladder in ladders if TRACKS[suite.track].rate else ():
            found = {rung: solvers(board, task) if board else [] for rung, task in ladder.tasks.items()}
            climbs.append(Climb(suite, board, ladder, found))
    return climbs


def solvers(board: Board, task: str) -> list[str]:
    """Return the ranked entries that solve more than half of a task's runs."""
    rate = board.track.rate
    return [row.result.name for row in board.rows if rate and row.rank and row.result.task(task).mostly(rate)]


def ladder_pictures(each: SuiteBoard, climbs: list[Climb]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each panel of a board's ladders. Open rungs are shaded."""
    open_rungs = {climb.ladder.name: climb.open_rungs for climb in climbs if climb.board is each.board}
    for ladder, metric, theme in product(each.board.ladders, each.board.headline, _INKS):
        with site_style(_INKS[theme]):
            figure = Figure(figsize=_PANEL_INCHES)
            axes = figure.add_axes((0.2, 0.19, 0.78, 0.71))
            draw_panel(axes, each.board, ladder, metric)
            for rung in open_rungs.get(ladder.name, ()):
                axes.axvspan(rung - 0.4, rung + 0.4, color=_OPEN, alpha=0.16, linewidth=0)
                axes.text(rung, 1.03, "open", ha="center", va="bottom", transform=axes.get_xaxis_transform())
            picture = svg_bytes(figure)
        yield places.ladder_picture(each.suite.name, ladder.name, metric.name, theme), picture
