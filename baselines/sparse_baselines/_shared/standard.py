"""Brings steps to units and origins that the data itself sets, so that a learner is indifferent to theirs."""

import copy
from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array, project, regress
from sparse_baselines._shared.whitening import Reduction, is_wide, reduce
from sparse_harness import Dynamics, Transitions

# A column whose range is this small a part of its size holds only rounding.
_CONSTANT = 1e-13
# An input repeats the ones before it if they leave less than this part of its deviation unexplained.
_REPEATED = 1e-5
# A sensor's noise is taken as at least this part of its variance.
_MIN_NOISE = 1e-4
_MAX_SAMPLED_STEPS = 20_000
# No state is this many deviations from where the system rests, so such a zero is only the sensor's.
_MAX_OFFSET = 30.0


@dataclass(frozen=True, kw_only=True)
class Standard:
    """The ways between a problem's own coordinates and the standard ones.

    In those, the observations are `(o * scales) @ axes.T - origin`, and the inputs are
    `(u - input_origin) @ input_matrix.T`.

    Attributes:
        scales: `(n_obs,)`; zero for a sensor that never changes.
        axes: `(n_kept, n_obs)` principal axes, or the sensors that vary. None is the identity.
    """

    scales: Array
    axes: Array | None
    origin: Array
    input_matrix: Array
    input_origin: Array

    def __call__(self, observations: Array) -> Array:
        """Take `(n_rows, n_obs)` observations to standard coordinates."""
        if self.axes is None:
            return observations * self.scales - self.origin
        return project(observations, self.axes * self.scales) - self.origin

    def inputs(self, inputs: Array) -> Array:
        """Take `(..., n_inputs)` inputs to standard coordinates."""
        return (inputs - self.input_origin) @ self.input_matrix.T

    def decoder(self, rows: Array) -> Array:
        """Turn a linear decoder of standard coordinates into one of the observations, with an offset."""
        return (rows if self.axes is None else rows @ self.axes) * self.scales

    def dynamics(self, dynamics: Dynamics, rows: Array | None = None) -> Dynamics:
        """Rewrite dynamics of the standard inputs for the problem's own inputs.

        Args:
            rows: if the features are to be those of `decoder(rows)`, whose offset then joins the bias.
        """
        state_matrix, action_matrix, bias = dynamics
        action_matrix = action_matrix @ self.input_matrix
        offset = np.zeros(len(bias)) if rows is None else rows @ self.origin
        bias = bias + offset - state_matrix @ offset - action_matrix @ self.input_origin
        return Dynamics(state_matrix, action_matrix, bias)


def standardise(data: Transitions, n_components: int | None = None) -> tuple[Standard, Transitions]:
    """Return coordinates that do not depend on the unit or the origin of any column, and `data` in them.

    Each sensor is centred, and measured in units of its own noise. Pixels share a unit, and keep it. Each
    input is centred and given a range of 1, and those that are constant or repeat others are left out. So a
    least-squares model needs no bias for its weights to be right.

    Discrete actions are the exception, since their effects are sparse only about the system's resting point.
    Those that vary stay as they are, and the observations keep their origin unless it is far away.

    Args:
        n_components: the most principal components to keep of wide observations, as for `reduce`.
    """
    scaled = copy.copy(data)
    scales: Array = np.ones(data.observations.shape[1])
    if len(data.observation_shape) == 1:
        scales = sensor_scales(data)
        scaled.observations = data.observations * scales
        scaled.next_observations = data.next_observations * scales
    reduction = reduce(scaled, n_components)
    if reduction.axes is None and scales.any() and not scales.all():
        reduction = Reduction.onto(scaled, np.eye(len(scales))[scales > 0])
    steps = reduction.data
    origin = steps.observations.mean(axis=0)
    if _are_actions(data.inputs):
        input_matrix = np.eye(data.inputs.shape[1])[np.ptp(data.inputs, axis=0) > 0]
        input_origin = np.zeros(data.inputs.shape[1])
        spreads = np.maximum(steps.observations.std(axis=0), steps.next_observations.std(axis=0))
        origin *= (abs(origin) > _MAX_OFFSET * spreads).any() and len(data.observation_shape) == 1
    else:
        input_matrix = _input_matrix(data.inputs)
        input_origin = data.inputs.mean(axis=0)
    standard = Standard(
        scales=scales,
        axes=reduction.axes,
        origin=origin,
        input_matrix=input_matrix,
        input_origin=input_origin,
    )
    steps.observations = steps.observations - origin
    steps.next_observations = steps.next_observations - origin
    steps.inputs = standard.inputs(data.inputs)
    return standard, steps


def sensor_scales(data: Transitions) -> Array:
    """Return 1 over each sensor's noise: what the other sensors and the step before leave unexplained of it.

    Principal components then put the signal first, as they do for sensors that are equally noisy.
    """
    scales = _range_scales(data.observations, data.next_observations)
    if is_wide(data.observation_shape):
        return scales
    rows = slice(None, None, len(data) // _MAX_SAMPLED_STEPS + 1)
    columns = np.hstack([data.next_observations[rows], data.observations[rows], data.inputs[rows]])
    columns = (columns - columns.mean(axis=0)) * np.hstack([scales, scales, _range_scales(data.inputs)])
    covariance = columns.T @ columns / len(columns)
    variances = covariance.diagonal()
    ridge = np.where(variances > _CONSTANT, _MIN_NOISE * variances, 1.0)
    precision = np.linalg.inv(covariance + np.diag(ridge))
    return scales * np.sqrt(precision.diagonal()[: len(scales)])


def _range_scales(*tables: Array) -> Array:
    """Return 1 over the range of each column, in all the tables together, or 0 where it never changes."""
    highest = np.max([table.max(axis=0) for table in tables], axis=0).astype(np.float64)
    lowest = np.min([table.min(axis=0) for table in tables], axis=0)
    ranges = highest - lowest
    return 1 / np.where(ranges > _CONSTANT * np.maximum(highest, -lowest), ranges, np.inf)


def _are_actions(inputs: Array) -> bool:
    """Whether inputs count discrete choices: they are whole, and some mixture of those that vary is 1."""
    varying = inputs[:, np.ptp(inputs, axis=0) > 0]
    if not varying.size or varying.min(axis=0).any() or (varying != varying.round()).any():
        return False
    return bool(abs(regress(varying, np.ones((len(inputs), 1)))[1]).max() < _REPEATED)


def _input_matrix(inputs: Array) -> Array:
    """Return the `(n_kept, n_inputs)` map that gives a range of 1 to the inputs that say something new."""
    scales = _range_scales(inputs)
    centred = (inputs - inputs.mean(axis=0)) * scales
    unexplained = centred.T @ centred
    least = _REPEATED**2 * unexplained.diagonal()
    is_new = np.zeros(len(scales), dtype=bool)
    for index, column in enumerate(unexplained):
        is_new[index] = column[index] > least[index]
        if is_new[index]:
            unexplained -= np.outer(column, column / column[index])
    return np.diag(scales)[is_new]
