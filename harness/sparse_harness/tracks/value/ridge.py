"""Ridge regression without an intercept, solved after every few samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.lapack import dtpqrt
from scipy.sparse.linalg import lsqr

from sparse_envs.arrays import Array
from sparse_harness.tracks.decoding import dense

# An `(n_samples, n_features)` array, dense or CSR.
Features = Any

# Ridge weights, as multiples of the mean squared norm of a sample's features.
RIDGE_GRID = 10.0 ** np.arange(2, -8, -1)
# Beyond this many features, one factor of the samples' kernel is cheaper than updating one of the features.
MAX_PRIMAL_FEATURES = 2_000
MAX_LSQR_STEPS = 500


def choose_ridge(features: Features, targets: Array, held_features: Features, held_targets: Array) -> float:
    """Return the ridge weight whose fit to all samples has the least squared error on the held-out ones."""
    ridges = RIDGE_GRID * (features * features).sum() / len(targets)
    wide = sparse.issparse(features) and features.shape[1] > MAX_PRIMAL_FEATURES
    fits = (_iterative_fits if wide else _direct_fits)(features, targets, ridges)
    errors = [np.mean((held_features @ weights - held_targets) ** 2) for weights in fits]
    return float(ridges[np.argmin(errors)])


def _direct_fits(features: Features, targets: Array, ridges: Array) -> Iterator[Array]:
    gram, moments = dense(features.T @ features), features.T @ targets
    for ridge in ridges:
        yield linalg.cho_solve((_shifted_factor(gram, ridge), True), moments, check_finite=False)


def _iterative_fits(features: Features, targets: Array, ridges: Array) -> Iterator[Array]:
    """Solve for ever smaller ridge weights, until one is too small for LSQR to converge."""
    for ridge in ridges:
        weights, _, n_steps, *_ = lsqr(features, targets, damp=ridge**0.5, iter_lim=MAX_LSQR_STEPS)
        if n_steps == MAX_LSQR_STEPS:
            return
        yield weights


def ridge_path(features: Features, targets: Array, ridge: float, stride: int) -> Array:
    """Minimise `|X w - y|^2 + ridge |w|^2` on the first `stride`, `2 stride`, ... samples.

    Returns:
        `(n_features, n_samples / stride)` weights, one solution a column.
    """
    solve = _dual_path if features.shape[1] > MAX_PRIMAL_FEATURES else _primal_path
    return solve(features, targets, ridge, stride)


def _primal_path(features: Features, targets: Array, ridge: float, stride: int) -> Array:
    """Keep the triangle of the QR factors of `[sqrt(ridge) I, 0; X, y]`, and add each block of rows to it."""
    width = features.shape[1] + 1
    triangle = np.sqrt(ridge) * np.eye(width, order="F")
    last = np.eye(1, width, width - 1)[0]
    path = []
    for start in range(0, len(targets), stride):
        rows = slice(start, start + stride)
        block = np.column_stack([dense(features[rows]), targets[rows]])
        triangle = dtpqrt(0, min(width, 16), triangle, block, overwrite_a=True)[0]
        # The triangle is [R, z; 0, r], so this solution is proportional to [R^-1 z, -1]; R is never copied.
        solution = linalg.solve_triangular(triangle, last, check_finite=False)
        path.append(-solution[:-1] / solution[-1])
    return np.column_stack(path)


def _dual_path(features: Features, targets: Array, ridge: float, stride: int) -> Array:
    """Use that the Cholesky factor of a kernel's leading block is the leading block of its factor."""
    factor = _shifted_factor(dense(features @ features.T), ridge)
    whitened = linalg.solve_triangular(factor, targets, lower=True, check_finite=False)
    seen = np.arange(len(targets))[:, None] < np.arange(stride, len(targets) + 1, stride)
    duals = linalg.solve_triangular(
        factor, whitened[:, None] * seen, lower=True, trans="T", check_finite=False
    )
    return features.T @ duals


def _shifted_factor(gram: Array, ridge: float) -> Array:
    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] += ridge
    # The transpose is the same matrix, in the memory order that LAPACK overwrites without a copy.
    return linalg.cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
