"""The array types, and the linear algebra that all learners share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
# Rows are turned into float64 this many numbers at a time.
_PIECE_VALUES = 2**21


def unit_rows(rows: Array) -> Array:
    """Return `(..., n)` rows, none of them zero, scaled to unit length."""
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def pieces(rows: Array) -> list[Array]:
    """Split `(n_rows, n)` rows into views that are small enough to work on in float64."""
    return np.array_split(rows, min(rows.size // _PIECE_VALUES + 1, len(rows)) or 1)


def project(rows: Array, matrix: Array) -> Array:
    """Return `rows @ matrix.T`, without a float64 copy of all the rows at once."""
    return np.vstack([piece @ matrix.T for piece in pieces(rows)])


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
