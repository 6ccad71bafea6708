"""The dynamics that the harness fits for a model without matrices: the best that it can find for the learner.

A decoder is never exact, and its error shows as small extra edges. Left in, they would rank learners by how
well they prune, so the harness prunes for all of them.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.tracks.recovery.fitting import canonical
from sparse_harness.tracks.recovery.fitting.regression import Moments, Regression, dropping_order, unit_gram

# What an entry needs in a second fit, for data so scarce that the first has dropped true edges.
_LENIENT_STANDARD_ERRORS = 2.0
# A model with more entries than this beyond the truth's is left as it is, since pruning it is slow.
MAX_EXCESS = 10_000


def assisted_fit(
    fits: list[Moments],
    regressors: Array,
    reference_nnz: int,
    is_valid: Callable[[Array], bool],
    truth: Array | None,
) -> Array:
    """Return the sparsest valid canonical matrix found, or else the first fit as it is.

    Args:
        fits: the moments of the learner's steps, once for each way to read them, the likeliest first.
        regressors: `(N, n_features + n_inputs + 1)`, the probes' features and inputs, and ones.
        reference_nnz: the number of entries at which pruning stops.
        is_valid: whether a canonical matrix predicts every latent within the tolerance.
        truth: where every true edge is needed, the true matrix in the features' order.
    """
    inputs = regressors[:, len(fits[0].power) : -1]
    gram = regressors.T @ regressors / len(regressors)
    matrices = [canonical.prune(moments.sparse_fit(), inputs) for moments in fits]
    if np.count_nonzero(matrices[0]) < reference_nnz and not is_valid(matrices[0]):
        matrices.append(canonical.prune(fits[0].sparse_fit(_LENIENT_STANDARD_ERRORS), inputs))
    best = None
    for matrix in matrices:
        pruned = prune_further(matrix, gram, reference_nnz, is_valid)
        if pruned is not None and (best is None or np.count_nonzero(pruned) < np.count_nonzero(best)):
            best = pruned
            if np.count_nonzero(best) <= reference_nnz:
                break
    if best is None:
        return matrices[0]
    if truth is not None and np.count_nonzero(best) <= reference_nnz and canonical.count_missing(best, truth):
        # The count was reached at the cost of a true edge, which must not be the harness's doing.
        for matrix in [*matrices, canonical.prune(fits[0].sparse_fit(_LENIENT_STANDARD_ERRORS), inputs)]:
            kept = _with_only(matrix, gram, (matrix != 0) & (truth != 0))
            if not canonical.count_missing(kept, truth) and is_valid(kept):
                return kept
    return best


def prune_further(
    matrix: Array, gram: Array, n_entries: int, is_valid: Callable[[Array], bool]
) -> Array | None:
    """Drop the entries that cost least, until `n_entries` are left or the model would stop being valid.

    The last valid model is found by bisection, to within a hundredth of the entries.

    Args:
        matrix: in canonical form.
        gram: the mean products of its columns' regressors, which set what dropping an entry costs.

    Returns:
        The pruned matrix, or None if neither it nor `matrix` is valid.
    """
    nnz = int(np.count_nonzero(matrix))
    best = matrix if is_valid(matrix) else None
    if not n_entries < nnz <= n_entries + MAX_EXCESS:
        return best
    after_dropping = _pruning_path(matrix, gram)
    n_safe = 0
    n_too_many = nnz - n_entries
    if is_valid(sparsest := after_dropping(n_too_many)):
        return sparsest
    while best is not None and n_too_many - n_safe > max(nnz // 100, 1):
        n_dropped = (n_safe + n_too_many) // 2
        if is_valid(candidate := after_dropping(n_dropped)):
            n_safe = n_dropped
            best = candidate
        else:
            n_too_many = n_dropped
    return best


def _with_only(matrix: Array, gram: Array, is_kept: BoolArray) -> Array:
    """Return the matrix with only these entries, refitted to its own former predictions."""
    gram, sizes = unit_gram(gram)
    targets = (matrix * sizes) @ gram
    rows = [_refit(gram, target, np.flatnonzero(row)) for target, row in zip(targets, is_kept, strict=True)]
    return canonical.without_small(np.array(rows) / sizes)


def _refit(gram: Array, target: Array, kept: IntArray) -> Array:
    weights = np.zeros(len(gram))
    weights[kept] = np.linalg.solve(gram[kept][:, kept], target[kept])
    return weights


def _pruning_path(matrix: Array, gram: Array) -> Callable[[int], Array]:
    """Return the function from a number of dropped entries to the matrix without them.

    A row that loses entries is refitted to its own former predictions, so the truth has no part in it.
    """
    gram, sizes = unit_gram(gram)
    targets = (matrix * sizes) @ gram
    orders = [
        dropping_order(Regression(gram, target, np.flatnonzero(row)))
        for row, target in zip(matrix, targets, strict=True)
    ]
    # An entry cannot go before those ahead of it in its row, so it costs at least what they do.
    costs = np.concatenate([np.maximum.accumulate(costs) for _, costs in orders])
    rows = np.repeat(np.arange(len(matrix)), np.count_nonzero(matrix, axis=1))[
        np.argsort(costs, kind="stable")
    ]

    @cache
    def refit(row: int, n_dropped: int) -> Array:
        return _refit(gram, targets[row], orders[row][0][n_dropped:]) / sizes

    def after_dropping(n_dropped: int) -> Array:
        counts = np.bincount(rows[:n_dropped], minlength=len(matrix))
        return canonical.without_small(np.array([refit(*pair) for pair in enumerate(counts.tolist())]))

    return after_dropping
