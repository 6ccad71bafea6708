"""A model's features in the units of the user's columns, and their sparse equations."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.model import Dynamics, Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel
from sparse_harness.numeric import finite_array, sums_to_one
from sparse_harness.tracks.decoding import dense
from sparse_harness.tracks.recovery.fitting.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.fitting.influence import affine_weights, deviations, edge_strengths
from sparse_harness.tracks.recovery.fitting.regression import fit_dynamics

# The standard errors in half of a 95% interval.
N_ERRORS = 2
MIN_DECAY = 0.03
MAX_FEATURES = 200


class Basis:
    """The features that vary, each scaled so that the observation which weighs most in it has the weight 1.

    Args:
        observations: `(N, n_obs)`, on which the features are examined.

    Attributes:
        weights, offsets: `(n_features, n_obs)` and `(n_features,)`, the decoder or its best affine likeness.
        effects: the weights, each times the deviation of its observation.
        explained: the share of each feature's variance that they account for. It is 1 for a linear decoder.

    Raises:
        InvalidModel: if no feature varies, or there are over `MAX_FEATURES`.
    """

    def __init__(self, model: Model, observations: Array) -> None:
        if (n_features := model.decode(observations[:1]).shape[1]) > MAX_FEATURES:
            raise InvalidModel(f"It gives {n_features:,} features, and fit takes at most {MAX_FEATURES}.")
        self.model = model
        own = dense(model.decode(observations))
        if not (varies := deviations(own) > 0).any():
            raise InvalidModel("None of its features varies.")
        weights = affine_weights(observations, own) if callable(model.decoder) else model.decoder
        spread = deviations(observations)
        main = abs(weights * spread).argmax(axis=1)
        self._kept = np.flatnonzero(varies)[np.argsort(main[varies], kind="stable")]
        self._scale = weights[self._kept, main[self._kept]]
        self._scale[self._scale == 0] = 1
        self._resting = own[0]
        features = self.from_own(own)
        self.weights: Array = weights[self._kept] / self._scale[:, None]
        self.effects: Array = self.weights * spread
        residuals = features - observations @ self.weights.T
        self.offsets: Array = residuals.mean(axis=0)
        self.explained: Array = 1 - residuals.var(axis=0) / features.var(axis=0)

    def decode(self, observations: Array) -> Array:
        """Turn `(N, n_obs)` observations into `(N, n_features)` features."""
        return self.from_own(dense(self.model.decode(observations)))

    def from_own(self, own: Array) -> Array:
        """Turn rows of the model's own features into these."""
        return own[:, self._kept] / self._scale

    def predict(self, features: Array, inputs: Array) -> Array:
        """Return the next features by the model's own matrices or transition."""
        own = np.tile(self._resting, (len(features), 1))
        own[:, self._kept] = features * self._scale
        return self.from_own(self.model.predict(own, inputs))


@dataclass(frozen=True)
class Equations:
    """How each feature's next value follows from the features and the inputs.

    Attributes:
        model: has the basis as its decoder, and matrices or a transition.
        effects: `(n_features, n_features + n_inputs)`, the size of each term against its feature's deviation.
            It is 0 for a term that is left out.
        is_own: whether the learner gave them.
        margins: `(n_features, n_features + n_inputs + 1)`, half the 95% interval of each weight and then of
            the constant. None if the learner gave them.
    """

    model: Model
    effects: Array
    is_own: bool
    margins: Array | None = None

    @property
    def n_terms(self) -> int:
        """The number of terms, without the constants."""
        return int(np.count_nonzero(self.effects))


def find_equations(basis: Basis, data: Transitions) -> Equations:
    """Return the equations of a basis on `data`, without the terms that are too small to matter.

    In a log with short steps a feature hardly changes, and every term but its own is small beside it. So
    terms are measured against a feature's change in one step, where that varies less than the feature does.
    """
    now = basis.decode(data.observations)
    later = basis.decode(data.next_observations)
    arguments = np.hstack([now, data.inputs])
    spread = deviations(arguments)
    unit = spread[: now.shape[1]]
    floors = PRUNED_BELOW * np.clip((later - now).std(axis=0) / unit, 1e-6, 1)[:, None]
    if basis.model.transition is not None:
        return _of_transition(basis, arguments, unit, floors)
    is_own = basis.model.claimed_dynamics is not None
    if is_own:
        later = basis.predict(now, data.inputs)
        weights = _own_weights(basis, arguments, spread)
    else:
        weights = _fitted_weights(now, data.inputs, later)
    weights = np.where(abs(weights) * spread / unit[:, None] >= floors, weights, 0.0)
    margins = None
    if is_own:
        bias = later.mean(axis=0) - weights @ arguments.mean(axis=0)
        bias[abs(bias) < 1e-9 * unit] = 0
    else:
        kept = weights != 0
        # A feature's own weight is its decay, which matters in free run even where one step hardly shows it.
        for index, target in enumerate(later.T):
            kept[index, index] = True
            kept[index, index] = (
                abs(_refit(arguments, target, kept[index])[0][index]) > MIN_DECAY or weights[index, index]
            )
        rows = [_refit(arguments, target, row) for target, row in zip(later.T, kept, strict=True)]
        whole, margins = np.transpose(rows, (1, 0, 2))
        weights, bias = whole[:, :-1], whole[:, -1]
    dynamics = Dynamics(weights[:, : len(unit)], weights[:, len(unit) :], bias)
    return Equations(
        Model(basis.decode, **dynamics._asdict()), weights * spread / unit[:, None], is_own, margins
    )


