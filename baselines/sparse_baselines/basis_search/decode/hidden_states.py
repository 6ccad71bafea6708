"""Finds the states that no one frame shows: by subspace identification, and then by the prediction error.

The model is `x' = A x + B u + K (y - C x)`, whose `C x` predicts the next sensors `y`. Its error is measured
on windows, where it depends on their second moments alone, so no step of the refinement reads the data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from sparse_baselines._shared.arrays import Array, regress
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features
from sparse_harness import Transitions, subspace_states

# Longer windows are cut to about this many numbers.
MAX_COLUMNS = 1000
MIN_WINDOWS_PER_COLUMN = 5
MAX_STATES = 64
MAX_PARAMETERS = 3000
MAX_ITERATIONS = 40
# The refinement ends when a step gains less than this, in units of twice the log-likelihood.
MIN_GAIN = 0.5
# The weight of `C L = I` beside `A L = K`. It matters only in directions that the next step forgets.
SENSOR_TRUST = 0.1


class Predictor(NamedTuple):
    """The four matrices of the model, for `n` states, `n_inputs` inputs and `n_sensors` sensors."""

    A: Array
    B: Array
    C: Array
    K: Array

    def filter_weights(self, window: int) -> Array:
        """Return the `(n, n_columns)` map from a flat window to the state at its newest frame."""
        n_sensors = len(self.C)
        stacked = np.vstack([self.A, SENSOR_TRUST * self.C])
        gain = np.linalg.lstsq(stacked, np.vstack([self.K, SENSOR_TRUST * np.eye(n_sensors)]))[0]
        keep = np.eye(len(self.A)) - gain @ self.C
        powers = _powers(keep @ self.A, window)[::-1]
        return np.hstack([*(powers @ gain), *(powers[1:] @ keep @ self.B)])


class HiddenStates(NamedTuple):
    """White states, and how they are read.

    Attributes:
        decode: takes `(N, window, n_sensors)` sensors and `(N, window - 1, n_inputs)` inputs.
        steps: those that have a whole window before them, in these states.
    """

    decode: Callable[[Array, Array], Array]
    window: int
    steps: Steps

    def improve_on(self, single: Steps, *, is_same_input: bool) -> bool:
        """Whether these beat the white features of single frames: in number, or by half the residuals.

        Args:
            is_same_input: whether `single` is in the sensors that these states are read from.
        """
        are_more = is_same_input and self.steps.before.shape[1] > single.before.shape[1]
        return are_more or bool(2 * self.steps.fit().residuals.var() + 1e-9 < single.fit().residuals.var())


def hidden_states(data: Transitions, most_frames: int, n_states: int | None) -> HiddenStates | None:
    """Return the states of a linear system, or None if there are too few windows to find them in.

    Args:
        data: its observations are white sensors.
        n_states: by default, as many as predict the future better than chance does.
    """
    if (window := _usable_window(data, most_frames)) == 1:
        return None
    weights = _first_states(data, window, n_states)
    predictor = _first_predictor(data, window, weights)
    # Far more sensors than states are curved functions of them, whose errors the refinement would chase.
    if data.observations.shape[1] <= 2 * len(weights):
        predictor = PredictionError.of(data, window).refined(predictor)
    weights = predictor.filter_weights(window)
    weights = whiten_features(_state_steps(data, window, weights)) @ weights
    return HiddenStates(lambda *parts: _flat(*parts) @ weights.T, window, _state_steps(data, window, weights))


def _flat(frames: Array, inputs: Array) -> Array:
    """Return each of some windows as one row: its frames, and then its inputs."""
    return np.hstack([part.reshape(len(part), part.shape[1] * part.shape[2]) for part in (frames, inputs)])


def _usable_window(data: Transitions, most: int) -> int:
    """Return the longest window, up to `most`, that `data` has enough of, with as many frames to predict."""
    n_columns = data.observations.shape[1] + data.inputs.shape[1]
    lengths = np.diff(np.flatnonzero(np.append(~data.continues(), True)))
    for window in range(min(most, MAX_COLUMNS // n_columns), 1, -1):
        n_frames = window + _n_future(window)
        if np.maximum(lengths + 2 - n_frames, 0).sum() >= MIN_WINDOWS_PER_COLUMN * n_frames * n_columns:
            return window
    return 1


def _first_states(data: Transitions, window: int, n_states: int | None) -> Array:
    """Return the `(n, n_columns)` map from a flat window to its states.

    Args:
        n_states: by default, as many as predict the future better than chance does.
    """
    weights, correlations = subspace_states(data, window, _n_future(window))
    n_windows = len(data.windows(window + _n_future(window))[0])
    # The largest correlation of unrelated columns is near the sum of these roots.
    chance = (np.sqrt(weights.shape[1]) + np.sqrt(len(correlations)) + 3) / np.sqrt(n_windows)
    return weights[: n_states or min(max(int((correlations > 1.1 * chance).sum()), 1), MAX_STATES)]


def _state_steps(data: Transitions, window: int, weights: Array) -> Steps:
    """Return the steps that have a whole window before them, in the states that `weights` read."""
    frames, inputs = data.windows(window + 1)
    before = _flat(frames[:, :-1], inputs[:, :-1]) @ weights.T
    return Steps(before, inputs[:, -1], _flat(frames[:, 1:], inputs[:, 1:]) @ weights.T)


@dataclass(frozen=True)
class PredictionError:
    """Twice the log-likelihood that a `Predictor` loses against the best linear prediction.

    Attributes:
        best: `(n_sensors, n_columns)`, its weights on each step's sensors and inputs, the newest first.
        root: `(n_columns, n_columns)`, a factor of the sum of those columns' products.
        whitening: `(n_sensors, n_sensors)`, of the best prediction's errors.
    """

    best: Array
    root: Array
    whitening: Array

    @classmethod
    def of(cls, data: Transitions, window: int) -> "PredictionError":
        """Summarise the windows of `data`."""
        frames, inputs = data.windows(window + 1)
        steps = np.concatenate([frames[:, :-1], inputs], axis=2)[:, ::-1].reshape(len(frames), -1)
        columns = np.hstack([steps, frames[:, -1]])
        columns -= columns.mean(axis=0)
        gram = columns.T @ columns
        factor = np.linalg.cholesky(gram + 1e-9 * np.diag(gram.diagonal() + 1))
        n = steps.shape[1]
        best = solve_triangular(factor[:n, :n], factor[n:, :n].T, lower=True, trans="T").T
        return cls(best, factor[:n, :n], np.linalg.inv(factor[n:, n:]) * np.sqrt(len(frames)))

    def __call__(self, model: Predictor) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.nan_to_num((self._residuals(model) ** 2).sum(), nan=np.inf))

    def refined(self, model: Predictor) -> Predictor:
        """Return the model after damped Gauss-Newton steps, unless it is too large or not stable."""
        sizes = np.cumsum([matrix.size for matrix in model])
        loss, damping = self(model), 1e-4
        for _ in range(MAX_ITERATIONS if sizes[-1] <= MAX_PARAMETERS and np.isfinite(loss) else 0):
            jacobian = self._jacobian(model)
            normal, slope = jacobian @ jacobian.T, jacobian @ self._residuals(model).ravel()
            ridge = np.diag(normal.diagonal() + 1e-6 * normal.diagonal().mean())
            for _ in range(8):
                step = -cho_solve(cho_factor(normal + damping * ridge), slope)
                parts = np.split(step, sizes[:-1])
                moved = Predictor(*(m + part.reshape(m.shape) for m, part in zip(model, parts, strict=True)))
                if (gain := loss - self(moved)) > 0:
                    model, loss, damping = moved, loss - gain, max(damping / 10, 1e-10)
                    break
                damping *= 10
            if gain < MIN_GAIN:
                break
        return model

    def _terms(self, model: Predictor) -> tuple[Array, Array]:
        """Return `C F^j` and `F^j [K | B]` for each lag `j`, where `F = A - K C`."""
        gains = np.hstack([model.K, model.B])
        powers = _powers(model.A - model.K @ model.C, len(self.root) // gains.shape[1])
        return model.C @ powers, powers @ gains

    def _residuals(self, model: Predictor) -> Array:
        return self.whitening @ (np.hstack(list(model.C @ self._terms(model)[1])) - self.best) @ self.root

    def _jacobian(self, model: Predictor) -> Array:
        """Return the `(n_parameters, n_sensors * n_columns)` derivatives of the residuals."""
        left, right = self._terms(model)
        left = self.whitening @ left
        n_lags, _, n_columns = right.shape
        n_sensors = len(model.C)
        root = self.root.reshape(n_lags, n_columns, -1)
        # `tails[a]` is what the columns older than lag `a` have put into the state by then.
        tails = np.array(
            [np.tensordot(right[: n_lags - a], root[a:], ([0, 2], [0, 1])) for a in range(n_lags)]
        )
        by_f = np.einsum("asi,akc->iksc", left[:-1], tails[1:], optimize=True)
        by_gains = np.einsum("asi,akc->iksc", left, root, optimize=True)
        by_k = by_gains[:, :n_sensors] - np.einsum("iksc,jk->ijsc", by_f, model.C, optimize=True)
        by_c = np.einsum("sj,kc->jksc", self.whitening, tails[0])
        by_c -= np.einsum("iksc,ij->jksc", by_f, model.K, optimize=True)
        parts = by_f, by_gains[:, n_sensors:], by_c, by_k
        return np.concatenate([part.reshape(-1, n_sensors * len(self.root)) for part in parts])


def _first_predictor(data: Transitions, window: int, weights: Array) -> Predictor:
    """Return the model that least squares gives for the states that `weights` read."""
    steps = _state_steps(data, window, weights)
    parts = steps.before, steps.inputs, steps.after, data.windows(window + 1)[0][:, -2]
    before, inputs, after, sensors = (part - part.mean(axis=0) for part in parts)
    readout, surprises = regress(before, sensors)
    moves = regress(np.hstack([before, inputs, surprises]), after)[0].T
    a, b, gain = np.hsplit(moves, np.cumsum([len(weights), inputs.shape[1]]))
    return Predictor(a, b, readout.T, gain)


def _n_future(window: int) -> int:
    return (window + 1) // 2


def _powers(matrix: Array, count: int) -> Array:
    powers = [np.eye(len(matrix))]
    for _ in range(count - 1):
        powers.append(powers[-1] @ matrix)
    return np.array(powers)
