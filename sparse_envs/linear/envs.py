"""The single and the native vector environment of every linear id."""

import operator
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from sparse_envs import rendering
from sparse_envs.arguments import check_choice, check_count
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import observation_space
from sparse_envs.linear import families
from sparse_envs.linear.dynamics import LinearWorld
from sparse_envs.specs import JsonSpec
from sparse_envs.vector import BatchVectorEnv, Info

MAX_COPIES = 2**20
_METADATA = {"render_modes": list(rendering.RENDER_MODES), "render_fps": 4}


class LinearEnv(JsonSpec, gym.Env[Array, Any]):
    """One copy of a linear world. `world_seed` fixes the world, and `reset(seed=)` only the episode."""

    metadata = _METADATA
    family: Callable[..., LinearWorld]

    def __init__(self, *, render_mode: str | None = None, **arguments: Any) -> None:
        check_choice("render_mode", render_mode, (None, *rendering.RENDER_MODES))
        self.render_mode = render_mode
        self._world = families.make_world(type(self).family, arguments)
        self.observation_space = observation_space(self._world.n_obs)
        self.action_space = gym.spaces.Discrete(self._world.n_actions)
        self._state: Array | None = None
        self._time = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        starts, process, observation = self._world.draw_episodes([self.np_random])
        self._state = starts[0]
        self._process_noise = None if process is None else process[0]
        self._observation_noise = None if observation is None else observation[0]
        self._time = 0
        return self._observe(self._state), {"action_mask": self.action_masks()} if self._world.masked else {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        world, time = self._world, self._time
        if self._state is None or time == world.horizon:
            raise ResetNeeded("No episode is under way. Call reset before step.")
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < world.n_actions:
            raise ValueError(f"The action {action!r} is not in {self.action_space}.")
        noise = None if self._process_noise is None else self._process_noise[time]
        self._state, reward, inputs = world.advance(self._state, index, noise)
        self._time = time = time + 1
        info: Info = {"inputs": inputs}
        if world.masked:
            info["action_mask"] = self.action_masks()
        return self._observe(self._state), float(reward), False, time == world.horizon, info

    def action_masks(self) -> BoolArray:
        """Return which actions are legal now."""
        if self._world.masked:
            return self._world.legal(self._current_state())
        return np.ones(self._world.n_actions, dtype=bool)

    def render(self) -> Any:
        return self.render_mode and rendering.render(self.render_mode, self._observe(self._current_state()))

    def _current_state(self) -> Array:
        if self._state is None:
            raise ResetNeeded("Call reset first.")
        return self._state

    def _observe(self, state: Array) -> Array:
        clean = self._world.encode(state)
        return clean if self._observation_noise is None else clean + self._observation_noise[self._time]


class LinearVectorEnv(JsonSpec, BatchVectorEnv):
    """Many copies of one linear world. Given the same seeds, it equals `SyncVectorEnv` step for step."""

    metadata = {**_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    family: Callable[..., LinearWorld]

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        check_choice("render_mode", render_mode, (None, *rendering.RENDER_MODES))
        self.render_mode = render_mode
        self._world = world = families.make_world(type(self).family, arguments)
        num_envs = check_count("num_envs", num_envs, 1, MAX_COPIES)
        self._copies = world.batch(num_envs, self.np_random)
        actions: gym.Space[Any] = gym.spaces.Discrete(world.n_actions)
        super().__init__(self._copies, num_envs, world.n_obs, world.n_inputs, actions, autoreset_mode)

    def render(self) -> Any:
        if self._observations is None:
            raise ResetNeeded("Call reset first.")
        return self.render_mode and tuple(rendering.render(self.render_mode, o) for o in self._observations)

    def _seed(self, seed: Any, chosen: BoolArray) -> None:
        if seed is None:
            return
        if np.ndim(seed) == 0:
            gym.vector.VectorEnv.reset(self, seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"Got {len(seed)} seeds for {self.num_envs} copies. Give one, or one each.")
        for copy in np.flatnonzero(chosen) if self._world.random else ():
            if seed[copy] is not None:
                self._copies.generators[copy] = np.random.default_rng(seed[copy])


def _pair(name: str, family: Callable[..., LinearWorld]) -> tuple[type, type]:
    namespace = {"family": staticmethod(family), "__doc__": family.__doc__, "__module__": __name__}
    return type(f"{name}Env", (LinearEnv,), namespace), type(
        f"{name}VectorEnv", (LinearVectorEnv,), namespace
    )


VectorIncrementEnv, VectorIncrementVectorEnv = _pair("VectorIncrement", families.increment)
LockedIncrementEnv, LockedIncrementVectorEnv = _pair("LockedIncrement", families.locked)
SparseBanditEnv, SparseBanditVectorEnv = _pair("SparseBandit", families.bandit)
SparsePassiveEnv, SparsePassiveVectorEnv = _pair("SparsePassive", families.passive)
SparseLinearEnv, SparseLinearVectorEnv = _pair("SparseLinear", families.linear)
