"""The panels that show one world of a task. They hold no text, and suit a light and a dark page."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparse_envs.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_TRACES = 6
HIDDEN = "#2f83c5"
SEEN = "#e8710a"


class Panel(NamedTuple):
    """One picture of a world: its title, how to read it, and the function that draws it."""

    title: str
    caption: str
    draw: Callable[["Axes"], object]


def traces_panel(title: str, rows: Array, noun: str, colour: str) -> Panel:
    """Show the first columns of `(n_steps, n_columns)` rows against time, one above the other."""
    shown = rows[:, :N_TRACES]
    spans = np.ptp(shown, axis=0)
    stacked = 0.8 * (shown - shown.min(axis=0)) / np.where(spans > 0, spans, 1) - np.arange(shown.shape[1])
    which = f"The first {N_TRACES} of" if rows.shape[1] > N_TRACES else "The"
    caption = f"{which} {rows.shape[1]} {noun} have a line each, over {len(rows)} steps."
    return Panel(title, caption, lambda axes: axes.plot(stacked, color=colour, linewidth=1.1))
