"""Many copies of a linear world, each at its own place in its own episode."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, Copies, Start, Step

if TYPE_CHECKING:
    from sparse_envs.linear.dynamics import LinearWorld

MAX_BATCH_VALUES = 2**27
_ONE = np.array(1)  # NumPy takes longer to convert a Python number than to subtract it.


class LinearBatch:
    """Copies of a linear world, each of which draws its episodes from its own entry of `generators`."""

    def __init__(self, world: "LinearWorld", generators: Sequence[np.random.Generator]) -> None:
        n_copies = len(generators)
        n_steps = world.horizon + 1 if world.random else 1
        if n_copies * (n_steps * (world.n_latents + world.n_obs) + world.n_inputs) > MAX_BATCH_VALUES:
            raise ValueError(
                f"{n_copies:,} copies of this world would hold over {MAX_BATCH_VALUES:,} numbers. "
                "Use fewer copies or a shorter horizon."
            )
        self.generators = list(generators)
        self.states: Array = np.zeros((world.n_latents, n_copies))
        self._world = world
        self._indices = np.arange(n_copies)
        self._steps_left = np.zeros(n_copies, dtype=np.int64)
        self._process_noise = self._observation_noise = None
        if world.noise_factor is not None:
            self._process_noise = np.empty((n_copies, world.horizon, world.n_latents))
        if world.observation_noise:
            self._observation_noise = np.empty((n_copies, world.horizon + 1, world.n_obs))

    def reset(self, copies: Copies) -> Start:
        world = self._world
        self._steps_left[copies] = world.horizon
        self.states[:, copies] = 0.0
        if world.random:
            episodes = world.draw_episodes([self.generators[copy] for copy in self._indices[copies].tolist()])
            self.states[:, copies] = episodes.starts.T
            if self._process_noise is not None:
                self._process_noise[copies] = episodes.process_noise
            if self._observation_noise is not None:
                self._observation_noise[copies] = episodes.observation_noise
        return Start(*self._observe(copies, self.states[:, copies]))

    def step(self, copies: Copies, actions: Any) -> Step:
        noise = None if self._process_noise is None else self._now(self._process_noise, copies).T
        if copies is ALL:
            states, rewards, inputs = self._world.advance(self.states, actions, noise)
            self.states = states
            left = self._steps_left = self._steps_left - _ONE
        else:
            states, rewards, inputs = self._world.advance(self.states[:, copies], actions, noise)
            self.states[:, copies] = states
            left = self._steps_left[copies] = self._steps_left[copies] - 1
        observations, masks = self._observe(copies, states)
        return Step(observations, rewards, np.zeros(len(left), bool), np.logical_not(left), inputs, masks)

    def _observe(self, copies: Copies, states: Array) -> tuple[Array, BoolArray | None]:
        world = self._world
        observations = world.encode(states.T)
        if self._observation_noise is not None:
            observations += self._now(self._observation_noise, copies)
        return observations, world.legal(states) if world.masked else None

    def _now(self, noise: Array, copies: Copies) -> Array:
        rows = self._indices[copies] * noise.shape[1] + (self._world.horizon - self._steps_left[copies])
        return noise.reshape(-1, noise.shape[2]).take(rows, axis=0)
