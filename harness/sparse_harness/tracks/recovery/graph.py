"""Draws a linear model as a causal graph: features now, and inputs, point to features one step later."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics, Model, checked_model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.numeric import sums_to_one
from sparse_harness.text import printable
from sparse_harness.tracks.decoding import dense
from sparse_harness.tracks.recovery.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.fit import fit_dynamics

POSITIVE, NEGATIVE = "#b2182b", "#2166ac"
MAX_FEATURES, MAX_EDGES = 512, 10_000
_INCHES_PER_LABEL, _MAX_LABEL = 0.115, 30


def draw_graph(
    model: Model,
    data: Transitions | None = None,
    *,
    input_names: Sequence[str] | None = None,
    feature_names: Sequence[str] | None = None,
) -> Figure:
    """Draw the graph that a learner found, with no ground truth. Keep it with `.savefig(path)`.

    Args:
        model: its matrices are the edges, or else those that `fit_dynamics` finds on `data`.
        data: given these steps, features are taken at unit variance and inputs at most 1, and entries
            below 0.02 are left out.
        input_names, feature_names: a label for each; by default `u0` and `f0` onwards.

    Raises:
        ValueError: without both matrices and data, for the wrong number of names, or past 512 features.
    """
    state_matrix, action_matrix = _weights(checked_model(model), data)
    features = _names("feature_names", feature_names, "f", len(state_matrix))
    inputs = _names("input_names", input_names, "u", action_matrix.shape[1])
    height = min(max(1.2 + 0.13 * max(len(features), len(inputs)), 1.8 + 0.3 * min(len(features), 20)), 28)
    figure = Figure(figsize=(max(7, height / 2), height), layout="constrained")
    axes = figure.subplots()
    plot_graph(axes, np.hstack([state_matrix, action_matrix]), features, inputs, height - 1)
    signs = [Line2D([], [], color=colour) for colour in (POSITIVE, NEGATIVE)]
    figure.legend(signs, ["raises", "lowers"], loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_graph(
    axes: Axes, matrix: Array, features: Sequence[str], inputs: Sequence[str], height: float, title: str = ""
) -> None:
    """Draw `[state | inputs]`, with labels where they fit in `height` inches. Width shows an edge's size."""
    n_features, sizes = len(matrix), abs(matrix)
    feature_y = _spaced(n_features)
    # Each input lies beside the features that it moves, so that few edges cross.
    pull = sizes[:, n_features:].sum(axis=0)
    centres = np.where(pull > 0, feature_y @ sizes[:, n_features:] / np.maximum(pull, 1e-300), 2.0)
    order = np.argsort(centres.round(9), kind="stable")
    input_y = _spaced(len(inputs))[np.argsort(order)]
    _plot_edges(axes, matrix[:, :n_features], -1, feature_y)
    _plot_edges(axes, matrix[:, n_features:], 1, input_y)
    _plot_nodes(axes, -1, features, height)
    _plot_nodes(axes, 0, features, height)
    _plot_nodes(axes, 1, [inputs[index] for index in order], height)
    arrow = "\N{RIGHTWARDS ARROW}", "\N{LEFTWARDS ARROW}"
    columns = [f"now {arrow[0]}", "next step", f"{arrow[1]} inputs"][: 3 if inputs else 2]
    axes.set(xlim=(-1.15, 1.15 if inputs else 0.15), ylim=(1, 0), yticks=[], frame_on=False)
    axes.set_xticks(range(-1, len(columns) - 1), columns)
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelcolor="0.35")
    n_edges = int(np.count_nonzero(matrix))
    count = f"{n_edges:,} edge{'s' * (n_edges != 1)}"
    axes.set_title(f"{title}: {count}" if title else count)


