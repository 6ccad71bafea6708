"""Reads the graph off any transition, by replacing one of its arguments at a time."""

from collections.abc import Callable

import numpy as np

from sparse_envs.arrays import Array, BoolArray

# Maps `(N, n_arguments)` features and inputs, side by side, to `(N, n_outputs)` next features in units of
# their deviations.
Step = Callable[[Array], Array]

N_READ_ROWS = 1024
# Where an edge's curve is drawn: at these quantiles of its argument, with the others as in a few rows.
CURVE_QUANTILES = np.linspace(0.02, 0.98, 25)
N_CURVES = 3
# With more possible edges than this, their curves would be too small to read.
MAX_CURVES = 1000


def edge_strengths(step: Step, arguments: Array, rng: np.random.Generator) -> Array:
    """Return `(n_outputs, n_arguments)`: how much each output moves when an argument is another row's.

    A strength is the root mean square of that change over the root of 2. For a linear map of arguments at
    unit variance, it is the size of the weight.
    """
    rows = arguments[:N_READ_ROWS]
    unchanged = step(rows)
    strengths = np.empty((unchanged.shape[1], rows.shape[1]))
    for column in range(rows.shape[1]):
        replaced = rows.copy()
        replaced[:, column] = rng.permutation(rows[:, column])
        strengths[:, column] = np.sqrt(((step(replaced) - unchanged) ** 2).mean(axis=0) / 2)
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


def edge_curves(step: Step, arguments: Array) -> Array:
    """Return `(n_outputs, n_arguments, N_CURVES, 25)`: each output, less its mean, along each argument."""
    sweeps = np.quantile(arguments, CURVE_QUANTILES, axis=0, method="nearest")
    curves = []
    for column, sweep in enumerate(sweeps.T):
        rows = np.repeat(arguments[:N_CURVES, None], len(sweep), axis=1)
        rows[..., column] = sweep
        outputs = step(rows.reshape(-1, arguments.shape[1])).reshape(*rows.shape[:2], -1)
        curves.append(outputs - outputs.mean(axis=1, keepdims=True))
    return np.array(curves).transpose(3, 0, 1, 2)
