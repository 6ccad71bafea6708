"""Backward elimination for many regressions on the same columns, side by side."""

import numpy as np

from sparse_envs.arrays import Array, BoolArray

# The ridge lets collinear columns be inverted. The floor on a column's worth then removes all but one.
_RIDGE, _MIN_WORTH = 1e-10, 1e-8
# Regressions go together in groups whose working arrays hold about this many numbers.
_GROUP_VALUES = 2**20


def supported_columns(
    gram: Array, targets: Array, totals: Array, floor: Array, n_rows: int, n_errors: float
) -> BoolArray:
    """Drop each regression's weakest column until all its weights pass `floor` and `n_errors` errors.

    Args:
        gram: `(n_columns, n_columns)` mean products of the columns, with ones or zeros on the diagonal.
        targets: `(n_regressions, n_columns)` mean products of each response with the columns.
        totals: `(n_regressions,)` mean squares of the responses.

    Returns:
        `(n_regressions, n_columns)`, true where a column survives.
    """
    ridged = gram + _RIDGE * np.eye(len(gram))
    # Exact zeros would go first and change nothing, so they go together.
    kept = abs(targets @ np.linalg.inv(ridged).T) > 1e-4 * floor
    size = max(_GROUP_VALUES // len(gram) ** 2, 1)
    for group in (slice(start, start + size) for start in range(0, len(kept), size)):
        if (used := kept[group].any(axis=0)).any():
            part = ridged[np.ix_(used, used)], targets[group, used], totals[group], floor[used]
            kept[group, used] = _eliminate(kept[group, used], *part, n_rows, n_errors)
    return kept


def _eliminate(
    kept: BoolArray, gram: Array, targets: Array, totals: Array, floor: Array, n_rows: int, n_errors: float
) -> BoolArray:
    each, inverses = np.arange(len(kept)), _inverses(gram, kept)
    weights, variances = (inverses @ targets[..., None])[..., 0], inverses.diagonal(axis1=1, axis2=2).copy()
    residuals = np.maximum(totals - np.vecdot(weights, targets), 0.0)
    freedoms, barred = n_rows - kept.sum(axis=1), np.where(kept, 0.0, np.inf)
    # Dropping a column takes `row row^T / pivot` from an inverse. Only the next row and the diagonal are
    # ever read, so those terms are listed instead of subtracted.
    rows, pivots = np.empty_like(inverses), np.empty_like(weights)
    for step in range(len(gram)):
        noise = np.maximum(n_errors**2 * residuals / np.maximum(freedoms + step, 1), _MIN_WORTH)
        strength = weights**2 / np.maximum(floor**2, noise[:, None] * abs(variances)) + barred
        weakest = each, strength.argmin(axis=1)
        going = strength[weakest] < 1
        if not going.any():
            break
        shares = rows[each, :step, weakest[1]] / pivots[:, :step]
        rows[:, step] = row = inverses[weakest] - (shares[:, None] @ rows[:, :step])[:, 0]
        pivots[:, step] = pivot = np.where(going, row[weakest], np.inf)
        weight, column = weights[weakest], row / pivot[:, None]
        residuals += weight**2 / pivot
        weights -= column * weight[:, None]
        variances -= column * row
        barred[each[going], weakest[1][going]] = np.inf
    return barred == 0


def _inverses(gram: Array, kept: BoolArray) -> Array:
    """Invert `gram` on each regression's columns, with zeros elsewhere. Many have the same ones."""
    known: dict[bytes, Array] = {}
    for columns in kept:
        if (name := columns.tobytes()) not in known:
            block, known[name] = np.ix_(columns, columns), np.zeros_like(gram)
            inverse = np.linalg.inv(gram[block])
            # Elimination reads rows as columns. With collinear ones, rounding sets the two far apart.
            known[name][block] = (inverse + inverse.T) / 2
    return np.array([known[columns.tobytes()] for columns in kept])
