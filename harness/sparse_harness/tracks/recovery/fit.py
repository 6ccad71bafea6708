"""Fits a sparse linear model to features."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics
from sparse_harness.numeric import finite_array, same_length, sums_to_one
from sparse_harness.tracks.recovery.canonical import PRUNED_BELOW, split
from sparse_harness.tracks.recovery.elimination import Regression, invert, supported_columns, unit_gram

MIN_STANDARD_ERRORS = 5.0
# The most that the chance may be of noise passing as an entry, anywhere in one model.
FALSE_EDGE_CHANCE = 1e-4
# In no direction is more of the features' variance than this taken for noise, so that some always remains.
_MAX_NOISE_SHARE = 0.95


def fit_dynamics(features: ArrayLike, inputs: ArrayLike, next_features: ArrayLike) -> Dynamics:
    """Fit `f' = M_s f + M_a u + b` by least squares, keeping only the entries that the data supports.

    Each row drops its weakest entry and is refitted, until every entry is over both 0.02 and 5 standard
    errors. A model of over 174 entries needs a little more than 5, so that Gaussian noise passes as an entry
    in at most one model of 10,000. Sizes are taken with features at unit variance and inputs at most 1.
    Where the inputs always sum to 1 the bias is part of `M_a`, and `b` is zero. A model is sparsest about
    the latents' true origin, so do not centre the features first.

    Args:
        features, next_features: `(N, n_features)`, before and after each step.
        inputs: `(N, n_inputs)`.

    Raises:
        ValueError: for arrays that are empty, not finite, or of unlike shapes.
    """
    f = finite_array("features", features, 2)
    u = finite_array("inputs", inputs, 2)
    g = finite_array("next_features", next_features, 2)
    same_length(features=f, inputs=u, next_features=g)
    if f.shape != g.shape or not len(f):
        raise ValueError(f"features has shape {f.shape} and next_features {g.shape}. Use one, with rows.")
    return Moments.of(f, u, g).sparse_fit()


@dataclass(frozen=True, kw_only=True)
class Moments:
    """All that least squares needs of some steps: the mean products of `x = [f, u, 1]` and of `f'`.

    Attributes:
        gram: `(n_columns, n_columns)`, of `x` with itself.
        cross: `(n_features, n_columns)`, of `f'` with `x`.
        power: `(n_features,)`, of each `f'` with itself.
        units: `(n_columns,)`, the deviation of each feature, and the largest size of each input.
    """

    gram: Array
    cross: Array
    power: Array
    units: Array
    n_rows: int

    @classmethod
    def of(cls, features: Array, inputs: Array, next_features: Array) -> "Moments":
        """Summarise at least one step, given as for `fit_dynamics`."""
        n_rows = len(features)
        blocks = features, inputs, np.full((n_rows, 1), float(not sums_to_one(inputs)))
        deviations = np.maximum(_deviations(features), _deviations(next_features))
        units = np.concatenate([deviations, abs(inputs).max(axis=0), [1.0]])
        return cls(
            gram=np.block([[one.T @ other for other in blocks] for one in blocks]) / n_rows,
            cross=np.hstack([next_features.T @ block for block in blocks]) / n_rows,
            power=np.einsum("ij,ij->j", next_features, next_features) / n_rows,
            units=np.where(units > 0, units, 1.0),
            n_rows=n_rows,
        )

    def without_noise(self, covariance: Array) -> "Moments":
        """Take out of `f` an error with this `covariance`, which would shrink and blur the state matrix."""
        n = len(covariance)
        gram, sizes = unit_gram(self.gram)
        scale = np.outer(sizes[:n], sizes[:n])
        # Measured against the part of the features that the inputs and the bias do not explain.
        root = np.linalg.cholesky(gram[::-1, ::-1])[::-1, ::-1][:n, :n]
        shares, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariance / scale).T))
        directions = root @ axes
        corrected = self.gram.copy()
        corrected[:n, :n] -= directions * shares.clip(0, _MAX_NOISE_SHARE) @ directions.T * scale
        return replace(self, gram=corrected)

    def full_fit(self) -> Dynamics:
        """Return the least-squares model with every entry."""
        gram, sizes = unit_gram(self.gram)
        return split(np.linalg.solve(gram, (self.cross / sizes).T).T / sizes)

    def sparse_fit(self, n_errors: float | None = None) -> Dynamics:
        """Return the model of `fit_dynamics`, or one whose entries need only `n_errors` standard errors."""
        if n_errors is None:
            chance = FALSE_EDGE_CHANCE / 2 / (self.cross.size or 1)
            n_errors = max(MIN_STANDARD_ERRORS, -NormalDist().inv_cdf(chance))
        gram, sizes = unit_gram(self.gram)
        unit = self.units[: len(self.power)]
        targets = self.cross / sizes / unit[:, None]
        floor = PRUNED_BELOW * sizes / self.units
        inverse = invert(gram)
        weights = np.zeros(targets.shape)
        for row, target, power in zip(weights, targets, self.power / unit**2, strict=True):
            fit = Regression(gram, target, np.arange(len(gram)), inverse)
            kept = supported_columns(fit, power, floor, self.n_rows, n_errors)
            unridged = self.gram[kept][:, kept] / np.outer(sizes[kept], sizes[kept])
            row[kept] = np.linalg.solve(unridged, target[kept])
        return split(weights * unit[:, None] / sizes)


def _deviations(features: Array) -> Array:
    """Return each column's deviation, 16 at a time, since `std` copies what it is given."""
    blocks = np.split(features, range(16, features.shape[1], 16), axis=1)
    return np.concatenate([block.std(axis=0) for block in blocks])
