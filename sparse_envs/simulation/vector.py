"""Many copies of a simulated world, as a native Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from sparse_envs.arguments import check_count
from sparse_envs.arrays import BoolArray
from sparse_envs.batch import Start
from sparse_envs.rendering import RENDER_METADATA, checked_render_mode, render
from sparse_envs.simulation.states import chosen_state
from sparse_envs.simulation.world import Family, make_world
from sparse_envs.specs import WorldSpec
from sparse_envs.vector import BatchVectorEnv, Info

MAX_COPIES = 2**20


class SimulatedVectorEnv(WorldSpec, BatchVectorEnv):
    """Copies of one world of a subclass's `family`. With equal seeds it equals `SyncVectorEnv` step for step.

    `reset(options={"state": s})` takes one latent state for all the copies, or a row for each.

    Args:
        num_envs: the number of copies.
        autoreset_mode: as for Gymnasium's own vector environments.
        max_episode_steps: truncates episodes before the horizon, as in `gym.make`. None or -1 sets no limit.
        render_mode, arguments: as for `SimulatedEnv`.

    Raises:
        ValueError: for an argument that is unknown or out of range, or for too many copies.
    """

    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    family: Family

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self._world = world = make_world(type(self).family, arguments)
        num_envs = check_count("num_envs", num_envs, 1, MAX_COPIES)
        self._copies = world.batch(num_envs, self.np_random)
        if max_episode_steps not in (None, -1):
            limit = check_count("max_episode_steps", max_episode_steps, 1)
            self._copies.episode_length = min(limit, world.horizon)
        super().__init__(
            self._copies,
            num_envs,
            world.observation_space,
            world.n_inputs,
            world.action_space,
            autoreset_mode,
        )

    def render(self) -> Any:
        """Draw each copy's current observation in `render_mode`, and return them as a tuple."""
        if self._observations is None:
            raise ResetNeeded("Call reset first.")
        return self.render_mode and tuple(render(self.render_mode, seen) for seen in self._observations)

    def _longest_episode(self) -> int:
        return self._copies.episode_length

    def _start(self, chosen: BoolArray, seed: Any, options: Info | None) -> Start:
        shape = (self.num_envs, self._world.n_latents)
        state = chosen_state(options, shape[1:], shape)
        self._seed(seed, chosen)
        states = None if state is None else np.broadcast_to(state, shape)[chosen]
        return self._copies.reset(np.flatnonzero(chosen), states)

    def _seed(self, seed: Any, chosen: BoolArray) -> None:
        if seed is None:
            return
        if np.ndim(seed) == 0:
            gym.vector.VectorEnv.reset(self, seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"Got {len(seed)} seeds for {self.num_envs} copies. Give one, or one each.")
        world = self._world
        if world.start_factor is None and world.noise_factor is None and not world.observation_noise:
            return  # Nothing is random, and a million generators would take ten seconds to make.
        for copy in np.flatnonzero(chosen):
            if seed[copy] is not None:
                self._copies.generators[copy] = np.random.default_rng(seed[copy])
