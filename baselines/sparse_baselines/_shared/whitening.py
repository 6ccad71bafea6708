"""Linear maps to principal components, after which features are uncorrelated and have unit variance.

Wide observations, such as images, are first reduced to their leading components. A covariance or a regression
of the observations themselves would cost the square or the cube of `n_obs`.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from sparse_baselines._shared.arrays import Array, pieces, project
from sparse_baselines._shared.steps import Steps, principal_axes
from sparse_harness import Transitions, Unsupported

N_COMPONENTS = 256
# Vectors up to this length are cheap enough to use whole.
MAX_NARROW = 1024

MAX_FEATURES = 256
N_SPARE_AXES = 10
N_POWER_STEPS = 4
# A direction with less than this part of the largest variance holds only rounding.
NEGLIGIBLE = 1e-12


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
    starts = np.append(True, np.diff(data.episodes) != 0)
    parts = [data.observations[starts], data.next_observations]
    return Reduction.onto(data, leading_axes(parts, n_components or N_COMPONENTS))


def leading_axes(parts: list[Array], n_axes: int) -> Array:
    """Return up to `n_axes` orthonormal principal axes of the rows of all `parts`, the strongest first.

    This is the subspace iteration of Halko, Martinsson and Tropp, "Finding Structure with Randomness".
    scikit-learn's takes longer to import than this takes to run, and needs a centred copy of all the rows.
    """
    blocks = [piece for part in parts for piece in pieces(part)]
    n_rows = sum(map(len, blocks))
    total = sum(block.sum(axis=0, dtype=np.float64) for block in blocks)
    mean = np.asarray(total / n_rows, blocks[0].dtype)

    def scatter(axes: Array) -> Array:
        centred = (block - mean for block in blocks)
        return sum((rows.T @ (rows @ axes.astype(rows.dtype)) for rows in centred), np.zeros(axes.shape))

    axes = np.random.default_rng(0).standard_normal((len(mean), min(n_axes + N_SPARE_AXES, len(mean))))
    for _ in range(N_POWER_STEPS):
        axes = np.linalg.qr(scatter(axes))[0]
    turns = np.linalg.eigh(axes.T @ scatter(axes))[1]
    return (axes @ turns).T[::-1][: min(n_axes, n_rows)]


@dataclass(frozen=True)
class Whitening:
    """The map `x = matrix (o - mean)`, after which the data has zero mean and unit covariance.

    Attributes:
        matrix: `(n_features, n_obs)`.
        mean: `(n_obs,)`.
    """

    matrix: Array
    mean: Array

    def __call__(self, observations: Array) -> Array:
        return (observations - self.mean) @ self.matrix.T


def whitening_matrix(axes: Array, variances: Array, negligible: float = NEGLIGIBLE) -> Array:
    """Return the `(n_kept, n)` axes that vary, in their order, each scaled to give unit variance.

    Args:
        axes: `(n_axes, n)` orthonormal rows, along which the data is uncorrelated.
        variances: `(n_axes,)` of the data along them.
        negligible: an axis is left out unless it has over this part of the largest variance.

    >>> whitening_matrix(np.eye(3), np.array([4.0, 0.0, 0.25]))
    array([[0.5, 0. , 0. ],
           [0. , 0. , 2. ]])
    """
    kept = variances > negligible * variances.max()
    return axes[kept] / np.sqrt(variances[kept])[:, None]


def whiten_covariance(covariance: Array, negligible: float = NEGLIGIBLE) -> Array:
    """Return the `whitening_matrix` of an `(n, n)` covariance's eigenvectors, the weakest first."""
    variances, axes = np.linalg.eigh(covariance)
    return whitening_matrix(axes.T, variances, negligible)


def whiten_moments(rows: Array) -> tuple[Array, Array]:
    """Whiten `(n_rows, n)` rows about zero, and not about their mean.

    Returns:
        The `(n_kept, n)` map that gives the rows unit second moments, and `(n - n_kept, n)` orthonormal
        directions in which they have none. The rows are taken to be in units of about 1, so `n_kept` is 0
        if they hold only rounding.
    """
    moments, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    matrix = whitening_matrix(axes.T, np.where(moments > NEGLIGIBLE**2, moments, 0.0))
    return matrix, axes.T[: len(axes) - len(matrix)]


def whiten(data: Transitions, n_latents: int | None) -> tuple[Whitening, Steps]:
    """Return the whitening of the leading principal components, and the steps of `data` after it.

    Each input is scaled to a largest size of 1, unless the inputs always sum to 1.

    Args:
        n_latents: the most components to keep, or None to let `principal_axes` choose.

    Raises:
        Unsupported: if the observations never change, or more than 256 components vary.
    """
    reduction = reduce(data, n_latents)
    steps = Steps.of(reduction.data)
    steps.check_varies()
    seen = steps.all_features()
    mean = seen.mean(axis=0)
    axes = principal_axes(reduction.data, n_latents)
    white = Whitening(whitening_matrix(axes, ((seen - mean) @ axes.T).var(axis=0)), mean)
    if len(white.matrix) > MAX_FEATURES:
        raise Unsupported(
            f"The observations span {len(white.matrix):,} dimensions, but at most {MAX_FEATURES} are "
            "allowed. Give a smaller n_latents."
        )
    sizes = 1.0 if steps.inputs_sum_to_one() else np.maximum(abs(data.inputs).max(axis=0), 1e-300)
    of_observations = Whitening(reduction.widen(white.matrix), reduction.widen(mean))
    return of_observations, replace(steps.mapped(white), inputs=data.inputs / sizes)


def whiten_features(steps: Steps) -> Array:
    """Return the `(n_kept, n_features)` whitening of all the principal axes that vary, strongest first."""
    covariance = np.atleast_2d(np.cov(steps.all_features().T))
    return whiten_covariance(covariance, negligible=1e-13)[::-1]
