"""Finds the basis of a system that is only nearly sparse, as every real one is.

There no entry is exactly zero, and many bases have about as few large ones. So the count of entries is made
smooth, and among nearly equal bases a prior decides: that independent inputs would leave the latents
uncorrelated.
"""

import numpy as np

from sparse_baselines._shared.annealing import FINAL_WIDTH, Objective, search
from sparse_baselines._shared.arrays import Array, unit_rows
from sparse_baselines._shared.misfit import Misfit
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_covariance

# Entries begin to count at this part of the size of a feature's predictable change.
WIDTH = 0.05
PRIOR_WEIGHT = 2.5
N_RESPONSE_STEPS = 10
N_RESTARTS = 16
N_STEPS = 200
MAX_CYCLES = 4
MAX_FEATURES = 24
# With fewer steps than this for each column, the standard errors would hide real entries.
MIN_STEPS_PER_COLUMN = 30
# A log whose residuals have less of the features' variance than this is exact at any length.
MIN_NOISE = 1e-4


def is_approximate(steps: Steps, misfit: Misfit) -> bool:
    """Whether white `steps` show no exact zeros, by their misfit or their shortness, and suit this search."""
    n_steps, n = steps.before.shape
    if n > MAX_FEATURES or not steps.inputs.size:
        return False
    is_short = n_steps < MIN_STEPS_PER_COLUMN * (n + steps.inputs.shape[1])
    return misfit.is_clear or bool(is_short and np.mean(steps.fit().residuals ** 2) > MIN_NOISE)


def approximate_basis(steps: Steps, rng: np.random.Generator, effort: float) -> Array:
    """Return the `(n, n)` basis in which the least-squares model of `steps` has the fewest large entries.

    Args:
        steps: in `n` white features. Every input must vary.
        effort: multiplies the number of restarts.
    """
    n = steps.before.shape[1]
    fitted = steps.fit()
    deviations = steps.inputs.std(axis=0)
    effects = fitted.action_weights[:, : len(deviations)] * deviations
    noise = fitted.residuals.T @ fitted.residuals / len(fitted.residuals)
    frame = whiten_covariance(_response(fitted.state_weights, effects, noise, _memory(steps)), negligible=0.0)
    # One factor gives the features about unit variance, so that their entries compare with the inputs'.
    frame /= np.exp(np.linalg.slogdet(frame)[1] / n)
    changes = (steps.after - steps.before - fitted.residuals) @ frame.T
    scale = FINAL_WIDTH / (WIDTH * np.sqrt(changes.var(axis=0).mean() + 1e-12))
    state_weights = frame @ fitted.state_weights @ np.linalg.inv(frame) - np.eye(n)
    objective = Objective(scale * state_weights, scale * frame @ effects, PRIOR_WEIGHT)
    n_restarts = int(np.ceil(effort * N_RESTARTS))
    found = search(objective, rng, n_restarts=n_restarts, n_steps=N_STEPS, n_cycles=MAX_CYCLES)
    return unit_rows(found @ frame)


def _memory(steps: Steps) -> float:
    """Return the inputs' mean correlation from one step to the next, from 0 to 1."""
    if not len(steps.continued):
        return 0.0
    jumps = np.mean((steps.inputs[steps.continued] - steps.inputs[steps.continued - 1]) ** 2, axis=0)
    return float(np.clip(1 - np.mean(jumps / (2 * steps.inputs.var(axis=0))), 0, 1))


def _response(state_matrix: Array, effects: Array, noise: Array, memory: float) -> Array:
    """Return the features' covariance after some steps of noise, and of independent inputs with this memory.

    In the log itself, inputs that move together make separate parts of the system move together too.
    """
    n, n_inputs = effects.shape
    step = np.block([[state_matrix, effects], [np.zeros((n_inputs, n)), memory * np.eye(n_inputs)]])
    covariance = np.eye(n + n_inputs)
    covariance[:n, :n] = noise
    for _ in range(N_RESPONSE_STEPS):
        covariance = step @ covariance @ step.T
        covariance[:n, :n] += noise
        covariance[n:, n:] = np.eye(n_inputs)
    response = covariance[:n, :n]
    return response + 1e-9 * (1 + np.trace(response)) * np.eye(n)
