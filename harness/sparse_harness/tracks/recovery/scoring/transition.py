"""Assesses dynamics that are a function, in a way that no monotone map of a feature can change."""

from copy import deepcopy

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel
from sparse_harness.numeric import finite_array
from sparse_harness.tracks.recovery.fitting import canonical
from sparse_harness.tracks.recovery.fitting.influence import (
    MAX_CURVES,
    Step,
    edge_curves,
    edge_strengths,
    pruned_step,
)
from sparse_harness.tracks.recovery.scoring.features import (
    MAX_LOSS,
    Alignment,
    best_matching,
    in_order_of,
    ranks,
    spread,
    standard_ranks,
    without_rounding,
)
from sparse_harness.tracks.recovery.scoring.linear import (
    N_ROLLOUT_STEPS,
    N_ROLLOUTS,
    Assessment,
    LinearAssessor,
)
from sparse_harness.tracks.recovery.scoring.probes import Probes

_N_SINGLES = 8
# A transition that strays less than this from a linear map, in deviations of a feature, is that map.
_ROUNDING = 1e-3


def assess_in_linear_world(
    model: Model, probes: Probes, alignment: Alignment, features: Array, later_features: Array
) -> Assessment:
    """Assess a transition as the matrices that predict what it does. It is asked about the probes alone.

    They are matrices of its own features, or of the calibrated ones if it is closer to linear in those.

    Args:
        alignment: of `features`.
        features, later_features: the probes' `observations` and `later_observations`, decoded.

    Raises:
        InvalidModel: if a prediction is misshapen or not finite, or depends on chance or its batch.
    """

    def step(arguments: Array) -> Array:
        predicted = _finite_prediction(model, *np.split(arguments, [features.shape[1]], axis=1))
        return alignment.place(predicted.copy())

    _check_rowwise(step, np.hstack([features, probes.inputs]))
    predicted = _finite_prediction(model, features, probes.inputs)
    placed = alignment.place(predicted.copy())
    found, misfit = LinearAssessor(alignment, probes).read(placed)
    if misfit < _ROUNDING:
        return found
    varies = alignment.varies
    calibration = Calibration(
        np.vstack([features, later_features])[:, varies],
        np.vstack([probes.latents, probes.next_latents[-len(later_features) :]]),
    )
    calibrated = Alignment(calibration(features[:, varies]), probes.latents)
    straightened = calibrated.place(calibration(predicted[:, varies]))
    other, other_misfit = LinearAssessor(calibrated, probes).read(straightened)
    if other_misfit < misfit:
        found = other
        placed = straightened
    # What the matrices leave out is not counted, so it may hurt and cannot help.
    rows = found.alignment.held_out
    own_losses = found.alignment.losses(placed[rows], probes.next_latents[rows])
    return found._replace(fit_losses=np.maximum(found.fit_losses, own_losses))


