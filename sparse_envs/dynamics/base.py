"""What every kind of dynamics tells a world, and the episodes of those that an equation gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sparse_envs.action_spaces import Actions
from sparse_envs.arrays import Array, BoolArray, ReadOnlyArrays
from sparse_envs.draws import world_stream

N_SAMPLED_STATES = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class WorldDynamics(ReadOnlyArrays, ABC):
    """How a latent state moves under inputs. Read-only.

    Attributes:
        n_latents: the length of a state.
        actions: what the agent may do.
        horizon: the most steps that an episode takes.
        A_s: `(n_latents, n_latents)` of `s' = A_s s + A_a u`, or None where the dynamics are not linear.
        A_a: `(n_latents, n_inputs)`, or None with `A_s`.
        masked: whether actions can be illegal.
    """

    masked: ClassVar[bool] = False

    n_latents: int
    actions: Actions
    horizon: int
    A_s: Array | None = None
    A_a: Array | None = None

    @property
    def n_inputs(self) -> int:
        """The length of an input `u`."""
        return self.actions.n

    @property
    def graph(self) -> BoolArray | None:
        """`(n_latents, n_latents + n_inputs)`: which latents and inputs each next latent reads, if known."""
        if self.A_s is None or self.A_a is None:
            return None
        return np.hstack([self.A_s, self.A_a]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise, given `(..., n_inputs)` inputs.

        Raises:
            ValueError: if no equation is known for these dynamics.
        """
        if self.A_s is None or self.A_a is None:
            raise ValueError("No equation gives this world's next states. Step an environment of it instead.")
        return states @ self.A_s.T + inputs @ self.A_a.T

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> Any:
        """Choose an action for each row of the `(n_copies, n_actions)` masks, so as to reach every state.

        By default the choice is uniform among the legal actions.
        """
        return self.actions.uniform(masks, rng)

    @abstractmethod
    def sample_states(self, world_seed: int) -> Array:
        """Return some thousands of states of the covering policy, a row each, to which encoders are fitted.

        The same seed gives the same states under any NumPy.
        """

    def state_scales(self, world_seed: int) -> tuple[Array, Array]:
        """Return each latent's mean and `scale`, each of shape `(n_latents,)`, by default in the sample."""
        states = self.sample_states(world_seed)
        return states.mean(axis=0), scale(states.std(axis=0))


class Episodes(NamedTuple):
    """All that is random in episodes, a row each. Drawn at the start, so that batching cannot change it.

    Attributes:
        starts: `(n_episodes, n_latents)`.
        process_noise: `(n_episodes, horizon, n_latents)`, or None without it.
        observation_noise: `(n_episodes, horizon + 1, n_noisy)` of deviation 1, or None without it.
    """

    starts: Array
    process_noise: Array | None
    observation_noise: Array | None


