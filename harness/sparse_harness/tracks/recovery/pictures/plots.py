"""Draws a matrix as a causal graph: features now, and inputs, point to features one step later."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from sparse_envs.arrays import Array, BoolArray, IntArray

POSITIVE = "#b2182b"
NEGATIVE = "#2166ac"
_UNSIGNED = "#333333"
MAX_EDGES = 10_000
_INCHES_PER_LABEL = 0.115


def plot_graph(
    axes: Axes,
    matrix: Array,
    features: Sequence[str],
    inputs: Sequence[str],
    height: float,
    title: str = "",
    *,
    signed: bool = True,
    order: IntArray | None = None,
) -> None:
    """Draw `[state | inputs]`, with labels where they fit in `height` inches.

    Width shows an edge's size, and colour its sign if it is `signed`. `order` lists the inputs from the top,
    and is by default their `input_order`.
    """
    n_features = len(matrix)
    feature_y = _spaced(n_features)
    order = input_order(matrix) if order is None else order
    input_y = _spaced(len(inputs))[np.argsort(order)]
    _plot_edges(axes, matrix[:, :n_features], -1, feature_y, signed)
    _plot_edges(axes, matrix[:, n_features:], 1, input_y, signed)
    _plot_nodes(axes, -1, features, height)
    # In the middle, what a feature is made of would hide its edges.
    _plot_nodes(axes, 0, [re.sub(r"^(f\d+): .*", r"\1", name) for name in features], height)
    _plot_nodes(axes, 1, [inputs[index] for index in order], height)
    arrow = "\N{RIGHTWARDS ARROW}", "\N{LEFTWARDS ARROW}"
    columns = [f"now {arrow[0]}", "next step", f"{arrow[1]} inputs"][: 3 if inputs else 2]
    axes.set(xlim=(-1.15, 1.15 if inputs else 0.15), ylim=(1, 0), yticks=[], frame_on=False)
    axes.set_xticks(range(-1, len(columns) - 1), columns)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelcolor="0.35")
    n_edges = int(np.count_nonzero(matrix))
    count = f"{n_edges:,} edge{'s' * (n_edges != 1)}"
    axes.set_title(f"{title}: {count}" if title else count)


def input_order(matrix: Array) -> IntArray:
    """Order the inputs of `[state | inputs]` as the features that they move, so that few edges cross."""
    sizes = abs(matrix[:, len(matrix) :])
    pull = sizes.sum(axis=0)
    centres = np.where(pull > 0, _spaced(len(matrix)) @ sizes / np.maximum(pull, 1e-300), 2.0)
    return np.argsort(centres.round(9), kind="stable")


def _plot_edges(axes: Axes, matrix: Array, source_x: int, source_y: Array, signed: bool) -> None:
    """Past `MAX_EDGES` the band is solid, so the weakest would be hidden anyway."""
    n_edges = int(np.count_nonzero(matrix))
    if not n_edges:
        return
    strongest_last = np.argsort(abs(matrix), axis=None, kind="stable")[-min(n_edges, MAX_EDGES) :]
    rows, columns = np.unravel_index(strongest_last, matrix.shape)
    weights = matrix[rows, columns]
    strength = np.sqrt(np.minimum(abs(weights) / np.quantile(abs(weights), 0.9), 1))
    crowding = min(1.0, (60 / len(weights)) ** 0.35)
    colours = np.where(weights[:, None] > 0, to_rgba(POSITIVE if signed else _UNSIGNED), to_rgba(NEGATIVE))
    colours[:, 3] = (0.3 + 0.6 * strength) * crowding**0.5
    heights = zip(source_y[columns], _spaced(len(matrix))[rows], strict=True)
    lines = [[(source_x, start), (0, end)] for start, end in heights]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=(0.4 + 1.8 * strength) * crowding))


def _plot_nodes(axes: Axes, x: int, names: Sequence[str], height: float) -> None:
    if not names:
        return
    heights = _spaced(len(names))
    room = height / len(names)
    axes.scatter(np.full(len(names), x), heights, s=min(room * 45, 7) ** 2, c="0.2", linewidths=0, zorder=3)
    if room < _INCHES_PER_LABEL * 0.8:
        return
    size = min(room * 58, 10)
    style = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "0.4", "linewidth": 0.5}
    for name, y in zip(names, heights, strict=True):
        axes.annotate(
            name,
            (x, y),
            (7 * x, 0),
            textcoords="offset points",
            ha=("right", "center", "left")[x + 1],
            va="center",
            fontsize=size,
            bbox=None if x else style,
            parse_math=False,
            zorder=4,
        )


def _spaced(count: int) -> Array:
    return (np.arange(count) + 0.5) / max(count, 1)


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
