"""Sparse dynamics for a linear decoder that is itself an estimate."""

import numpy as np

from sparse_baselines.regression import refit_on_support
from sparse_envs.arrays import Array
from sparse_harness import Model, Transitions, fit_dynamics

# For features of unit variance and inputs of at most 1.
_WEAKEST = 0.075
_MOST_HARM = 0.008


def pruned_model(decoder: Array, data: Transitions) -> Model:
    """Return the decoder with the dynamics of `fit_dynamics`, less their entries below 0.075.

    The standard errors of `fit_dynamics` take the decoder as exact, so its own small error shows as edges.
    A row is left whole if pruning would add more than 0.008 to its squared error.
    """
    before = data.observations @ decoder.T
    after = data.next_observations @ decoder.T
    weights = np.column_stack(fit_dynamics(before, data.inputs, after))
    x = np.hstack([before, data.inputs, np.ones((len(data), 1))])
    gram = x.T @ x / len(x)
    deviations = np.maximum(before.std(axis=0), after.std(axis=0))
    units = np.concatenate([deviations, abs(data.inputs).max(axis=0), [1.0]])
    support = abs(weights) * units >= _WEAKEST * deviations[:, None]
    refitted = refit_on_support(gram, weights @ gram, support)
    for row, pruned, deviation in zip(weights, refitted, deviations, strict=True):
        if (row - pruned) @ gram @ (row - pruned) <= _MOST_HARM * deviation**2:
            row[:] = pruned
    size = len(decoder)
    return Model(
        decoder, state_matrix=weights[:, :size], action_matrix=weights[:, size:-1], bias=weights[:, -1]
    )
