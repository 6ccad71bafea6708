"""How well features stand for latents, whatever their order, sign, scale and origin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.numeric import finite_array, same_length

# A column whose range is this small a part of its size holds only rounding.
_CONSTANT = 1e-13
MAX_LOSS = 1e30
_STANDARD_ERRORS = 5


class ConstantLatent(UsageError):
    """A latent never varies. That is a fault of the task or the data, and not of a learner."""


@dataclass(frozen=True, kw_only=True)
class FeatureScore:
    """The scores that need no dynamics.

    Attributes:
        recovery: 0 to 1; the matched shares, summed and divided by max(latents, features).
        mcc: 0 to 1; the mean matched absolute correlation, with 0 for a missing latent.
        rec_loss: the mean held-out squared error of the best affine map from features to unit latents.
        rank_recovery, rank_mcc: `recovery` and `mcc` of the ranks, which no monotone map of a feature moves.
        r2: 0 to 1; the mean held-out coefficient of determination of that affine map.
        disentanglement, completeness: 0 to 1; the DCI scores of Eastwood and Williams, with the sizes of
            that map's weights as importances.
        n_spare_features: how many more features vary than there are latents. They flatter all of these
            scores but `recovery` and `rank_recovery`.
    """

    recovery: float
    mcc: float
    rec_loss: float
    rank_recovery: float | None = None
    rank_mcc: float | None = None
    r2: float | None = None
    disentanglement: float | None = None
    completeness: float | None = None
    n_spare_features: int | None = None


def score_features(features: ArrayLike, latents: ArrayLike) -> FeatureScore:
    """Score features against the true latents of the same samples, with no environment.

    Args:
        features: `(N, n_features)`, with `N` at least `2 * max(n_features, n_latents) + 4`.
        latents: `(N, n_latents)`.

    Raises:
        ValueError: for too few rows, a value that is masked or not finite, or a latent that never varies.
    """
    f = finite_array("features", features, 2)
    s = finite_array("latents", latents, 2)
    same_length(features=f, latents=s)
    if len(f) < (needed := 2 * max(f.shape[1], s.shape[1]) + 4) or not s.shape[1]:
        raise ValueError(f"Features of shape {f.shape} and latents of {s.shape} need at least {needed} rows.")
    order = np.random.default_rng(0).permutation(len(f))  # Rows in time order would make unlike halves.
    return Alignment(f[order], s[order]).summary


class Alignment:
    """Features set against latents, both at unit variance, with constant features dropped.

    Args:
        features, latents: `(N, n_features)` and `(N, n_latents)`, with rows in random order.

    Attributes:
        varies: which of the given features are kept.
        feature_scale, latent_scale: the deviations that were divided out.
        mixing: `(n_features, n_latents)`, the regression of the kept features on the latents.
        origin: the kept features, at unit variance, where the latents are zero.
        features: the kept features, at unit variance about that origin.
        matched_features, matched_latents: the best one-to-one matching.
        shares, signs: for each matched pair.
        held_out: the rows on which losses are measured. The others fit the readout.
        rec_losses: for each latent.
        summary: the scores.

    Raises:
        ConstantLatent: if a latent never varies.
    """

    def __init__(self, features: Array, latents: Array) -> None:
        varies, self.latent_scale = spread(latents)
        if not varies.all():
            raise ConstantLatent(f"Latent {varies.argmin()} never varies, so nothing can be matched to it.")
        self.varies, self.feature_scale = spread(features)
        f = features[:, self.varies] / self.feature_scale
        s = latents / self.latent_scale
        f_centred = f - f.mean(axis=0)
        s_centred = s - s.mean(axis=0)
        mixing = np.linalg.lstsq(s_centred, f_centred)[0].T
        self.mixing: Array = mixing
        self.origin: Array = f.mean(axis=0) - mixing @ s.mean(axis=0)
        self.features: Array = f - self.origin
        shares = _shares(mixing, ((f_centred - s_centred @ mixing.T) ** 2).mean(axis=0))
        self.matched_features, self.matched_latents = best_matching(shares)
        self.shares: Array = shares[self.matched_features, self.matched_latents]
        self.signs = np.where(mixing[self.matched_features, self.matched_latents] < 0, -1.0, 1.0)

        self.held_out = slice(len(f) // 2)
        fitting = slice(len(f) // 2, None)
        self._feature_centre = self.features[fitting].mean(axis=0)
        self._latent_centre = s[fitting].mean(axis=0)
        centred = self.features[fitting] - self._feature_centre, s[fitting] - self._latent_centre
        self._readout = np.linalg.lstsq(*centred)[0]
        self.rec_losses = self.losses(self.features[self.held_out], latents[self.held_out])

        rank_recovery, rank_mcc = _rank_scores(features[:, self.varies], latents)
        importances = _importances(f_centred, s_centred)
        variances = np.maximum(s[self.held_out].var(axis=0), _CONSTANT)
        self.summary = FeatureScore(
            recovery=_matched_sum(shares) / max(shares.shape),
            mcc=_mcc(f_centred.T @ s_centred / len(f)),
            rec_loss=float(self.rec_losses.mean()),
            rank_recovery=rank_recovery,
            rank_mcc=rank_mcc,
            r2=float(np.maximum(1 - self.rec_losses / variances, 0).mean()),
            disentanglement=concentration(importances),
            completeness=concentration(importances.T, weighted=False),
            n_spare_features=max(f.shape[1] - s.shape[1], 0),
        )

    def place(self, features: Array) -> Array:
        """Bring other rows of the same features to the scale and the origin of `self.features`.

        This overwrites `features`, since they can be as large as a whole history.
        """
        placed = features if self.varies.all() else features[:, self.varies]
        placed /= self.feature_scale
        placed -= self.origin
        return placed

    def errors(self, features: Array, latents: Array) -> Array:
        """Return the `(N, n_latents)` squared errors of `latents` that are read out of placed `features`."""
        estimate = (features - self._feature_centre) @ self._readout + self._latent_centre
        return (estimate - latents / self.latent_scale) ** 2

    def losses(self, features: Array, latents: Array) -> Array:
        """Return each latent's mean of those errors, which is always finite."""
        return np.fmin(self.errors(features, latents).mean(axis=0), MAX_LOSS)


