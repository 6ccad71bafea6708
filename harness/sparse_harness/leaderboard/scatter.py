"""Lays out a board's chart of score against time, in the units of its SVG."""

import math
from typing import NamedTuple

from sparse_harness.reporting.standings import Board, Standing

WIDTH = 420
HEIGHT = 340
LEFT = 44
RIGHT = 400
TOP = 16
BOTTOM = 298
_LINE = 12
_LETTER = 6.0
_MAX_LABEL = 24
_MIN_TIME_S = 0.01
_Box = tuple[float, float, float]


class Point(NamedTuple):
    """A learner's mark, with the ends of its interval, and the start of its label."""

    row: Standing
    x: float
    y: float
    low: float
    high: float
    label: str = ""
    label_x: float = 0.0
    label_y: float = 0.0


class Chart(NamedTuple):
    """The marks, and the place and the text of each tick."""

    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def lay_out(board: Board) -> Chart | None:
    """Place the ranked learners, with time on a logarithmic axis."""
    logs = [
        (row, math.log10(max(time_s, _MIN_TIME_S)))
        for row in board.rows
        if row.rank and (time_s := row.result.cpu_time_s) is not None
    ]
    if not logs:
        return None
    first = math.floor(min(log for _, log in logs))
    last = math.floor(max(log for _, log in logs)) + 1
    top = 1.0
    if not board.track.ranked_by.is_share:
        top = math.ceil(min(max(_ends(row)[1] for row, _ in logs), 2) * 5 + 1e-9) / 5

    def x(log: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (log - first) / (last - first), 1)

    def y(score: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(score / top, 1), 1)

    points = []
    for row, log in logs:
        low, high = _ends(row)
        points.append(Point(row, x(log), y(row.score.mean), y(low), y(high)))
    return Chart(
        _labelled(points),
        [(x(power), f"{10.0**power:g}") for power in range(first, last + 1, 1 + (last - first) // 8)],
        [(y(top * step / 4), board.track.ranked_by.text(top * step / 4)) for step in range(5)],
    )


def _ends(row: Standing) -> tuple[float, float]:
    """A learner without an interval gets no bar."""
    mean, low, high = row.score
    return (mean, mean) if math.isnan(low) else (low, high)


def _labelled(points: list[Point]) -> list[Point]:
    """Put each label in the nearest place that no mark or earlier label takes."""
    taken: list[_Box] = [(point.x - 4, point.x + 4, point.y) for point in points]
    placed = []
    for point in points:
        name = point.row.result.name
        label = name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"
        width = _LETTER * len(label)
        places = [
            (start, start + width, height)
            for shift in sorted(range(-HEIGHT, HEIGHT, 2), key=abs)
            for start in (point.x + 8, point.x - 8 - width)
            if start >= LEFT and start + width <= WIDTH and 8 <= (height := point.y + shift) <= BOTTOM - 7
        ]
        box = next((box for box in places if not any(_overlap(box, other) for other in taken)), places[0])
        taken.append(box)
        anchor = box[0] if box[0] > point.x else box[1]
        placed.append(point._replace(label=label, label_x=round(anchor, 1), label_y=round(box[2], 1)))
    return placed


def _overlap(one: _Box, other: _Box) -> bool:
    return one[0] < other[1] and other[0] < one[1] and abs(one[2] - other[2]) < _LINE
