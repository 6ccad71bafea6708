"""Reads a canonical matrix off a model's predictions for the probes, which are steps that really occur.

The matrix depends on nothing but those predictions, so it is the same however a model is written.
"""

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.numeric import sums_to_one
from sparse_harness.tracks.recovery.features import Alignment

# A column is a mixture of others if they leave less than this part of its size unexplained.
_REPEATED = 1e-5


class LinearReader:
    """Regresses predictions of placed features on `[features | inputs | 1]`.

    Args:
        true_parents: `(n_features, n_columns)`, the columns that the truth has in each feature's row.

    Attributes:
        regressors: `(N, n_columns)`, those columns on the probes.
        is_ambiguous: whether other matrices than a model's own, in canonical form, predict the same.
    """

    def __init__(self, alignment: Alignment, inputs: Array, true_parents: BoolArray) -> None:
        n_features = alignment.features.shape[1]
        self.regressors = np.hstack([alignment.features, inputs, np.ones((len(inputs), 1))])
        self._true_parents = true_parents
        matched = alignment.matched_features[np.argsort(alignment.matched_latents)]
        spare = np.setdiff1d(np.arange(n_features), matched)
        bias = np.flatnonzero([not sums_to_one(inputs)]) + n_features + inputs.shape[1]
        order = np.concatenate([matched, n_features + np.flatnonzero(inputs.any(axis=0)), bias, spare])
        self._columns = order[_is_new(self.regressors[:, order])]
        self.is_ambiguous = len(self._columns) < len(order)

    def __call__(self, predicted: Array) -> Array:
        """Return the unpruned canonical matrix that comes closest to `(N, n_features)` predictions.

        Where several do, a row takes the true parents if they are enough. Otherwise it leaves out each
        column that is a mixture of earlier ones, with spare features last.
        """
        matrix = self._fit(predicted, self._columns)
        for row in np.flatnonzero(self._true_parents.any(axis=1)) if self.is_ambiguous else ():
            (weights,) = self._fit(predicted[:, [row]], np.flatnonzero(self._true_parents[row]))
            if abs(self.regressors @ (weights - matrix[row])).max() < _REPEATED:
                matrix[row] = weights
        return matrix

    def _fit(self, predicted: Array, columns: IntArray) -> Array:
        matrix = np.zeros((predicted.shape[1], self.regressors.shape[1]))
        # Unlike `lstsq`, this takes predictions that have overflowed.
        matrix[:, columns] = (np.linalg.pinv(self.regressors[:, columns]) @ predicted).T
        return matrix


def _is_new(columns: Array) -> BoolArray:
    """Mark the columns that are no mixture of those before them.

    >>> _is_new(np.array([[1.0, 2.0, 0.0], [1.0, 2.0, 1.0]]))
    array([ True, False,  True])
    """
    unexplained = columns.T @ columns
    least = _REPEATED**2 * unexplained.diagonal()
    is_new = np.zeros(len(least), dtype=bool)
    for index, row in enumerate(unexplained):
        is_new[index] = row[index] > least[index]
        if is_new[index]:
            unexplained[index + 1 :] -= np.outer(row[index + 1 :], row / row[index])
    return is_new