def _rank_scores(features: Array, latents: Array) -> tuple[float, float]:
    """Return `recovery` and `mcc` of the ranks.

    A counter has many equal values, which the least error in its feature would put in an arbitrary order.
    So a matched feature takes its latent's ranks, ties and all, in its own order.
    """
    if not features.size:
        return 0.0, 0.0
    f = standard_ranks(without_rounding(features))
    s = standard_ranks(latents)
    correlations = f @ s.T / len(latents)
    for i, j in zip(*best_matching(abs(correlations)), strict=True):
        tied = in_order_of(f[i], np.sort(-s[j] if correlations[i, j] < 0 else s[j]))
        f[i] = (tied - tied.mean()) / tied.std()
    correlations = f @ s.T / len(latents)
    mixing = np.linalg.lstsq(s @ s.T / len(latents), correlations.T, rcond=1e-12)[0].T
    shares = _shares(mixing, np.maximum(1 - (mixing * correlations).sum(axis=1), 0))
    return _matched_sum(shares) / max(shares.shape), _mcc(correlations)


def _importances(features: Array, latents: Array) -> Array:
    """Return the `(n_features, n_latents)` sizes of the weights that give standardised latents from features.

    A weight that chance explains counts as 0, or the noise in many would hide the one that matters.
    """
    inverse = np.linalg.pinv(features.T @ features, hermitian=True, rtol=1e-12)
    weights = inverse @ (features.T @ latents)
    residual_variances = ((latents - features @ weights) ** 2).mean(axis=0)
    errors = np.sqrt(np.outer(abs(inverse.diagonal()), residual_variances))
    return abs(weights) * (abs(weights) > _STANDARD_ERRORS * errors + 1e-6)


def concentration(importances: Array, *, weighted: bool = True) -> float:
    """Return the mean over rows of 1 minus a row's entropy, in the base of its length. An empty row has 0.

    Args:
        weighted: whether each row counts in proportion to its sum.

    >>> concentration(np.array([[3.0, 0.0], [0.5, 0.5]]))
    0.75
    """
    from scipy.special import entr

    sums = importances.sum(axis=1)
    if not sums.any():
        return 0.0
    scores = np.zeros(len(sums))
    shares = importances[sums > 0] / sums[sums > 0, None]
    scores[sums > 0] = 1 - entr(shares).sum(axis=1) / np.log(max(importances.shape[1], 2))
    return float(np.clip(np.average(scores, weights=sums if weighted else None), 0, 1))


