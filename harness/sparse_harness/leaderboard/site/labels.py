"""Places labels in a scatter chart, so that none can be taken for another dot's. Lengths are in points."""

import math
from collections.abc import Iterator
from typing import NamedTuple

Dot = tuple[float, float]
LINE = 14.0
_GAP = 6.0
# Dots that are closer than this overlap, and share one label with a line for each.
_TOUCHING = 7.0
# Any other dot must lie this much further from a label than its own does.
_MARGIN = 3.0


class Box(NamedTuple):
    """A rectangle, with y upwards."""

    left: float
    bottom: float
    right: float
    top: float

    def distance(self, dot: Dot) -> float:
        """Return how far the dot lies outside it."""
        x, y = dot
        return math.hypot(max(self.left - x, 0, x - self.right), max(self.bottom - y, 0, y - self.top))

    def overlaps(self, other: "Box") -> bool:
        """Say whether the two share any area."""
        is_beside = self.right <= other.left or other.right <= self.left
        return not (is_beside or self.top <= other.bottom or other.top <= self.bottom)

    def holds(self, other: "Box") -> bool:
        """Say whether the other lies wholly inside it."""
        return self.distance((other.left, other.bottom)) == self.distance((other.right, other.top)) == 0


class Label(NamedTuple):
    """Where a line of text is anchored at half its height, and by which of its ends or its `center`."""

    x: float
    y: float
    side: str


def place_labels(dots: list[Dot], widths: list[float], frame: Box) -> dict[int, Label]:
    """Return the labels by their dots' numbers. Earlier dots choose first, and one without room gets none."""
    labels = {}
    taken: list[Box] = []
    for group in _groups(dots):
        own = [dots[number] for number in group]
        others = [dot for number, dot in enumerate(dots) if number not in group]
        for box, side in _places(own, max(widths[number] for number in group)):
            reach = min(map(box.distance, own)) + _MARGIN
            is_clear = all(box.distance(dot) > reach for dot in others) and not any(map(box.overlaps, taken))
            if is_clear and frame.holds(box):
                taken.append(box)
                x = {"left": box.left, "center": (box.left + box.right) / 2, "right": box.right}[side]
                for line, number in enumerate(group):
                    labels[number] = Label(x, box.top - (line + 0.5) * LINE, side)
                break
    return labels


def _groups(dots: list[Dot]) -> list[list[int]]:
    groups: list[list[int]] = []
    for number, dot in enumerate(dots):
        near = (group for group in groups if math.dist(dots[group[0]], dot) < _TOUCHING)
        if group := next(near, None):
            group.append(number)
        else:
            groups.append([number])
    return groups


def _places(dots: list[Dot], width: float) -> Iterator[tuple[Box, str]]:
    """Yield the boxes that touch a group of dots: beside it, then above and below it."""
    xs, ys = zip(*dots, strict=True)
    height = LINE * len(dots)
    level = (min(ys) + max(ys) - height) / 2
    starts = [
        (left, level + shift, side)
        for shift in (0, height / 2, -height / 2)
        for left, side in ((max(xs) + _GAP, "left"), (min(xs) - _GAP - width, "right"))
    ]
    starts += [
        (left, bottom, side)
        for left, side in (
            (xs[0] - width / 2, "center"),
            (xs[0] - _GAP, "left"),
            (xs[0] + _GAP - width, "right"),
        )
        for bottom in (max(ys) + _GAP - 1, min(ys) - _GAP + 1 - height)
    ]
    for left, bottom, side in starts:
        yield Box(left, bottom, left + width, bottom + height), side
