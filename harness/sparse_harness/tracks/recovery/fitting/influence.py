"""Reads the graph off any transition, by replacing one of its arguments at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.numeric import sums_to_one

# Maps `(N, n_arguments)` features and inputs, side by side, to `(N, n_outputs)` next features in units of
# their deviations.
Step = Callable[[Array], Array]

N_READ_ROWS = 1024
# Where an edge's curve is drawn: at these quantiles of its argument, with the others as in a few rows.
CURVE_QUANTILES = np.linspace(0.02, 0.98, 25)
N_CURVES = 3
# With more possible edges than this, their curves would be too small to read.
MAX_CURVES = 1000


def edge_strengths(step: Step, arguments: Array, rng: np.random.Generator, n_inputs: int = 0) -> Array:
    """Return `(n_outputs, n_arguments)`: how much each output moves when an argument is another row's.

    A strength is the root mean square of that change over the root of 2. For a linear map of arguments at
    unit variance, it is the size of the weight.

    Args:
        n_inputs: how many of the last arguments are inputs. One-hot ones are replaced only together. An
            action's strength is then the root mean square of its difference from the median action.
    """
    rows = arguments[:N_READ_ROWS]
    others = rng.permutation(rows)
    unchanged = step(rows)
    strengths = np.zeros((unchanged.shape[1], rows.shape[1]))
    actions = _action_columns(rows, n_inputs)
    for column in range(rows.shape[1] - (n_inputs if len(actions) else 0)):
        replaced = rows.copy()
        replaced[:, column] = others[:, column]
        strengths[:, column] = np.sqrt(((step(replaced) - unchanged) ** 2).mean(axis=0) / 2)
    if len(actions):
        outputs = np.array([step(_with_action(rows, actions, column)) for column in actions])
        usual = np.quantile(outputs, 0.5, axis=0, method="lower")
        strengths[:, actions] = np.sqrt(((outputs - usual) ** 2).mean(axis=1)).T
    return strengths


def pruned_step(step: Step, arguments: Array, edges: BoolArray, rng: np.random.Generator) -> Array:
    """Return each output from its own parents in `edges`, with all its other arguments from another row.

    So nothing that goes uncounted can help a prediction.
    """
    others = rng.permutation(arguments)
    outputs = np.empty((len(arguments), len(edges)))
    for output, parents in enumerate(edges):
        outputs[:, output] = step(np.where(parents, arguments, others))[:, output]
    return outputs


def edge_curves(step: Step, arguments: Array, n_inputs: int = 0) -> Array:
    """Return `(n_outputs, n_arguments, N_CURVES, 25)`: each output, less its mean, along each argument.

    Args:
        n_inputs: as for `edge_strengths`. A one-hot action's curve steps to it from another action.
    """
    sweeps = np.quantile(arguments, CURVE_QUANTILES, axis=0, method="nearest")
    actions = _action_columns(arguments, n_inputs)
    curves = []
    for column, sweep in enumerate(sweeps.T):
        rows = np.repeat(arguments[:N_CURVES, None], len(sweep), axis=1)
        if column in actions:
            rows[:] = _with_action(rows, actions, actions[actions != column][0])
            rows[:, len(sweep) // 2 :] = _with_action(rows[:, len(sweep) // 2 :], actions, column)
        else:
            rows[..., column] = sweep
        outputs = step(rows.reshape(-1, arguments.shape[1])).reshape(*rows.shape[:2], -1)
        curves.append(outputs - outputs.mean(axis=1, keepdims=True))
    return np.array(curves).transpose(3, 0, 1, 2)


def _action_columns(arguments: Array, n_inputs: int) -> IntArray:
    """Return the columns of the actions that are taken, if the inputs are one-hot and there are several."""
    first = arguments.shape[1] - n_inputs
    inputs = arguments[:, first:]
    taken = first + np.flatnonzero(inputs.any(axis=0))
    return taken if len(taken) > 1 and np.isin(inputs, (0, 1)).all() and sums_to_one(inputs) else taken[:0]


def _with_action(rows: Array, actions: IntArray, column: int) -> Array:
    changed = rows.copy()
    changed[..., actions] = actions == column
    return changed


# A feature goes by one observation's name if that has this share of its squared weights.
MAIN_SHARE = 0.9


def deviations(columns: Array) -> Array:
    """Return the deviation of each column, or 0 where it varies only by rounding."""
    return np.where(np.ptp(columns, axis=0) > 1e-12 * abs(columns).max(axis=0), columns.std(axis=0), 0.0)


def affine_weights(sources: Array, targets: Array) -> Array:
    """Return the `(n_targets, n_sources)` weights of least squares with a constant, whatever the units."""
    scale = deviations(sources)
    scale[scale == 0] = np.inf
    centred = targets - targets.mean(axis=0)
    return np.linalg.lstsq((sources - sources.mean(axis=0)) / scale, centred, rcond=1e-10)[0].T / scale


def feature_labels(effects: Array, names: Sequence[str]) -> list[str]:
    """Label each feature with the one or two observations that weigh most in it, such as "f0: level".

    Args:
        effects: `(n_features, n_obs)` weights, each times the deviation of its observation.

    >>> feature_labels(np.array([[0.1, -1.0, 0.0], [1.0, 0.0, 2.0]]), ["a", "b", "c"])
    ['f0: b', 'f1: c, a']
    """
    labels = []
    for index, squares in enumerate(effects**2):
        order = np.argsort(-squares, kind="stable")
        n_named = 1 if squares.max() >= MAIN_SHARE * squares.sum() else 2
        made_of = ", ".join(names[column] for column in order[:n_named] if squares[column])
        labels.append(f"f{index}: {made_of}" if made_of else f"f{index}")
    return labels
