"""Draws each edge's mechanism as a small curve, in the place of its entry in the matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from sparse_envs.arrays import Array, BoolArray

# The part of a cell's width and height that a curve may take.
_FILL = 0.84


def frame_grid(axes: Axes, features: Sequence[str], inputs: Sequence[str]) -> None:
    """Lay out a row for each feature's next value, and a column for each feature and input."""
    parents = [*features, *inputs]
    turned = 90 if max(map(len, parents)) > 3 else 0
    axes.set_xticks(range(len(parents)), parents, parse_math=False, fontsize=8, rotation=turned)
    axes.set_yticks(range(len(features)), features, parse_math=False, fontsize=8)
    axes.set_xticks(np.arange(len(parents) + 1) - 0.5, minor=True)
    axes.set_yticks(np.arange(len(features) + 1) - 0.5, minor=True)
    axes.grid(which="minor", color="0.9", linewidth=0.5)
    axes.axvline(len(features) - 0.5, color="0.2", linewidth=0.8)
    axes.tick_params(which="both", length=0)
    axes.set(xlim=(-0.5, len(parents) - 0.5), ylim=(len(features) - 0.5, -0.5), ylabel="next step")
    axes.set_xlabel("parent, from its low values to its high ones")


def plot_curves(
    axes: Axes, curves: Array, edges: BoolArray, scales: Array, colour: str, width: float
) -> None:
    """Draw the curves of `edge_curves` for the marked `edges`. `scales` gives each row's full height."""
    across = np.linspace(-0.5, 0.5, curves.shape[-1]) * _FILL
    heights = (curves / np.maximum(scales, 1e-9)[:, None, None, None]).clip(-1, 1) * _FILL / 2
    lines = [
        np.column_stack([column + across, row - curve])
        for row, column in np.argwhere(edges)
        for curve in heights[row, column]
    ]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=width))
