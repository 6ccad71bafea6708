"""Least squares by the normal equations, on all the regressors or on some of them."""

import numpy as np

from sparse_envs.arrays import Array, BoolArray


def regress(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the least-squares weights `(n_regressors, n_targets)`, and the residuals.

    Args:
        x: `(n_rows, n_regressors)`. Its columns may repeat or be zero.
        y: `(n_rows, n_targets)`.
    """
    weights = np.linalg.solve(invertible_gram(x), x.T @ y)
    return weights, y - x @ weights


def invertible_gram(x: Array) -> Array:
    """Return `x.T @ x`, with just enough ridge to invert it where columns of `x` repeat or are zero."""
    gram = x.T @ x
    return gram + np.diag(1e-11 * gram.diagonal() + 1e-9 * (gram.diagonal() == 0))


def refit_on_support(gram: Array, cross: Array, support: BoolArray) -> Array:
    """Return the `(n_targets, n_regressors)` least-squares weights that are zero outside `support`.

    Args:
        gram: `(n_regressors, n_regressors)` second moments of the regressors.
        cross: `(n_targets, n_regressors)` moments of each target with them.
        support: `(n_targets, n_regressors)`, the regressors that each target may use.

    Raises:
        LinAlgError: if some target's regressors are linearly dependent.
    """
    weights = np.zeros(support.shape)
    for row, moments, kept in zip(weights, cross, support, strict=True):
        row[kept] = np.linalg.solve(gram[kept][:, kept], moments[kept])
    return weights
