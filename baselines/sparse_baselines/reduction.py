"""Reduces wide observations, such as images, to their leading principal components.

A covariance or a regression of the observations themselves would cost the square or the cube of `n_obs`.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness import Transitions

N_COMPONENTS = 256
# Vectors up to this length are cheap enough to use whole.
MAX_NARROW = 1024
# Rows are turned into float64 this many numbers at a time.
_PIECE_VALUES = 2**21


@dataclass(frozen=True)
class Reduction:
    """Transitions in few enough coordinates for dense linear algebra.

    Attributes:
        data: the steps, with `n_kept` float64 coordinates as their observations. They are not centred.
        axes: `(n_kept, n_obs)` orthonormal rows, or None if the coordinates are the observations' own.
    """

    data: Transitions
    axes: Array | None = None

    @classmethod
    def onto(cls, data: Transitions, axes: Array | None) -> "Reduction":
        """Return a copy of `data` in float64, projected on `axes` if there are any."""

        def convert(rows: Array) -> Array:
            return rows.astype(np.float64, copy=False) if axes is None else project(rows, axes)

        converted = copy.copy(data)
        converted.observations = convert(data.observations)
        converted.next_observations = convert(data.next_observations)
        converted.observation_shape = converted.observations.shape[1:]
        return cls(converted, axes)

    def widen(self, rows: Array) -> Array:
        """Turn `(..., n_kept)` rows of a decoder, or points, into the same over `(..., n_obs)`."""
        return rows if self.axes is None else rows @ self.axes


def is_wide(observation_shape: tuple[int, ...]) -> bool:
    """Whether observations are images of over 256 numbers, or vectors of over 1,024.

    >>> is_wide((16, 16, 3)), is_wide((768,))
    (True, False)
    """
    return math.prod(observation_shape) > (MAX_NARROW if len(observation_shape) == 1 else N_COMPONENTS)


def reduce(data: Transitions, n_components: int | None = None) -> Reduction:
    """Project wide observations on their leading principal axes, found by a randomised SVD.

    Other observations stay as they are.

    Args:
        n_components: the most axes to keep of wide observations; by default 256.
    """
    if not is_wide(data.observation_shape):
        return Reduction.onto(data, None)
    from sklearn.utils.extmath import randomized_svd  # Takes longer to import than most runs take.

    starts = np.append(True, np.diff(data.episodes) != 0)
    seen = np.vstack([data.observations[starts], data.next_observations])
    seen -= seen.mean(axis=0, dtype=np.float64).astype(seen.dtype)
    n_axes = min(n_components or N_COMPONENTS, *seen.shape)
    axes = randomized_svd(seen, n_axes, n_iter=4, random_state=0)[2].astype(np.float64)
    return Reduction.onto(data, axes)


def pieces(rows: Array) -> list[Array]:
    """Split `(n_rows, n)` rows into views that are small enough to work on in float64."""
    return np.array_split(rows, min(rows.size // _PIECE_VALUES + 1, len(rows)) or 1)


def project(rows: Array, matrix: Array) -> Array:
    """Return `rows @ matrix.T`, without a float64 copy of all the rows at once."""
    return np.vstack([piece @ matrix.T for piece in pieces(rows)])
