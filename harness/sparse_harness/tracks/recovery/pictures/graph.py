"""Draws the graph of a model that has no ground truth."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics, Model, checked_model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.numeric import finite_array, sums_to_one
from sparse_harness.text import printable
from sparse_harness.tracks.decoding import dense
from sparse_harness.tracks.pictures import new_figure
from sparse_harness.tracks.recovery.fitting.canonical import without_small
from sparse_harness.tracks.recovery.fitting.influence import (
    MAX_CURVES,
    N_READ_ROWS,
    affine_weights,
    deviations,
    edge_curves,
    edge_strengths,
    feature_labels,
)
from sparse_harness.tracks.recovery.fitting.regression import fit_dynamics
from sparse_harness.tracks.recovery.pictures.plots import (
    NEGATIVE,
    POSITIVE,
    frame_grid,
    plot_curves,
    plot_graph,
)

MAX_FEATURES = 512
_MAX_LABEL = 48


def draw_graph(
    model: Model,
    data: Transitions | None = None,
    *,
    input_names: Sequence[str] | None = None,
    feature_names: Sequence[str] | None = None,
) -> Figure:
    """Draw the graph that a learner found, with no ground truth. Keep it with `.savefig(path)`.

    Args:
        model: its matrices are the edges, or else those that `fit_dynamics` finds on `data`. A transition's
            edges are read off it on `data`, and each is also drawn as a small curve.
        data: given these steps, features are taken at unit variance and inputs at most 1, and entries
            below 0.02 are left out.
        input_names, feature_names: a label for each; by default `u0` and `f0` onwards. If `data` has names,
            inputs go by theirs, and each feature also by the observations that weigh most in it.

    Raises:
        ValueError: without data that the model needs, for the wrong number of names, or past 512 features.
    """
    curves = None
    if checked_model(model).transition is None:
        matrix = np.hstack(_weights(model, data))
    else:
        matrix, curves = _mechanisms(model, data)
    if data is not None:
        input_names = data.input_names if input_names is None else input_names
        feature_names = _feature_labels(model, data) if feature_names is None else feature_names
    features = _names("feature_names", feature_names, "f", len(matrix))
    inputs = _names("input_names", input_names, "u", matrix.shape[1] - len(matrix))
    height = min(max(1.2 + 0.13 * max(len(features), len(inputs)), 1.8 + 0.3 * min(len(features), 20)), 28)
    label_length = sum(max(map(len, names), default=0) for names in (features, inputs))
    widths = [max(7, height / 2, 4 + 0.09 * label_length)] + (
        [] if curves is None else [min(1.5 + 0.6 * matrix.shape[1], 14)]
    )
    figure = new_figure(sum(widths), height)
    panels = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    plot_graph(panels[0], matrix, features, inputs, height - 1, signed=model.transition is None)
    if model.transition is None:
        signs = [Line2D([], [], color=colour) for colour in (POSITIVE, NEGATIVE)]
        figure.legend(signs, ["raises", "lowers"], loc="outside lower center", ncols=2, frameon=False)
    if curves is not None:
        frame_grid(panels[1], features, inputs)
        plot_curves(panels[1], curves, matrix != 0, abs(curves).max(axis=(1, 2, 3)), NEGATIVE, 1)
        panels[1].set_title("Mechanisms")
    return figure


def _mechanisms(model: Model, data: Transitions | None) -> tuple[Array, Array | None]:
    """Return the strengths of a transition's edges, and their curves unless there are too many."""
    if data is None or not len(data):
        raise ValueError("A transition's graph is read off it on some steps: draw_graph(model, data).")
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data))[:N_READ_ROWS]
    n_features = _check_size(model.decode(data.observations[:1]).shape[1])
    arguments = np.hstack([dense(model.decode(data.observations[rows])), data.inputs[rows]])
    scale = dense(model.decode(data.next_observations[rows])).std(axis=0)

    def step(arguments: Array) -> Array:
        predicted = model.predict(arguments[:, :n_features], arguments[:, n_features:])
        return finite_array("The transition's output", predicted, 2) / np.where(scale > 0, scale, np.inf)

    n_inputs = data.inputs.shape[1]
    strengths = without_small(edge_strengths(step, arguments, rng, n_inputs))
    return strengths, edge_curves(step, arguments, n_inputs) if strengths.size <= MAX_CURVES else None


def _feature_labels(model: Model, data: Transitions) -> list[str] | None:
    if data.observation_names is None:
        return None
    weights = affine_weights(data.observations, dense(model.decode(data.observations)))
    return feature_labels(weights * deviations(data.observations), data.observation_names)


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
    now = dense(model.decode(data.observations))
    later = dense(model.decode(data.next_observations))
    dynamics = own or _fit(now, data.inputs, later)
    scale = np.maximum(now.std(axis=0), later.std(axis=0))
    matrix = np.hstack([dynamics.state_matrix * scale, dynamics.action_matrix * abs(data.inputs).max(axis=0)])
    matrix /= np.where(scale > 0, scale, np.inf)[:, None]
    matrix = without_small(matrix)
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
