"""Statistics of each column of a tall array, on which NumPy's own methods are several times as slow."""

import numpy as np

from sparse_envs.arrays import Array


def means(columns: Array) -> Array:
    return np.einsum("ij->j", columns) / len(columns)


def mean_squares(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns) / len(columns)


def deviations(columns: Array) -> Array:
    return np.sqrt(mean_squares(columns - means(columns)))


def extremes(columns: Array) -> tuple[Array, Array]:
    """Return the least and the greatest values."""
    contiguous = np.asfortranarray(columns)
    return contiguous.min(axis=0), contiguous.max(axis=0)
