"""The site's charts: the ladders with their open rungs, and score against time.

They are SVG, and equal figures give equal bytes.
"""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any
from xml.etree import ElementTree

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import LogLocator, NullLocator

from sparse_harness.leaderboard.boards import SuiteBoard, ladders_of
from sparse_harness.leaderboard.site import places
from sparse_harness.reporting.curves import draw_curves
from sparse_harness.reporting.plots import Look, draw_panel, looks, style_scores
from sparse_harness.reporting.statistics.standings import Board, Ladder, Standing
from sparse_harness.reporting.tables.cells import seconds
from sparse_harness.tasks.task import Suite
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import lower_suite, shipped_suites

_INKS = {"light": "#1c2330", "dark": "#e6e9ee"}
_OPEN = "#e8a00a"
_PANEL_INCHES = (3.4, 2.3)
# In points, each of which is a pixel on a phone.
_WIDTH = 340
_MIN_HEIGHT = 220
_ROW_HEIGHT = 24
_LEFT = 52
_BOTTOM = 42
_AXES_WIDTH = 122
_FONT_SIZE = 12
_MAX_LABEL = 25
_MIN_TIME_S = 0.01
# Stand-ins for the variables of the style sheet.
_INK = "#010101"
_LINK = "#020202"
_SVG = "http://www.w3.org/2000/svg"
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")


@dataclass(frozen=True)
class Climb:
    """How far the entries have come on a ladder, at its full height.

    Attributes:
        board: that of its suite, or None while that has no entry.
        solvers: for each rung, the page of each ranked entry that solves it, by name and from the best.
    """

    suite: Suite
    board: Board | None
    ladder: Ladder
    solvers: dict[int, dict[str, str]]

    @property
    def open_rungs(self) -> list[int]:
        """The rungs that no ranked entry solves."""
        return [rung for rung, names in self.solvers.items() if not names]


def find_climbs(boards: list[SuiteBoard]) -> list[Climb]:
    """Return the ladders of every shipped suite whose runs can be solved."""

    def pages(task: str) -> dict[str, str]:
        found = (
            (each, name) for each in boards if task in each.board.tasks for name in solvers(each.board, task)
        )
        return {name: places.entry_page(each.suite.name, name) for each, name in found}

    by_suite = {each.suite.name: each.whole_ladders for each in boards}
    return [
        Climb(suite, by_suite.get(suite.name), ladder, {rung: pages(t) for rung, t in ladder.tasks.items()})
        for suite in shipped_suites().values()
        if TRACKS[suite.track].rate and not lower_suite(suite)
        for ladder in ladders_of(suite)
    ]


def solvers(board: Board, task: str) -> list[str]:
    """Return the ranked entries that solve more than half of a task's runs."""
    rate = board.track.rate
    return [row.result.name for row in board.rows if rate and row.rank and row.result.task(task).mostly(rate)]


def ladder_pictures(each: SuiteBoard, climbs: list[Climb]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each panel of a board's ladders. Open rungs are shaded."""
    board = each.whole_ladders
    open_rungs = {climb.ladder.name: climb.open_rungs for climb in climbs if climb.board is board}
    for ladder, metric, theme in product([] if each.lower else board.ladders, board.headline, _INKS):
        with site_style(_INKS[theme]):
            figure = Figure(figsize=_PANEL_INCHES)
            axes = figure.add_axes((0.2, 0.19, 0.78, 0.71))
            draw_panel(axes, board, ladder, metric)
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


def time_chart(each: SuiteBoard) -> str | None:
    """Draw the ranked learners, with time on a logarithmic axis, as markup. Return None without any."""
    rows = [row for row in each.board.rows if row.rank and row.result.cpu_time_s is not None]
    if not rows or each.lower:
        return None
    metric = each.board.track.ranked_by
    with site_style(_INK, keep_text=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser sets the text, in its own fonts.
        height = max(_MIN_HEIGHT, _ROW_HEIGHT * len(rows)) + _BOTTOM
        figure = Figure(figsize=(_WIDTH / 72, height / 72), dpi=72)
        axes = figure.add_axes((_LEFT / _WIDTH, _BOTTOM / height, _AXES_WIDTH / _WIDTH, 1 - _BOTTOM / height))
        _draw_dots(axes, rows, looks(each.board), metric)
        _draw_labels(axes, rows)
        picture = svg_bytes(figure)
    return _for_page(picture, each.suite.name, rows, metric)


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


def _draw_dots(axes: Axes, rows: list[Standing], keys: dict[str, Look], metric: Metric) -> None:
    for number, row in enumerate(rows):
        color, marker, _ = keys[row.result.name]
        axes.plot([_time_s(row)] * 2, row.score[1:], color=color, alpha=0.4, linewidth=1.2)
        axes.plot(_time_s(row), row.score.mean, marker=marker, color=color, markersize=7, gid=f"dot-{number}")
    times = [math.log10(_time_s(row)) for row in rows]
    axes.set(xscale="log", xlim=(10 ** math.floor(min(times) - 0.1), 10 ** math.ceil(max(times) + 0.1)))
    style_scores(axes, metric)
    if metric.is_share:
        axes.set_ylim(-0.1, 1.08)
    elif metric.is_non_negative:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_locator(LogLocator(numticks=3))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(labelsize=_FONT_SIZE)
    axes.set_xlabel("CPU seconds a run", fontsize=_FONT_SIZE)
    axes.set_ylabel(metric.title, fontsize=_FONT_SIZE, labelpad=2)


def _draw_labels(axes: Axes, rows: list[Standing]) -> None:
    """List the names beside the axes in the order of their dots' heights, each with a line to its dot."""
    order = sorted(range(len(rows)), key=lambda number: -rows[number].score.mean)
    for place, number in enumerate(order):
        row = rows[number]
        name = row.result.name
        text = name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"
        height = 1 - (place + 0.5) / len(rows)
        where: dict[str, Any] = {"transform": axes.transAxes, "va": "center", "parse_math": False}
        axes.text(1.1, height, text, color=_LINK, fontsize=_FONT_SIZE, gid=f"label-{number}", **where)
        dot = _time_s(row), row.score.mean
        style: dict[str, Any] = {"color": _INK, "linewidth": 0.4, "alpha": 0.5, "zorder": 1, "clip_on": False}
        axes.add_artist(
            ConnectionPatch(dot, (1.08, height), "data", "axes fraction", gid=f"line-{number}", **style)
        )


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
            element.attrib |= {"tabindex": "-1"} if kind == "dot" else {}  # Its label takes the focus.
            title = f"{row.result.name}: {metric.text(row.score.mean)} in {seconds(row.result.cpu_time_s)} s"
            ElementTree.SubElement(element, "title").text = title
    return ElementTree.tostring(root, encoding="unicode")
