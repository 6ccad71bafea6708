"""Linear maps after which features are uncorrelated and have unit variance."""

from dataclasses import dataclass, replace

import numpy as np

from sparse_baselines.observation_model import principal_axes
from sparse_baselines.reduction import reduce
from sparse_baselines.steps import Steps
from sparse_envs.arrays import Array
from sparse_harness import Transitions, Unsupported

MAX_FEATURES = 256
# A direction with less than this part of the largest variance holds only rounding.
NEGLIGIBLE = 1e-12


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
