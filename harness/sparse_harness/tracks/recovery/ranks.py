"""Ranks, and the area under a ROC curve that follows from them."""

import numpy as np

from sparse_envs.arrays import Array, BoolArray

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
    """Return the rank of each of `(N,)` values, from 1. Equal values share their mean rank."""
    return in_order_of(values, np.arange(1.0, len(values) + 1))


def standard_ranks(columns: Array) -> Array:
    """Return `(n_columns, N)`: the standardised ranks in each of `(N, n_columns)` varying columns."""
    rows = np.array([ranks(column) for column in columns.T.copy()]).reshape(columns.T.shape)
    return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)


def auroc(is_positive: BoolArray, values: Array) -> float | None:
    """Return the chance that a positive has a larger value than a negative, with half for a tie.

    It is None unless there are some of each.

    >>> auroc(np.array([True, False, True, False]), np.array([3.0, 1.0, 2.0, 2.0]))
    0.875
    """
    n_positives = int(is_positive.sum())
    n_pairs = n_positives * (len(values) - n_positives)
    if not n_pairs:
        return None
    return float(ranks(values)[is_positive].sum() - n_positives * (n_positives + 1) / 2) / n_pairs
