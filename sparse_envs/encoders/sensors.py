"""`n_sensors`: a mixing that sees only some directions of the state, and the screen for those directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sparse_envs.arrays import Array, frozen
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import EquationDynamics, WorldDynamics, scale
from sparse_envs.encoders.linear import Encoder

N_CANDIDATES = 64
# The sensors' later values in which a direction of the state may show.
N_FUTURE_STEPS = 20
# In deviations of a sensor. Under the default noise, 20,000 steps resolve about a fifth of this.
MIN_VISIBILITY = 0.05
N_LINEARISED_STATES = 64
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class SensorEncoder(Encoder):
    """`o = mixing(sensors s)`, which no function of one observation undoes.

    Attributes:
        E: the mixing's, times `sensors` if the mixing is linear.
        sensors: `(n_sensors, n_latents)`.
    """

    invertible = False

    sensors: Array
    mixing: Encoder

    @property
    def linear(self) -> bool:  # type: ignore[override]
        """Whether the whole map is `o = E s`."""
        return self.mixing.linear

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return self.mixing.shape

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of the observations."""
        return self.mixing.space()

    def encode(self, states: Array) -> NDArray[Any]:
        """Map `(..., n_latents)` states to new `(..., *shape)` observations."""
        return self.mixing.encode(states.dot(self.sensors.T))

    def decode(self, observations: NDArray[Any]) -> Array:
        """Raise a `ValueError`, since one observation does not give the state."""
        raise ValueError("This world has fewer sensors than latents, so no observation gives its state.")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sensed(WorldDynamics):
    """The sensors' values, as the latents for which a mixing is drawn."""

    hidden: WorldDynamics
    sensors: Array

    def sample_states(self, world_seed: int) -> Array:
        return self.hidden.sample_states(world_seed) @ self.sensors.T


def behind_sensors(
    draw: Callable[[int, WorldDynamics], Encoder], world_seed: int, dynamics: WorldDynamics, sensors: Array
) -> SensorEncoder:
    """Return the encoder that `draw` gives for the values of `sensors`, or raise its `ValueError`."""
    shared: dict[str, Any] = {"actions": dynamics.actions, "horizon": dynamics.horizon}
    try:
        mixing = draw(world_seed, _Sensed(n_latents=len(sensors), hidden=dynamics, sensors=sensors, **shared))
    except ValueError as error:
        raise ValueError(f"The mixing takes the {len(sensors)} sensors for its latents. {error}") from None
    return SensorEncoder(
        E=frozen(mixing.E @ sensors) if mixing.linear else mixing.E, sensors=sensors, mixing=mixing
    )


def draw_sensors(world_seed: int, dynamics: EquationDynamics, n_sensors: int) -> tuple[Array, float]:
    """Return the best of some random sensors, each of deviation 1, and their `visibility`."""
    states = dynamics.sample_states(world_seed)
    deviations = scale(states.std(axis=0))
    stream = world_stream(world_seed, "sensors")
    candidates = np.array([orthonormal(stream, len(deviations), n_sensors).T for _ in range(N_CANDIDATES)])
    candidates = candidates / deviations
    covariance = np.atleast_2d(np.cov(states.T))
    candidates /= scale(np.sqrt(np.vecdot(candidates @ covariance, candidates)))[..., None]
    if dynamics.graph is None:
        return frozen(candidates[0]), np.inf
    # Rounded, so that the last bits of a solver do not choose the world.
    visibilities = visibility(_responses(dynamics, states, stream), covariance, candidates).round(6)
    return frozen(candidates[visibilities.argmax()]), float(visibilities.max())


def visibility(responses: Array, covariance: Array, sensors: Array) -> Array:
    """Return the least Hankel singular value: how far the best hidden direction moves the sensors over time.

    Args:
        responses: `(n_states, n_steps, n_latents, n_latents)`, derivatives of later states by a first one.
        covariance: `(n_latents, n_latents)`, of the states.
        sensors: `(n_candidates, n_sensors, n_latents)`.

    >>> visibility(np.array([[np.eye(2), [[0, 0.5], [0, 0]]]]), np.eye(2), np.array([[[1.0, 0.0]]]))
    array([0.5])
    """
    seen = (sensors[:, None, None] @ responses).reshape(len(sensors), -1, len(covariance))
    gramians = seen.mT @ seen / len(responses)
    return np.sqrt(abs(np.linalg.eigvals(gramians @ covariance)).min(axis=-1))


def _responses(dynamics: EquationDynamics, states: Array, stream: Any) -> Array:
    """Return the `responses` about some of `states` under uniform play. Linear dynamics need only one."""
    n = dynamics.n_latents
    chosen = states[stream.permutation(len(states))[: N_LINEARISED_STATES if dynamics.A_s is None else 1]]
    nudged = chosen[:, None] + _NUDGE * np.eye(n + 1, n)
    responses = []
    for _ in range(N_FUTURE_STEPS):
        responses.append((nudged[:, :n] - nudged[:, n:]).mT / _NUDGE)
        inputs = dynamics.actions.inputs(dynamics.covering_actions(dynamics.legal(chosen), stream))
        nudged = dynamics.transition(nudged, inputs[:, None].repeat(n + 1, axis=1))
    return np.stack(responses, axis=1)