def _refit(arguments: Array, target: Array, kept: BoolArray) -> tuple[Array, Array]:
    """Return the least-squares weights of the kept arguments and a constant, and their margins.

    The margins are White's, which allow for noise of varying spread. A constant within its own is left out.
    """
    means, spreads = arguments[:, kept].mean(axis=0), arguments[:, kept].std(axis=0)
    standard = np.column_stack([(arguments[:, kept] - means) / spreads, np.ones(len(target))])
    to_units = np.vstack(
        [np.eye(len(means), len(means) + 1) / spreads[:, None], np.append(-means / spreads, 1)]
    )
    solver = np.linalg.pinv(standard, rtol=1e-9)
    fitted = solver @ (target - target.mean())
    residuals = target - target.mean() - standard @ fitted
    weights, margins = np.zeros((2, len(kept) + 1))
    columns = np.append(kept, True)
    solver = to_units @ solver
    weights[columns] = to_units @ fitted
    weights[-1] += target.mean()
    margins[columns] = N_ERRORS * np.sqrt(
        solver**2 @ residuals**2 * len(target) / (len(target) - len(fitted))
    )
    if abs(weights[-1]) < max(1.5 * margins[-1], 1e-9 * target.std()):
        weights[columns] -= weights[-1] * (solver @ solver[-1]) / (solver[-1] @ solver[-1])
        weights[-1] = 0
    return weights, margins


def _of_transition(basis: Basis, arguments: Array, unit: Array, floors: Array) -> Equations:
    def step(rows: Array) -> Array:
        return finite_array("The transition's output", basis.predict(*np.hsplit(rows, [len(unit)])), 2) / unit

    rng = np.random.default_rng(0)
    strengths = edge_strengths(step, rng.permutation(arguments), rng)
    return Equations(Model(basis.decode, transition=basis.predict), strengths * (strengths >= floors), True)


def _own_weights(basis: Basis, arguments: Array, spread: Array) -> Array:
    """Read the learner's matrices in the basis, by moving each argument in turn from its mean."""
    moves = np.where(spread > 0, spread, 1.0)
    rows = arguments.mean(axis=0) + np.vstack([np.zeros(len(moves)), np.diag(moves)])
    predicted = basis.predict(*np.hsplit(rows, [len(basis.weights)]))
    return (predicted[1:] - predicted[0]).T / moves


def _fitted_weights(now: Array, inputs: Array, later: Array) -> Array:
    """Fit each feature's change where that varies less than the feature, and otherwise its next value."""
    unit = now.std(axis=0)
    is_slow = (later - now).std(axis=0) < unit
    targets = later - now * is_slow
    target_scale = np.maximum(targets.std(axis=0), 1e-6 * unit)
    input_scale = np.ones(inputs.shape[1])
    if inputs.size and sums_to_one(inputs) and np.isin(inputs, (0, 1)).all():
        # One-hot inputs hold the constant. About the most common of their effects, the fewest remain.
        effects = affine_weights(np.hstack([now, inputs]), targets)[:, len(unit) :]
        targets = targets - targets.mean(axis=0) + effects @ inputs.mean(axis=0)
        targets -= np.quantile(effects, 0.5, axis=1, method="lower")
    else:
        input_scale = np.where(deviations(inputs) > 0, inputs.std(axis=0), np.inf)
        inputs = (inputs - inputs.mean(axis=0)) / input_scale
        targets = targets - targets.mean(axis=0)
    fitted = fit_dynamics((now - now.mean(axis=0)) / unit, inputs, targets / target_scale)
    weights = np.hstack([fitted.state_matrix / unit, fitted.action_matrix / input_scale])
    return weights * target_scale[:, None] + np.eye(*weights.shape) * is_slow[:, None]
