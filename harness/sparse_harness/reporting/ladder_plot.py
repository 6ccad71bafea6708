"""Draws each learner's headline scores against the rungs of a ladder."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparse_harness.errors import UsageError
from sparse_harness.reporting.intervals import ABSENT
from sparse_harness.reporting.ladders import Ladder
from sparse_harness.reporting.results import LearnerResult
from sparse_harness.reporting.standings import Board
from sparse_harness.text import printable
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.pictures import new_figure

MAX_LADDERS = 30
_LADDERS_PER_ROW = 5
_MAX_NAME = 40
# Nine colours that show on white and on black, and seven marks, so that 63 learners all look different.
_COLOURS = ("#2f83c5", "#e8710a", "#2ca02c", "#e0393a", "#9f72cb", "#a9705f", "#dd62b8", "#a3a416", "#12a7b8")
_GREY = "#858d99"
_MARKS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}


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
    return {row.result.name: look_of(number, row.result) for number, row in enumerate(board.rows)}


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
    width = max(2.6 * n_columns, 4.5)
    names = [brief(row.result.name) for row in board.rows]
    n_keys = max(int(width / (0.8 + 0.1 * max(map(len, names)))), 1)
    height = 2.2 * n_rows + 0.25 * math.ceil(len(names) / n_keys) + 0.3
    figure = new_figure(width, height)
    for number, ladder in enumerate(board.ladders):
        band, column = divmod(number, n_columns)
        for row, metric in enumerate(metrics, band * len(metrics)):
            axes = figure.add_subplot(n_rows, n_columns, row * n_columns + column + 1)
            draw_panel(axes, board, ladder, metric)
            if metric is metrics[0]:
                axes.set_title(textwrap.fill(brief(ladder.name), 22), parse_math=False)
    legend = figure.legend(
        figure.axes[0].lines, names, loc="outside lower center", ncols=n_keys, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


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