def _shares(mixing: Array, residual_variance: Array) -> Array:
    """Return the share of each feature that each latent accounts for, from their regression."""
    # From coefficients, not correlations: counters all grow, so they correlate with any mixture.
    return mixing**2 / ((mixing**2).sum(axis=1) + residual_variance)[:, None]


def _mcc(correlations: Array) -> float:
    return _matched_sum(np.minimum(abs(correlations), 1.0)) / correlations.shape[1]


def _matched_sum(weights: Array) -> float:
    return float(weights[best_matching(weights)].sum())


def best_matching(weights: Array) -> tuple[IntArray, IntArray]:
    """Return the rows and the columns, each used at most once, whose weights have the largest sum."""
    # Not at the top, since learners import this module through `fit_dynamics` and may need no SciPy.
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(weights, maximize=True)


def spread(columns: Array) -> tuple[BoolArray, Array]:
    """Return which columns vary, and the deviations of those."""
    size = np.maximum(abs(columns).max(axis=0), 1e-300)  # Squares of huge or tiny values would be lost.
    scaled = columns / size
    varies = np.ptp(scaled, axis=0) > _CONSTANT
    return varies, (scaled.std(axis=0) * size)[varies]


# Values differ only by rounding if they are within this part of their column's range, as in float32, and
# `_APART` times as far from all others.
_ROUNDING = 1e-6
_APART = 100
# Fewer such values than this part of a column are chance, and move no score.
_MIN_TIED = 0.05


def without_rounding(columns: Array) -> Array:
    """Make the values in each of `(N, n_columns)` columns equal that only rounding tells apart.

    Rounding would put them in an order of its own, which differs between machines.

    >>> without_rounding(np.array([[0.1 + 0.2], [0.3], [1.0]])).tolist()
    [[0.3], [0.3], [1.0]]
    """
    merged = columns.copy()
    for index, values in enumerate(np.sort(columns.T, axis=1)):
        gaps = np.diff(values)
        is_break = gaps > _ROUNDING * (values[-1] - values[0])
        lows = values[np.r_[True, is_break]]
        highs = values[np.r_[is_break, True]]
        between = np.r_[np.inf, gaps[is_break], np.inf]
        is_tie = _APART * (highs - lows) < np.minimum(between[:-1], between[1:])
        sizes = np.diff(np.flatnonzero(np.r_[True, is_break, True]))
        if (sizes[is_tie] - 1).sum() >= _MIN_TIED * len(values):
            groups = np.searchsorted(highs, columns[:, index])
            merged[:, index] = np.where(is_tie[groups], lows[groups], columns[:, index])
    return merged


def in_order_of(values: Array, scale: Array) -> Array:
    """Give the smallest of `values` the first entry of `scale`, and so on. Equal values share their mean.

    >>> in_order_of(np.array([7.0, 2.0, 7.0]), np.array([1.0, 2.0, 3.0]))
    array([2.5, 1. , 2.5])
    """
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.add.reduceat(scale, sizes.cumsum() - sizes) / sizes)[groups]


def ranks(values: Array) -> Array:
    """Return ranks from 1, which ties share. Loading `scipy.stats` for them would slow every first run."""
    return in_order_of(values, np.arange(1.0, len(values) + 1))


def standard_ranks(columns: Array) -> Array:
    """Return `(n_columns, N)`: the standardised ranks in each of `(N, n_columns)` varying columns."""
    rows = np.array([ranks(column) for column in columns.T]).reshape(columns.T.shape)
    return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)


def auroc(is_positive: BoolArray, values: Array) -> float | None:
    """Return the chance that a positive has a larger value than a negative, with half for a tie.

    It is None unless there are some of each.

    >>> auroc(np.array([True, False, True, False]), np.array([3.0, 1.0, 2.0, 2.0]))
    0.875
    """
    if is_positive.all() or not is_positive.any():
        return None
    n_positives = int(is_positive.sum())
    n_wins = ranks(values)[is_positive].sum() - n_positives * (n_positives + 1) / 2
    return float(n_wins) / (n_positives * (len(values) - n_positives))
