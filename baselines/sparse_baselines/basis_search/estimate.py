"""Fits the linear model of whitened features, with instruments where the features are noisy."""

import numpy as np

from sparse_baselines.basis_search.system import System
from sparse_baselines.regression import invertible_gram, regress
from sparse_baselines.steps import Steps
from sparse_envs.arrays import Array, IntArray

# A residual variance that is only rounding, for features of unit variance.
EXACT = 1e-10


def count_latents(white: Steps) -> int:
    """Return how many principal axes to keep: up to the last that the step before predicts, or else all.

    Args:
        white: steps in whitened principal components, the strongest first.
    """
    x = np.hstack([white.before, white.inputs, np.ones((len(white.inputs), 1))])
    n_rows, n_columns = x.shape
    explained = white.after.var(axis=0) - regress(x, white.after)[1].var(axis=0)
    chance = (n_columns + 6 * np.sqrt(2 * n_columns) + 10) / n_rows
    return int(len(explained) - (explained > chance)[::-1].argmax())


def fit_system(steps: Steps, min_entry: float) -> tuple[System, Array]:
    """Return the linear system of `steps`, and its `(n_steps, n)` residuals.

    Args:
        steps: in white features.
        min_entry: the size below which an entry counts as zero, however well it is measured.
    """
    n = steps.before.shape[1]
    inputs = steps.inputs
    change = steps.after - steps.before
    effects, residuals = regress(inputs, change)
    x = np.hstack([steps.before, inputs])
    if np.mean(residuals**2) < EXACT:  # Tried first, since play can make inputs and features collinear.
        return _system(np.vstack([np.eye(n), effects]), x, residuals, min_entry), residuals
    weights, residuals = regress(x, steps.after)
    if not _is_autocorrelated(residuals, steps.continued):
        return _system(weights, x, residuals, min_entry), residuals
    # The step before predicts the features, and is independent of the noise in observing them.
    rows = steps.continued
    noise = regress(np.hstack([x[rows - 1], x[rows, n:]]), steps.before[rows])[1]
    predicted = np.hstack([steps.before[rows] - noise, x[rows, n:]])
    weights = regress(predicted, steps.after[rows])[0]
    residuals = steps.after - x @ weights
    return _system(weights, predicted, residuals, min_entry), residuals


def _system(weights: Array, x: Array, residuals: Array, min_entry: float) -> System:
    n = weights.shape[1]
    gram = invertible_gram(x)
    noise = residuals.T @ residuals / len(residuals)
    return System(weights[:n].T, weights[n:].T, noise, gram / len(x), np.linalg.inv(gram), min_entry)


def _is_autocorrelated(residuals: Array, continued: IntArray) -> bool:
    """Whether a residual predicts the next one, as it does when noise in an observation enters both."""
    n = residuals.shape[1]
    n_pairs = len(continued)
    if n_pairs < 20 * n:
        return False
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    white = residuals @ axes / np.sqrt(abs(variances) + EXACT)
    correlations = white[continued].T @ white[continued - 1] / n_pairs
    return bool(np.linalg.norm(correlations, 2) > (2 * np.sqrt(n) + 3) / np.sqrt(n_pairs))
