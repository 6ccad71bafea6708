"""Finds the basis from independent non-Gaussian residuals, as VAR-LiNGAM does."""

import warnings

import numpy as np

from sparse_baselines.basis_search.system import unit_rows
from sparse_envs.arrays import Array

MIN_VARIANCE = 1e-8
# How far from a Gaussian's a source's kurtosis must be, in standard errors.
MIN_SCORE = 8.0


def independent_basis(residuals: Array, rng: np.random.Generator) -> Array | None:
    """Return the `(n, n)` basis in which `(n_steps, n)` residuals are independent, or None if unclear."""
    n_rows, n = residuals.shape
    variances, axes = np.linalg.eigh(residuals.T @ residuals / n_rows)
    if n < 2 or variances[0] < MIN_VARIANCE:
        return None
    white = residuals @ axes / np.sqrt(variances)
    # Mardia's kurtosis is cheap, and spares Gaussian residuals a search that cannot converge.
    if abs(np.mean((white**2).sum(axis=1) ** 2) - n * (n + 2)) < 4 * np.sqrt(8 * n * (n + 2) / n_rows):
        return None
    from sklearn.decomposition import FastICA  # Takes longer to import than most runs take.
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        rotation = FastICA(whiten=False, tol=1e-6, random_state=rng.integers(2**31)).fit(white).components_
    scores = abs(np.mean((white @ rotation.T) ** 4, axis=0) - 3) / np.sqrt(24 / n_rows)
    # One Gaussian source is allowed: it is whatever the others leave.
    return unit_rows(rotation @ (axes / np.sqrt(variances)).T) if np.sort(scores)[1] > MIN_SCORE else None
