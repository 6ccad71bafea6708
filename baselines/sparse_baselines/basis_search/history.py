"""Finds the linear features that past inputs predict best, as a start for a network.

A linear system's state is a weighted sum of its past inputs, and a curved function of the state is not.
"""

import numpy as np
from scipy.linalg import eigh

from sparse_baselines.regression import regress
from sparse_baselines.whitening import whiten_covariance
from sparse_envs.arrays import Array, IntArray

N_LAGS = 4
# Older inputs are summed with these rates of forgetting.
DECAYS = 0.5, 0.75, 0.9, -0.6
# Earlier steps of an episode still remember its start, which no input explains.
N_SETTLING_STEPS = 12
# The last action can often be read off the state, and a feature that does so is no latent. So it counts less.
LAST_INPUT_WEIGHT = 0.1
# The price of a component's weight, for the strongest one. It favours features that vary smoothly.
RIDGE = 0.001
MIN_UNEXPLAINED = 0.01


def driven_features(after: Array, inputs: Array, ages: IntArray, spreads: Array, n_features: int) -> Array:
    """Return `(n_features, n_components)` rows, whose features are white and the best explained by inputs.

    Args:
        after: `(n_steps, n_components)` white principal components after each step, in the order taken.
        inputs: `(n_steps, n_inputs)`, centred.
        ages: `(n_steps,)`, how many steps of its episode came before each.
        spreads: `(n_components,)`, the components' deviations before they were whitened.
    """
    rows = np.flatnonzero(ages >= min(N_SETTLING_STEPS, np.median(ages)))
    past = [inputs]
    for _ in range(N_LAGS):
        past.append(np.roll(past[-1], 1, axis=0) * (ages > 0)[:, None])
    older = np.hstack([*past[1:-1], *(_summed(past[-1], ages, decay) for decay in DECAYS)])
    centred = after[rows] - after[rows].mean(axis=0)
    without_last = regress(inputs[rows], centred)[1]
    without_any = regress(np.hstack([inputs, older])[rows], centred)[1]
    whole, not_last, unexplained = (x.T @ x / len(rows) for x in (centred, without_last, without_any))
    explained = not_last - unexplained + LAST_INPUT_WEIGHT * (whole - not_last)
    price = np.diag(MIN_UNEXPLAINED + RIDGE * (spreads[0] / spreads) ** 2)
    best = eigh(explained, unexplained + price)[1].T[::-1][:n_features]
    return whiten_covariance(best @ best.T, negligible=0.0) @ best


def _summed(inputs: Array, ages: IntArray, decay: float) -> Array:
    """Return each step's input plus `decay` times the sum before it, which starts anew with each episode."""
    sums = inputs.copy()
    for row in np.flatnonzero(ages):
        sums[row] += decay * sums[row - 1]
    return sums
