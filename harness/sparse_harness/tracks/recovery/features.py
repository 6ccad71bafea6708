"""How well features stand for latents, whatever their order, sign, scale and origin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.numeric import finite_array, same_length

# A column whose range is this small a part of its size holds only rounding.
_CONSTANT = 1e-13
_MAX_LOSS = 1e30


@dataclass(frozen=True, kw_only=True)
class FeatureScore:
    """The scores that need no dynamics.

    Attributes:
        recovery: 0 to 1; the matched shares, summed and divided by max(latents, features).
        mcc: 0 to 1; the mean matched absolute correlation, with 0 for a missing latent.
        rec_loss: the mean held-out squared error of the best affine map from features to unit latents.
    """

    recovery: float
    mcc: float
    rec_loss: float


class Alignment:
    """Features set against latents, both at unit variance, with constant features dropped.

    Attributes:
        varies: which of the given features are kept.
        feature_scale, latent_scale: the deviations that were divided out.
        origin: the kept features, at unit variance, where the latents are zero.
        features: the kept features, at unit variance about that origin.
        matched_features, matched_latents: the best one-to-one matching.
        shares, signs: for each matched pair.
        rec_losses: for each latent. The first half of the rows is held out, and the rest fits the readout.
    """

    def __init__(self, features: Array, latents: Array) -> None:
        varies, self.latent_scale = _spread(latents)
        if not varies.all():
            raise ValueError(f"Latent {varies.argmin()} never varies, so nothing can be matched to it.")
        self.varies, self.feature_scale = _spread(features)
        f, s = features[:, self.varies] / self.feature_scale, latents / self.latent_scale
        f_mean, s_mean = f.mean(axis=0), s.mean(axis=0)
        f_centred, s_centred = f - f_mean, s - s_mean
        mixing = np.linalg.lstsq(s_centred, f_centred)[0].T
        self.origin: Array = f_mean - mixing @ s_mean
        self.features: Array = f - self.origin
        # From coefficients, not correlations: counters all grow, so they correlate with any mixture.
        residuals = f_centred - s_centred @ mixing.T
        shares = mixing**2 / ((mixing**2).sum(axis=1) + (residuals**2).mean(axis=0))[:, None]
        self.matched_features, self.matched_latents = linear_sum_assignment(shares, maximize=True)
        self.shares: Array = shares[self.matched_features, self.matched_latents]
        self.signs = np.where(mixing[self.matched_features, self.matched_latents] < 0, -1.0, 1.0)
        self._correlations = np.minimum(abs(f_centred.T @ s_centred) / len(f), 1.0)
        self.n_held_out = half = len(f) // 2
        self._centres = self.features[half:].mean(axis=0), s[half:].mean(axis=0)
        self._readout = np.linalg.lstsq(self.features[half:] - self._centres[0], s[half:] - self._centres[1])[
            0
        ]
        self.rec_losses = self.losses(self.features, latents)

    def place(self, features: Array) -> Array:
        """Bring other rows of the same features to the scale and the origin of `self.features`."""
        placed = features[:, self.varies]
        placed /= self.feature_scale
        placed -= self.origin
        return placed

    def losses(self, features: Array, latents: Array) -> Array:
        """Return each latent's held-out squared error when it is read out of placed `features`."""
        return np.fmin(self.errors(features, latents).mean(axis=0), _MAX_LOSS)

    def errors(self, features: Array, latents: Array) -> Array:
        """Return the same for each held-out row."""
        rows = slice(self.n_held_out)
        estimate = (features[rows] - self._centres[0]) @ self._readout + self._centres[1]
        return (estimate - latents[rows] / self.latent_scale) ** 2

    def summary(self) -> FeatureScore:
        n_features, n_latents = self._correlations.shape
        return FeatureScore(
            recovery=float(self.shares.sum() / max(n_features, n_latents)),
            mcc=float(
                self._correlations[linear_sum_assignment(self._correlations, maximize=True)].sum() / n_latents
            ),
            rec_loss=float(self.rec_losses.mean()),
        )


def score_features(features: ArrayLike, latents: ArrayLike) -> FeatureScore:
    """Score `(N, n_features)` features against the `(N, n_latents)` latents of the same rows."""
    f, s = finite_array("features", features, 2), finite_array("latents", latents, 2)
    same_length(features=f, latents=s)
    if len(f) < (needed := 2 * max(f.shape[1], s.shape[1]) + 4) or not s.shape[1]:
        raise ValueError(f"Features of shape {f.shape} and latents of {s.shape} need at least {needed} rows.")
    order = np.random.default_rng(0).permutation(len(f))  # Rows in time order would make unlike halves.
    return Alignment(f[order], s[order]).summary()


def _spread(columns: Array) -> tuple[BoolArray, Array]:
    """Return which columns vary, and the deviations of those."""
    least = columns.min(axis=0)
    most = columns.max(axis=0)
    size = np.maximum(np.maximum(-least, most), 1e-300)  # Squares of huge or tiny values would be lost.
    varies = most / size - least / size > _CONSTANT
    return varies, ((columns / size).std(axis=0) * size)[varies]
