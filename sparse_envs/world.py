"""The ground truth behind an environment: dynamics and an encoder."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparse_envs.arrays import Array, BoolArray, as_array
from sparse_envs.batch import WorldBatch
from sparse_envs.dynamics.base import WorldDynamics
from sparse_envs.encoders.linear import Encoder
from sparse_envs.encoders.networks import Warp, WarpedEncoder
from sparse_envs.encoders.sensors import SensorEncoder


class LatentProbes(NamedTuple):
    """States and inputs met under the covering policy, and the next states without noise, a row each."""

    states: Array
    inputs: Array
    next_states: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class World(ABC):
    """The dynamics and the encoder that an environment hides. `ground_truth` returns it, read-only.

    Attributes:
        dynamics: how the latent state moves.
        encoder: how a state becomes an observation.
        observation_noise: the deviation of the independent Gaussian noise on each observation.
        unique_truth: whether a sparse model must also be aligned with the latents to count as solved.
        redrawn: the latents whose mechanisms `n_changed` has redrawn. `changed` is their mask.
    """

    dynamics: WorldDynamics
    encoder: Encoder
    observation_noise: float = 0.0
    unique_truth: bool = True
    redrawn: tuple[int, ...] = ()

    @property
    def changed(self) -> BoolArray:
        """`(n_latents,)`: which latents have other mechanisms than in the world without `n_changed`."""
        return np.isin(np.arange(self.n_latents), self.redrawn)

    @property
    def A_s(self) -> Array | None:
        """`(n_latents, n_latents)` of `s' = A_s s + A_a u`, or None where the dynamics are not linear."""
        return self.dynamics.A_s

    @property
    def A_a(self) -> Array | None:
        """`(n_latents, n_inputs)`, or None with `A_s`."""
        return self.dynamics.A_a

    @property
    def graph(self) -> BoolArray | None:
        """`(n_latents, n_latents + n_inputs)`: what each next latent reads. None if that is not known."""
        graph = self.dynamics.graph
        if graph is not None:
            graph.flags.writeable = False
        return graph

    @property
    def E(self) -> Array:
        """`(n_obs, n_latents)` of `o = E s`. In an encoder that is not linear, its linear layer."""
        return self.encoder.E

    @property
    def warp(self) -> Warp | None:
        """The layers before `E` under `mixing="nonlinear"`, and otherwise None."""
        return self.encoder.warp if isinstance(self.encoder, WarpedEncoder) else None

    @property
    def sensors(self) -> Array | None:
        """`(n_sensors, n_latents)`: the directions of the state that the mixing sees. None if it sees all."""
        return self.encoder.sensors if isinstance(self.encoder, SensorEncoder) else None

    @property
    def n_latents(self) -> int:
        """The length of a state."""
        return self.dynamics.n_latents

    @property
    def n_obs(self) -> int:
        """The number of entries in an observation."""
        return math.prod(self.encoder.shape)

    @property
    def n_actions(self) -> int:
        """The number of discrete actions, or the length of a continuous one."""
        return self.dynamics.actions.n

    @property
    def n_inputs(self) -> int:
        """The length of an input `u`."""
        return self.dynamics.n_inputs

    @property
    def horizon(self) -> int:
        """The most steps that an episode takes."""
        return self.dynamics.horizon

    @property
    def masked(self) -> bool:
        """Whether actions can be illegal."""
        return self.dynamics.masked

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return self.encoder.shape

    @property
    def observation_space(self) -> gym.Space[Any]:
        """A new Gymnasium space of the observations."""
        return self.encoder.space()

    @property
    def action_space(self) -> gym.Space[Any]:
        """A new Gymnasium space of the actions."""
        return self.dynamics.actions.space()

    @property
    def linear_encoder(self) -> bool:
        """Whether an observation without noise is `E s`."""
        return self.encoder.linear

    @property
    def invertible(self) -> bool:
        """Whether `decode` works."""
        return self.encoder.invertible

    def encode(self, states: ArrayLike) -> NDArray[Any]:
        """Map `(..., n_latents)` `states` to `(..., *observation_shape)` observations, without noise."""
        return self.encoder.encode(as_array(states))

    def decode(self, observations: ArrayLike) -> Array:
        """Map `(..., n_obs)` `observations` back to `(..., n_latents)` states.

        Raises:
            ValueError: if the world is not `invertible`.
        """
        return self.encoder.decode(as_array(observations))

    def transition(self, states: ArrayLike, inputs: ArrayLike) -> Array:
        """Return the next states, without noise.

        Args:
            states: `(..., n_latents)`.
            inputs: `(..., n_inputs)`.

        Raises:
            ValueError: for other shapes, or where `graph` is None.
        """
        states = np.asarray(states, dtype=np.float64)
        inputs = np.asarray(inputs, dtype=np.float64)
        if states.shape[-1:] != (self.n_latents,) or inputs.shape != (*states.shape[:-1], self.n_inputs):
            raise ValueError(
                f"Got states of shape {states.shape} and inputs of shape {inputs.shape}. "
                f"Use (N, {self.n_latents}) and (N, {self.n_inputs})."
            )
        return self.dynamics.transition(states, inputs)

    def covering_policy(self, observations: Array, masks: BoolArray, rng: np.random.Generator) -> Any:
        """Choose actions that reach every part of the world: uniform ones, except in a lock.

        Args:
            observations: a row for each copy. No world's policy reads them.
            masks: `(n_copies, n_actions)`, the legal actions; all True where the world is not `masked`.
            rng: the source of its random choices.
        """
        return self.dynamics.covering_actions(masks, rng)

    @abstractmethod
    def batch(self, n_copies: int, rng: np.random.Generator) -> WorldBatch:
        """Return `n_copies` of this world, whose episodes draw from `rng`."""

    @abstractmethod
    def probes(self, n_probes: int, rng: np.random.Generator) -> LatentProbes:
        """Return at least `n_probes` steps of the covering policy, in episodes that draw from `rng`.

        The result has the arrays `states`, `inputs` and `next_states`. The last are without noise.
        """


def ground_truth(env: gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]) -> World:
    """Return the world behind `env`, which may be a single or a vector environment, wrapped or not.

    Raises:
        ValueError: for an environment that has none.
    """
    inner = env.unwrapped
    if isinstance(inner, gym.vector.SyncVectorEnv):
        return ground_truth(inner.envs[0])
    if isinstance(inner, gym.vector.AsyncVectorEnv):
        return inner.get_attr("_world")[0]
    world = getattr(inner, "_world", None)
    if not isinstance(world, World):
        raise ValueError(
            f"{type(inner).__name__} has no ground truth. Pass an environment that sparse_envs made, "
            'such as gym.make("sparse_envs:VectorIncrement-v0").'
        )
    return world
