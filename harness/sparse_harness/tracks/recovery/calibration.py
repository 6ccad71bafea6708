"""Undoes any monotone map of each feature, so that a non-linear model is judged in the latents' own units."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse_envs.arrays import Array
from sparse_harness.tracks.recovery.ranks import in_order_of, ranks, standard_ranks, without_rounding

# A feature's order says nothing of values past those that were seen, and a steep map of it could make a tiny
# overshoot look huge. So one counts for at most this many deviations.
_MAX_OVERSHOOT = 1.0


class Calibration:
    """For each feature, the monotone map that gives it the distribution of the latent that it matches.

    Among the values that it has seen, it depends on the features' order alone. A spare feature is mapped to
    its ranks.

    Args:
        features, latents: `(N, n_features)` and `(N, n_latents)`, none of them constant.

    Attributes:
        falls: marks the features that fall as their latent rises.
    """

    def __init__(self, features: Array, latents: Array) -> None:
        features = without_rounding(features)
        correlations = standard_ranks(features) @ standard_ranks(latents).T
        matches = dict(zip(*linear_sum_assignment(abs(correlations), maximize=True), strict=True))
        self.falls = np.array([i in matches and row[matches[i]] < 0 for i, row in enumerate(correlations)])
        self._knots = []
        for i, feature in enumerate(features.T):
            scale = np.sort(latents[:, matches[i]] if i in matches else ranks(feature))
            values, firsts = np.unique(feature, return_index=True)
            mapped = in_order_of(feature, scale[::-1] if self.falls[i] else scale)[firsts]
            self._knots.append(_extended(values, mapped, _MAX_OVERSHOOT * scale.std()))

    def __call__(self, features: Array) -> Array:
        """Map other rows of the same features."""
        mapped = np.empty(features.shape)
        for i, knots in enumerate(self._knots):
            mapped[:, i] = np.interp(features[:, i], *knots)
        return mapped


def _extended(values: Array, mapped: Array, reach: float) -> tuple[Array, Array]:
    """Continue a monotone map at each end, at the slope of its outer quarter, until it has moved by `reach`.

    >>> _extended(np.array([0.0, 1.0, 5.0]), np.array([0.0, 2.0, 4.0]), 1.0)
    (array([-0.5,  0. ,  1. ,  5. ,  7. ]), array([-1.,  0.,  2.,  4.,  5.]))
    """
    quarter = max(len(values) // 4, 1)
    ends = []
    for end, inner in ((0, quarter), (-1, -1 - quarter)):
        rise = mapped[end] - mapped[inner]
        # A latent with few values can leave a whole quarter level.
        stretch = reach / abs(rise) if rise else 1.0
        ends.append((values[end] + stretch * (values[end] - values[inner]), mapped[end] + stretch * rise))
    (low, at_low), (high, at_high) = ends
    return np.r_[low, values, high], np.r_[at_low, mapped, at_high]
