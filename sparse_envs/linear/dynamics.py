"""The linear dynamics, written once for one state `(n_latents,)` and for many `(n_latents, n_copies)`.

Copies lie along the last axis because NumPy reduces over a short leading axis many times faster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray, frozen
from sparse_envs.batch import ALL, Start, Step, uniform_actions
from sparse_envs.linear.batch import LinearBatch
from sparse_envs.world import Probes, World

UNLOCK_LEVEL = 4
# Turns the increment reward's 0 / 0 into 0, and is too small to change any other quotient.
_TINY = 1e-300


class Episodes(NamedTuple):
    """All that is random in episodes, a row each. Drawn at the start, so that batching cannot change it."""

    starts: Array
    process_noise: Array | None
    observation_noise: Array | None


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearWorld(World):
    """A world with linear dynamics and one-hot inputs.

    Attributes:
        start_factor: `L` of the initial state's covariance `L L^T`, or None to start at 0.
        noise_factor: the same for the process noise, or None without it.
        laplace: whether that noise is `L` times Laplace variables instead of Gaussian ones.
        observation_noise: the deviation of the independent Gaussian noise on each observation.
        reward_weights: the reward is their product with the state; None gives the increment reward.
        masked: action `k` is legal only once latent `k - 1` has reached `UNLOCK_LEVEL`.
    """

    A_s: Array
    A_a: Array
    start_factor: Array | None = None
    noise_factor: Array | None = None
    laplace: bool = False
    observation_noise: float = 0.0
    reward_weights: Array | None = None

    @cached_property
    def random(self) -> bool:
        """Whether anything in an episode but its actions is random."""
        return self.start_factor is not None or self.noise_factor is not None or self.observation_noise > 0

    def draw_episodes(self, generators: Sequence[np.random.Generator]) -> Episodes:
        """Draw an episode from each generator in turn."""
        n, count, horizon = len(self.A_s), len(generators), self.horizon
        starts, process, observation = np.zeros((count, n)), None, None
        if not self.random:
            return Episodes(starts, process, observation)
        first = n * (self.start_factor is not None)
        second = first + horizon * n * (self.noise_factor is not None)
        units = np.empty((count, second + (horizon + 1) * self.n_obs * (self.observation_noise > 0)))
        for rng, row in zip(generators, units, strict=True):
            if self.laplace:
                rng.standard_normal(out=row[:first])
                row[first:second] = rng.laplace(0.0, np.sqrt(0.5), second - first)
            rng.standard_normal(out=row[second:] if self.laplace else row)
        if self.start_factor is not None:
            starts = (self.start_factor @ units[:, :first, None])[..., 0]
        if self.noise_factor is not None:
            process = units[:, first:second].reshape(count, horizon, n) @ self.noise_factor.T
        if self.observation_noise:
            observation = self.observation_noise * units[:, second:].reshape(count, horizon + 1, self.n_obs)
        return Episodes(starts, process, observation)

    def advance(self, states: Array, actions: Any, noise: Array | None) -> tuple[Array, Any, Array]:
        """Return the next states, the rewards and the inputs; an illegal action changes nothing."""
        one = states.ndim == 1
        effects = self._effects[actions] if one else self.A_a.take(actions, axis=1)
        inputs = self._one_hot[actions].copy() if one else self._one_hot.take(actions, axis=0)
        next_states = (states if self._persistent else self.A_s.dot(states)) + effects
        if noise is not None:
            next_states += noise
        rewards = self._rewards(states, actions, one)
        if not self.masked:
            return next_states, rewards, inputs
        legal = (self.legal(states) * inputs).any(axis=-1)
        return np.where(legal, next_states, states), rewards * legal, inputs * legal[..., None]

    def legal(self, states: Array) -> BoolArray:
        """Return the `(..., n_actions)` masks of a locked world."""
        masks = np.ones(states.T.shape, dtype=bool)
        masks[..., 1:] = states[:-1].T >= UNLOCK_LEVEL
        return masks

    def covering_policy(self, observations: Array, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Play uniformly; but while an action is locked, take the newest one nine times in ten."""
        actions = uniform_actions(masks, rng)
        if not self.masked:
            return actions
        hurry = ~masks.all(axis=1) & (rng.random(len(masks)) < 0.9)
        return np.where(hurry, self.n_actions - 1 - masks[:, ::-1].argmax(axis=1), actions)

    def batch(self, n_copies: int, rng: np.random.Generator) -> LinearBatch:
        return LinearBatch(self, [rng] * n_copies)

    def probes(self, n_probes: int, rng: np.random.Generator) -> Probes:
        n_episodes = -(-n_probes // self.horizon)
        batch, states, inputs = self.batch(n_episodes, rng), [], []
        seen: Start | Step = batch.reset(ALL)
        for _ in range(self.horizon):
            masks = np.ones((n_episodes, self.n_actions), dtype=bool) if seen.masks is None else seen.masks
            states.append(batch.states.T.copy())
            seen = batch.step(ALL, self.covering_policy(seen.observations, masks, rng))
            inputs.append(seen.inputs)
        s = np.stack(states, axis=1).reshape(-1, self.n_latents)
        u = np.stack(inputs, axis=1).reshape(-1, self.n_inputs)
        return Probes(s, u, s @ self.A_s.T + u @ self.A_a.T)

    def _rewards(self, states: Array, actions: Any, one: bool) -> Any:
        if self.reward_weights is not None:
            return self.reward_weights.dot(states)
        if one:  # On a few numbers, Python's own max is five times as fast as NumPy's.
            values = states.tolist()
            top, bottom, chosen = max(values), min(values), values[actions]
        else:
            top, bottom = np.maximum.reduce(states), np.minimum.reduce(states)
            chosen = states[actions, np.arange(len(actions))]
        return (top - chosen) / (top - bottom + _TINY)

    @cached_property
    def _persistent(self) -> bool:
        return np.array_equal(self.A_s, np.eye(self.n_latents))

    @cached_property
    def _effects(self) -> Array:
        return frozen(self.A_a.T)

    @cached_property
    def _one_hot(self) -> Array:
        return frozen(np.eye(self.n_actions))
