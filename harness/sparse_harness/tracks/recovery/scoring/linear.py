"""What the judge learns of a model's dynamics, whether they are matrices or a transition."""

from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.contract.model import Dynamics
from sparse_harness.errors import InvalidModel
from sparse_harness.numeric import sums_to_one
from sparse_harness.tracks.recovery.fitting import canonical
from sparse_harness.tracks.recovery.fitting.pruning import assisted_fit
from sparse_harness.tracks.recovery.fitting.regression import Moments
from sparse_harness.tracks.recovery.scoring.features import Alignment
from sparse_harness.tracks.recovery.scoring.probes import Probes

N_ROLLOUTS = 1000
N_ROLLOUT_STEPS = 10


class Assessment(NamedTuple):
    """A model's dynamics, set against the truth.

    Attributes:
        alignment: of the features in which the losses are measured.
        fit_losses, rollout_losses: `(n_latents,)`, after one step and after `N_ROLLOUT_STEPS`.
        pruned, unpruned: the model's `[state | inputs | bias]` weights, a row for each feature.
        truth: the same for the latents.
        arrays: whatever else its picture needs.
    """

    alignment: Alignment
    fit_losses: Array
    rollout_losses: Array
    pruned: Array
    unpruned: Array
    truth: Array
    arrays: dict[str, Array]


class LinearAssessor:
    """Tests matrices over the aligned features on the held-out probes, whose graph must have `matrices`."""

    def __init__(self, alignment: Alignment, probes: Probes) -> None:
        assert probes.graph is not None and probes.graph.matrices is not None
        self._alignment = alignment
        self._probes = probes
        self._true_step = probes.graph.transition
        self._truth = canonical.true_matrix(*probes.graph.matrices, alignment.latent_scale)
        self._matched_truth = canonical.for_features(self._truth, alignment)
        self._reader = LinearReader(alignment, probes.inputs, self._matched_truth != 0)
        self._regressors = self._reader.regressors

    def own(self, dynamics: Dynamics, features: Array) -> Assessment:
        """Assess a learner's matrices as they are, given the probes' `features` as it decoded them.

        Raises:
            InvalidModel: if their shape does not fit the features and the inputs.
        """
        inputs = self._probes.inputs
        placed = canonical.place_dynamics(dynamics, features, inputs.shape[1], self._alignment)
        unpruned = canonical.joined(placed, inputs)
        if self._reader.is_ambiguous:
            unpruned = self._reader(self._regressors @ unpruned.T)
        return self._assess_claim(unpruned)

    def read(self, predicted: Array) -> tuple[Assessment, float]:
        """Assess the matrices that come closest to predictions of the probes' placed features.

        Returns:
            That, and the root mean square by which they miss the predictions of the worst feature.
        """
        unpruned = self._reader(predicted)
        misfits = ((self._regressors @ unpruned.T - predicted) ** 2).mean(axis=0)
        return self._assess_claim(unpruned), float(np.sqrt(misfits.max(initial=0)))

    def fitted(self, decoded: list[Array], inputs: Array, tolerance: float, unique_truth: bool) -> Assessment:
        """Assess the best matrices that the harness can fit to a history.

        Args:
            decoded: the features before and after each step, and then any of the noisy probes. They are
                overwritten.
            inputs: of those steps.
            unique_truth: whether the model needs every true edge.

        Raises:
            InvalidModel: if the features are too large to fit.
        """
        placed = [self._alignment.place(part) for part in decoded]
        before, after, *noisy = placed
        if not before.size:
            nothing = np.zeros((before.shape[1], self._regressors.shape[1]))
            return self._assess(nothing, nothing)
        if not max(max(part.max(), -part.min()) for part in placed) < 1e100:
            raise InvalidModel("The features are over 1e100 times as large on the history as on the probes.")
        fits = [Moments.of(before, inputs, after)]
        if noisy:
            covariance = np.atleast_2d(np.cov((noisy[0] - self._alignment.features).T))
            fits.insert(0, fits[0].without_noise(covariance))

        def is_valid(matrix: Array) -> bool:
            return bool(self._losses(matrix).max() <= tolerance)

        if self._alignment.rec_losses.max() > tolerance:  # No pruning could make it valid.
            matrix = canonical.prune(fits[-1].sparse_fit(), self._probes.inputs)
        else:
            reference_nnz = int(np.count_nonzero(self._truth))
            truth = self._matched_truth if unique_truth else None
            matrix = assisted_fit(fits, self._regressors, reference_nnz, is_valid, truth)
        return self._assess(matrix, canonical.joined(fits[0].full_fit(), self._probes.inputs))

    def _assess_claim(self, unpruned: Array) -> Assessment:
        """No probe can test the claim about an input that none uses, so it is taken to be the true effect."""
        unused = np.flatnonzero(~self._probes.inputs.any(axis=0))
        true_effects = self._truth[:, len(self._truth) + unused]
        unpruned[:, len(unpruned) + unused] = self._alignment.mixing @ true_effects
        return self._assess(canonical.without_small(unpruned), unpruned)

    def _assess(self, matrix: Array, unpruned: Array) -> Assessment:
        losses = self._losses(matrix), self._rollout_losses(matrix)
        return Assessment(self._alignment, *losses, matrix, unpruned, self._truth, {})

    def _losses(self, matrix: Array) -> Array:
        rows = self._alignment.held_out
        return self._alignment.losses(self._regressors[rows] @ matrix.T, self._probes.next_latents[rows])

    def _rollout_losses(self, matrix: Array) -> Array:
        """The model and the truth start at a probe, and take its inputs and those of the next probes."""
        features = self._alignment.features[self._alignment.held_out][:N_ROLLOUTS]
        latents = self._probes.latents[: len(features)]
        dynamics = canonical.split(matrix)
        for step in range(N_ROLLOUT_STEPS):
            inputs = self._probes.inputs[step : step + len(latents)]
            features = dynamics.predict(features, inputs)
            latents = self._true_step(latents, inputs)
        return self._alignment.losses(features, latents)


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