@dataclass(frozen=True, eq=False, kw_only=True)
class EquationDynamics(WorldDynamics):
    """The start, the noise and the step that all such dynamics share. A subclass gives its equation.

    The step is `s' = transition(s, u) + noise`, in episodes of a fixed length. Every method takes one state
    `(n_latents,)` or many `(n_copies, n_latents)`.

    Attributes:
        start_factor: `L` of the initial state's covariance `L L^T`, or None to start at 0.
        noise_factor: the same for the process noise, or None without it.
        laplace: whether that noise is `L` times Laplace variables instead of Gaussian ones.
        reward_weights: `(n_latents,)`, whose product with the state is the reward; None where a subclass
            has its own `rewards`.
        sensors: `(n_sensors, n_latents)`, where by default an encoder sees only these directions.
        follows_state: whether the state alone decides what comes next, so that an episode can start anywhere.
    """

    follows_state: ClassVar[bool] = True

    start_factor: Array | None = None
    noise_factor: Array | None = None
    laplace: bool = False
    reward_weights: Array | None = None
    sensors: Array | None = None

    def rewards(self, states: Array, actions: Any) -> Any:
        """Return the `(...)` rewards for taking `actions` in `states`."""
        assert self.reward_weights is not None
        return self.reward_weights.dot(states.T)

    def legal(self, states: Array) -> BoolArray:
        """Return the `(..., n_actions)` masks of the legal actions. A `masked` subclass gives its own."""
        return np.ones((*states.shape[:-1], self.actions.n), dtype=bool)

    def allows(self, states: Array, actions: Any) -> Any:
        """Return whether each of `(...)` discrete actions is legal in its state, as `legal` says."""
        return np.ones(states.shape[:-1], dtype=bool)

    def step(self, states: Array, actions: Any, noise: Array | None) -> tuple[Array, Any, Array]:
        """Return the next states, the rewards and the inputs. An illegal action changes nothing.

        Args:
            noise: the process noise of this step, in the shape of `states`, or None.
        """
        if self.masked and states.ndim == 1 and not self.allows(states, actions):
            return states.copy(), 0.0, np.zeros(self.actions.n)
        inputs = self.actions.inputs(actions)
        next_states = self._move(states, actions, inputs)
        if noise is not None:
            next_states += noise
        rewards = self.rewards(states, actions)
        if not self.masked or states.ndim == 1:
            return next_states, rewards, inputs
        illegal = ~self.allows(states, actions)
        np.copyto(next_states, states, where=illegal[:, None])
        inputs[illegal, actions[illegal]] = 0
        return next_states, rewards * ~illegal, inputs

    def draw_episodes(self, generators: Sequence[np.random.Generator], n_noisy: int = 0) -> Episodes:
        """Draw one episode from each generator in turn, with noise for `n_noisy` observations a step."""
        n_episodes = len(generators)
        n_for_start = self.n_latents * (self.start_factor is not None)
        n_for_steps = self.horizon * self.n_latents * (self.noise_factor is not None)
        n_for_states = n_for_start + n_for_steps
        units = np.empty((n_episodes, n_for_states + (self.horizon + 1) * n_noisy))
        if units.size:
            self._fill(units, slice(n_for_start, n_for_states), generators)
        starts = np.zeros((n_episodes, self.n_latents))
        process = observation = None
        if self.start_factor is not None:
            starts = (self.start_factor @ units[:, :n_for_start, None])[..., 0]
        if self.noise_factor is not None:
            process = units[:, n_for_start:n_for_states].reshape(n_episodes, self.horizon, self.n_latents)
            process = process @ self.noise_factor.T
        if n_noisy:
            observation = units[:, n_for_states:].reshape(n_episodes, self.horizon + 1, n_noisy)
        return Episodes(starts, process, observation)

    def play(self, episodes: Episodes, rng: np.random.Generator) -> tuple[Array, Array]:
        """Play whole episodes under the covering policy.

        Returns:
            The `(n_steps, n_latents)` states before each step and the `(n_steps, n_inputs)` inputs, episode
            after episode.
        """
        states, inputs = self.trajectories(episodes, rng)
        return np.concatenate(states[:, :-1]), np.concatenate(inputs)

    def trajectories(self, episodes: Episodes, rng: np.random.Generator) -> tuple[Array, Array]:
        """Do as `play` does, but return `(n_episodes, horizon + 1, ...)` states, and inputs one fewer."""
        states = np.asfortranarray(episodes.starts)
        all_states = np.empty((len(states), self.horizon + 1, self.n_latents))
        all_inputs = np.empty((len(states), self.horizon, self.n_inputs))
        for time in range(self.horizon):
            all_states[:, time] = states
            noise = None if episodes.process_noise is None else episodes.process_noise[:, time]
            actions = self.covering_actions(self.legal(states), rng)
            states, _, all_inputs[:, time] = self.step(states, actions, noise)
        all_states[:, -1] = states
        return all_states, all_inputs

    def sample_states(self, world_seed: int) -> Array:
        """Return the states of whole episodes of the covering policy, at least `N_SAMPLED_STATES` of them."""
        # A `RandomState` has every method of a `Generator` that playing calls, and its output is frozen.
        stream: Any = world_stream(world_seed, "sample")
        episodes = self.draw_episodes([stream] * math.ceil(N_SAMPLED_STATES / self.horizon))
        return self.play(episodes, stream)[0]

    def _move(self, states: Array, actions: Any, inputs: Array) -> Array:
        """Return `transition` as a new array, computed as `step` should compute it."""
        return self.transition(states, inputs)

    def _fill(self, rows: Array, process: slice, generators: Sequence[np.random.Generator]) -> None:
        """Fill each row from its generator, at deviation 1. The `process` noise may be Laplace noise."""
        if self.laplace:
            for rng, row in zip(generators, rows, strict=True):
                row[: process.start] = rng.standard_normal(process.start)
                row[process] = rng.laplace(0.0, math.sqrt(0.5), process.stop - process.start)
                if len(row) > process.stop:
                    row[process.stop :] = rng.standard_normal(len(row) - process.stop)
        elif generators.count(generators[0]) == len(generators):  # One call gives the same numbers.
            rows[:] = generators[0].standard_normal(rows.shape)
        else:
            for rng, row in zip(generators, rows, strict=True):
                rng.standard_normal(out=row)


def scale(deviations: Array) -> Array:
    """Return `deviations` as numbers that one can divide by: what is constant gets 1."""
    return np.where(deviations > 1e-9, deviations, 1.0)