def _plot_edges(axes: Axes, matrix: Array, source_x: int, source_y: Array) -> None:
    """Past `MAX_EDGES` the band is solid, so the weakest would be hidden anyway."""
    n_edges = int(np.count_nonzero(matrix))
    if not n_edges:
        return
    strongest_last = np.argsort(abs(matrix), axis=None, kind="stable")[-min(n_edges, MAX_EDGES) :]
    rows, columns = np.unravel_index(strongest_last, matrix.shape)
    weights = matrix[rows, columns]
    strength = np.sqrt(np.minimum(abs(weights) / np.quantile(abs(weights), 0.9), 1))
    crowding = min(1.0, (60 / len(weights)) ** 0.35)
    colours = np.where(weights[:, None] > 0, to_rgba(POSITIVE), to_rgba(NEGATIVE))
    colours[:, 3] = (0.3 + 0.6 * strength) * crowding**0.5
    heights = zip(source_y[columns], _spaced(len(matrix))[rows], strict=True)
    lines = [[(source_x, start), (0, end)] for start, end in heights]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=(0.4 + 1.8 * strength) * crowding))


def _plot_nodes(axes: Axes, x: int, names: Sequence[str], height: float) -> None:
    if not names:
        return
    heights, room = _spaced(len(names)), height / len(names)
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


def _names(argument: str, given: Sequence[str] | None, prefix: str, count: int) -> list[str]:
    if given is None:
        return [f"{prefix}{index}" for index in range(count)]
    if isinstance(given, str) or len(given) != count:
        raise ValueError(f"{argument} must be a list of {count} names, but is {given!r:.80}.")
    return [printable(str(name))[:_MAX_LABEL] for name in given]


def _weights(model: Model, data: Transitions | None) -> tuple[Array, Array]:
    own = model.dynamics
    if data is None:
        if own is None:
            raise ValueError(
                "The model has no matrices. Pass the steps to fit them on: draw_graph(model, data)."
            )
        _check_size(len(own.state_matrix))
        return _without_rounding(own.state_matrix), _without_rounding(own.action_matrix)
    if not len(data):
        raise ValueError("data has no steps. Pass those that the learner saw, such as problem.history.")
    n_features = _check_size(model.decode(data.observations[:1]).shape[1])
    if own is not None and own.action_matrix.shape != (n_features, data.inputs.shape[1]):
        raise ValueError(
            f"action_matrix has shape {own.action_matrix.shape}, but the decoder gives {n_features} features "
            f"and data has {data.inputs.shape[1]} inputs."
        )
    now, later = dense(model.decode(data.observations)), dense(model.decode(data.next_observations))
    dynamics = own or _fit(now, data.inputs, later)
    scale = np.maximum(now.std(axis=0), later.std(axis=0))
    matrix = np.hstack([dynamics.state_matrix * scale, dynamics.action_matrix * abs(data.inputs).max(axis=0)])
    matrix /= np.where(scale > 0, scale, np.inf)[:, None]
    matrix[abs(matrix) < PRUNED_BELOW] = 0
    return matrix[:, :n_features], matrix[:, n_features:]


def _fit(now: Array, inputs: Array, later: Array) -> Dynamics:
    """With one-hot inputs, a feature's arbitrary origin shows as an effect of every action. Remove it."""
    fitted = fit_dynamics(now, inputs, later)
    if not sums_to_one(inputs):
        return fitted
    shared = np.quantile(fitted.action_matrix, 0.5, axis=1, method="lower")
    shifted = fit_dynamics(now, inputs, later - shared)
    plain, moved = (np.hstack([fit.state_matrix, fit.action_matrix]) for fit in (fitted, shifted))
    sparser = np.count_nonzero(moved, axis=1) < np.count_nonzero(plain, axis=1)
    matrix = np.where(sparser[:, None], moved, plain)
    return Dynamics(matrix[:, : len(matrix)], matrix[:, len(matrix) :], shared * sparser)


def _without_rounding(matrix: Array) -> Array:
    return np.where(abs(matrix) > 1e-9 * abs(matrix).max(initial=0), matrix, 0.0)


def _check_size(n_features: int) -> int:
    if n_features > MAX_FEATURES:
        raise ValueError(f"A graph of {n_features:,} features cannot be read. The most is {MAX_FEATURES}.")
    return n_features