class TransitionAssessor:
    """Questions a model's `predict` on the probes of a world whose graph is not linear.

    Args:
        features, later_features: the probes' `observations` and `later_observations`, decoded.
    """

    def __init__(self, model: Model, probes: Probes, features: Array, later_features: Array) -> None:
        assert probes.graph is not None
        self._model = model
        self._probes = probes
        self._graph = probes.graph
        self._features = features
        self._varies = spread(features)[0]
        # Next states can lie where no present one does, so both set the scale.
        self._seen_latents = np.vstack([probes.latents, probes.next_latents[-len(later_features) :]])
        self._seen_features = np.vstack([features, later_features])
        self._calibration = Calibration(self._seen_features[:, self._varies], self._seen_latents)
        self._alignment = Alignment(self._calibration(features[:, self._varies]), probes.latents)

    def assess(self, rng: np.random.Generator) -> Assessment:
        """Read the graph on one half of the probes, and measure the losses of just that graph on the other.

        Raises:
            InvalidModel: if a prediction is misshapen or not finite, or depends on chance or its batch.
        """
        probes = self._probes
        held_out = self._alignment.held_out
        reading = slice(held_out.stop, None)
        arguments = np.hstack([self._features[:, self._varies], probes.inputs])
        true_arguments = np.hstack([probes.latents, probes.inputs])
        _check_rowwise(self._step, arguments[reading])
        # Both are read with the same replacements, so a weak edge is as weak in the truth as in its copy.
        true_strengths = edge_strengths(self._true_step, true_arguments[reading], deepcopy(rng))
        unpruned = edge_strengths(self._step, arguments[reading], rng)
        pruned = canonical.without_small(unpruned)
        predicted = pruned_step(self._step, arguments[held_out], pruned != 0, rng)
        # The world says which edges there are, however weak the probes find one.
        truth = np.maximum(true_strengths, 1e-9) * self._graph.edges
        return Assessment(
            self._alignment,
            self._alignment.losses(predicted, probes.next_latents[held_out]),
            self._rollout_losses(),
            _with_no_bias(pruned),
            _with_no_bias(unpruned),
            _with_no_bias(truth),
            self._curves(arguments, true_arguments) if truth.size <= MAX_CURVES else {},
        )

    def _step(self, arguments: Array) -> Array:
        features = np.repeat(self._features[:1], len(arguments), axis=0)
        features[:, self._varies], inputs = np.split(arguments, [self._varies.sum()], axis=1)
        return self._place(_finite_prediction(self._model, features, inputs))

    def _true_step(self, arguments: Array) -> Array:
        latents, inputs = np.split(arguments, [self._probes.latents.shape[1]], axis=1)
        return self._graph.transition(latents, inputs) / self._alignment.latent_scale

    def _place(self, features: Array) -> Array:
        return self._alignment.place(self._calibration(features[:, self._varies]))

    def _rollout_losses(self) -> Array:
        """The model and the truth start at a probe, and take its inputs and those of the next probes."""
        features = self._features[self._alignment.held_out][:N_ROLLOUTS]
        latents = self._probes.latents[: len(features)]
        for step in range(N_ROLLOUT_STEPS):
            inputs = self._probes.inputs[step : step + len(latents)]
            features = self._model.predict(features, inputs)
            latents = self._graph.transition(latents, inputs)
            if not np.isfinite(features).all():
                return np.full(latents.shape[1], MAX_LOSS)
        # Long rollouts can leave the range in which features are calibrated, so both are held within it.
        features = features.clip(self._seen_features.min(axis=0), self._seen_features.max(axis=0))
        latents = latents.clip(self._seen_latents.min(axis=0), self._seen_latents.max(axis=0))
        return self._alignment.losses(self._place(features), latents)

    def _curves(self, arguments: Array, true_arguments: Array) -> dict[str, Array]:
        """Return the curves of both, with each matched feature in its latent's place and direction."""
        true = edge_curves(self._true_step, true_arguments)
        own = edge_curves(self._step, arguments)
        falling = np.flatnonzero(self._calibration.falls)
        own[:, falling] = own[:, falling, :, ::-1]
        features = self._alignment.matched_features
        latents = self._alignment.matched_latents
        inputs = np.arange(-self._probes.inputs.shape[1], 0)
        learned = np.zeros_like(true)
        learned[np.ix_(latents, [*latents, *inputs])] = own[np.ix_(features, [*features, *inputs])]
        return {"true_curves": true.astype(np.float32), "learned_curves": learned.astype(np.float32)}


def _finite_prediction(model: Model, features: Array, inputs: Array) -> Array:
    """Return what the model predicts, or raise `InvalidModel` if that is not finite."""
    return finite_array("The transition's output", model.predict(features, inputs), 2, InvalidModel)


def _check_rowwise(step: Step, arguments: Array) -> None:
    """Raise `InvalidModel` unless the first rows get the same answers alone as among all."""
    singles = np.vstack([step(row[None]) for row in arguments[:_N_SINGLES]])
    if (abs(singles - step(arguments)[:_N_SINGLES]) >= canonical.PRUNED_BELOW).any():
        raise InvalidModel(
            "The transition gives two answers for one row. If it samples, return the mean instead. It "
            "must act row by row, and keep no state."
        )


def _with_no_bias(strengths: Array) -> Array:
    """Add the column of zeros where a linear model has its bias."""
    return np.pad(strengths, ((0, 0), (0, 1)))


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
        matches = dict(zip(*best_matching(abs(correlations)), strict=True))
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
