"""Undoes any monotone map of each feature, so that a non-linear model is judged in the latents' own units."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse_envs.arrays import Array
from sparse_harness.tracks.recovery.ranks import in_order_of, ranks, standard_ranks


class Calibration:
    """For each feature, the monotone map that gives it the distribution of the latent that it matches.

    It depends on the features' order alone. A spare feature is mapped to its ranks.

    Args:
        features, latents: `(N, n_features)` and `(N, n_latents)`, none of them constant.

    Attributes:
        falls: marks the features that fall as their latent rises.
    """

    def __init__(self, features: Array, latents: Array) -> None:
        correlations = standard_ranks(features) @ standard_ranks(latents).T
        matches = dict(zip(*linear_sum_assignment(abs(correlations), maximize=True), strict=True))
        self.falls = np.array([i in matches and row[matches[i]] < 0 for i, row in enumerate(correlations)])
        self._knots = []
        for i, feature in enumerate(features.T):
            scale = np.sort(latents[:, matches[i]] if i in matches else ranks(feature))
            values, firsts = np.unique(feature, return_index=True)
            self._knots.append(
                (values, in_order_of(feature, scale[::-1] if self.falls[i] else scale)[firsts])
            )

    def __call__(self, features: Array) -> Array:
        """Map other rows of the same features. Past the values that it has seen, a map stays level."""
        mapped = np.empty(features.shape)
        for i, knots in enumerate(self._knots):
            mapped[:, i] = np.interp(features[:, i], *knots)
        return mapped
