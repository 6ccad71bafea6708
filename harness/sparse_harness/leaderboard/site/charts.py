"""The site's charts: the ladders with their open rungs, and score against time.

They are SVG, and equal figures give equal bytes.
"""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple
from xml.etree import ElementTree

import matplotlib as mpl
import textalloc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.site import places
from sparse_harness.reporting.curves import draw_curves
from sparse_harness.reporting.plots import draw_panel, style_scores
from sparse_harness.reporting.statistics.standings import Board, Ladder, Standing, find_ladders
from sparse_harness.reporting.tables.cells import seconds
from sparse_harness.tasks.task import Suite, Task
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_suites

_INKS = {"light": "#1c2330", "dark": "#e6e9ee"}
_OPEN = "#e8a00a"
_PANEL_INCHES = (3.4, 2.3)
# In points, each of which is a pixel on a phone.
_WIDTH = 340
_HEIGHT = 400
_AXES = (0.17, 0.105, 0.795, 0.885)
_FONT_SIZE = 12
_MAX_LABEL = 26
_MIN_TIME_S = 0.01
# Stand-ins for the variables of the style sheet.
_INK = "#010101"
_LINK = "#020202"
_LABELLING = {
    "textcolor": _INK,
    "linecolor": _INK,
    "linewidth": 0.5,
    "min_distance": 0.025,
    "max_distance": 0.4,
    "nbr_candidates": 800,
    "avoid_label_lines_overlap": True,
    "draw_all": False,
}
_SVG = "http://www.w3.org/2000/svg"
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")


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


class Chart(NamedTuple):
    """The markup of a chart, and the learners whose dots had no room for a label."""

    svg: str
    unlabelled: list[str]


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


def curve_pictures(each: SuiteBoard) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of the learners' curves over all tasks, if the track has a curve."""
    for theme in _INKS if each.board.track.curve else ():
        with site_style(_INKS[theme]):
            figure = Figure(figsize=_PANEL_INCHES)
            draw_curves(figure.add_axes((0.2, 0.19, 0.78, 0.78)), each.board, each.board.tasks)
            picture = svg_bytes(figure)
        yield places.curve_picture(each.suite.name, theme), picture


def time_chart(each: SuiteBoard) -> Chart | None:
    """Draw the ranked learners, with time on a logarithmic axis, or return None if there are none."""
    rows = [row for row in each.board.rows if row.rank and row.result.cpu_time_s is not None]
    if not rows:
        return None
    metric = each.board.track.ranked_by
    with site_style(_INK, keep_text=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser sets the text, in its own fonts.
        figure = Figure(figsize=(_WIDTH / 72, _HEIGHT / 72), dpi=72)
        axes = figure.add_axes(_AXES)
        _draw_dots(axes, rows, metric)
        unlabelled = _draw_labels(axes, rows)
        picture = svg_bytes(figure)
    return Chart(_for_page(picture, each.suite.name, rows, metric), unlabelled)


@contextmanager
def site_style(ink: str = "black", *, keep_text: bool = False) -> Iterator[None]:
    """Draw within this, so that the builder's own matplotlibrc does not change the site.

    Args:
        ink: the colour of text and axes.
        keep_text: leave text to the browser, which has more glyphs, and do not draw its outlines.
    """
    style: dict[Any, str] = {"svg.hashsalt": places.CREATOR}  # It fixes the ids, which are otherwise random.
    style |= dict.fromkeys(_INKED, ink) | {"svg.fonttype": "none" if keep_text else "path"}
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(style)
        yield


def svg_bytes(figure: Figure) -> bytes:
    """Return the figure without a background."""
    picture = io.BytesIO()
    figure.savefig(
        picture, format="svg", dpi=150, transparent=True, metadata={"Creator": places.CREATOR, "Date": None}
    )
    return picture.getvalue()


def _time_s(row: Standing) -> float:
    return max(row.result.cpu_time_s or 0, _MIN_TIME_S)


def _draw_dots(axes: Axes, rows: list[Standing], metric: Metric) -> None:
    for number, row in enumerate(rows):
        axes.plot([_time_s(row)] * 2, row.score[1:], color=_LINK, alpha=0.4, linewidth=1.2)
        axes.plot(_time_s(row), row.score.mean, "o", color=_LINK, markersize=6, gid=f"dot-{number}")
    times = [math.log10(_time_s(row)) for row in rows]
    axes.set(xscale="log", xlim=(10 ** math.floor(min(times) - 0.1), 10 ** math.ceil(max(times) + 0.1)))
    style_scores(axes, metric)
    if metric.is_share:
        axes.set_ylim(-0.1, 1.08)
    elif metric.is_non_negative:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(labelsize=_FONT_SIZE)
    axes.set_xlabel("CPU seconds a run", fontsize=_FONT_SIZE)
    axes.set_ylabel(metric.title, fontsize=_FONT_SIZE, labelpad=2)


def _draw_labels(axes: Axes, rows: list[Standing]) -> list[str]:
    """Label the dots that have room, each with a line to its dot, and return the names of the others."""
    names = [row.result.name for row in rows]
    texts = [n if len(n) <= _MAX_LABEL else n[: _MAX_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}" for n in names]
    x, y = [_time_s(row) for row in rows], [row.score.mean for row in rows]
    with redirect_stdout(io.StringIO()):  # It prints when no label has room.
        _, _, labels, lines = textalloc.allocate(
            axes, x, y, texts, x_scatter=x, y_scatter=y, textsize=_FONT_SIZE, parse_math=False, **_LABELLING
        )
    for number, (label, line) in enumerate(zip(labels, lines, strict=True)):
        for kind, drawn in (("label", label), ("line", line)):
            if drawn is not None:
                drawn.set_gid(f"{kind}-{number}")
    return [name for name, label in zip(names, labels, strict=True) if label is None]


def _for_page(picture: bytes, suite: str, rows: list[Standing], metric: Metric) -> str:
    """Give the chart the page's size and colours, and make each dot and label a link to its entry."""
    root = ElementTree.fromstring(picture)
    root[:] = [child for child in root if child.tag != f"{{{_SVG}}}metadata"]
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": "chart", "role": "group"}
    root.set("aria-label", f"{metric.title} of each ranked learner against its time")
    for element in list(root.iter()):
        # In HTML, the elements of SVG and their links need no namespace.
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if style := element.get("style"):
            element.set("style", style.replace(_INK, "var(--ink)").replace(_LINK, "var(--link)"))
        kind, _, number = element.get("id", "").partition("-")
        if kind in ("dot", "label"):
            row = rows[int(number)]
            element.tag = "a"
            element.set("href", places.entry_page(suite, row.result.name))
            title = f"{row.result.name}: {metric.text(row.score.mean)} in {seconds(row.result.cpu_time_s)} s"
            ElementTree.SubElement(element, "title").text = title
    return ElementTree.tostring(root, encoding="unicode")
