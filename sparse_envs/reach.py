"""`SparseReach-v0`: steer a sparse linear world to a goal, which is shown as an observation.

A linear reward makes one constant action nearly the best. Here the best action depends on the state and on
the goal, so an agent gains by knowing the dynamics.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import Copies, Start, Step
from sparse_envs.dynamics.linear_families import linear
from sparse_envs.envs import SimulatedEnv, SimulatedVectorEnv
from sparse_envs.simulation import SimulatedBatch, SimulatedWorld
from sparse_envs.vector import Info


class Goals:
    """Draws a linear world's goals, and measures the distance to them."""

    def __init__(self, world: SimulatedWorld) -> None:
        assert world.A_s is not None and world.A_a is not None
        self._actions = world.dynamics.actions
        self._deviations = world.dynamics.state_scales(0)[1]
        self._masks = np.ones((world.horizon, world.n_actions), dtype=bool)
        self._decay = np.eye(world.n_latents)
        effects = []
        for _ in range(world.horizon):
            effects.append((self._decay @ world.A_a).T)
            self._decay = world.A_s @ self._decay
        self._effects = np.concatenate(effects)

    def draw(self, starts: Array, generators: Sequence[np.random.Generator]) -> Array:
        """Return the states in which episodes of uniform play from these `starts` would end without noise.

        Each row has its own generator and its own products, so that a batch's size changes no bit of it.
        """
        inputs = self._actions.inputs([self._actions.uniform(self._masks, rng) for rng in generators])
        pushed = inputs.reshape(len(starts), 1, -1) @ self._effects
        return (self._decay @ starts[:, :, None])[:, :, 0] + pushed[:, 0]

    def rewards(self, states: Array, goals: Array) -> Any:
        """Return minus the squared distance between `(..., n_latents)` states and goals, in deviations."""
        gaps = states - goals
        gaps /= self._deviations
        return -(gaps.dot(gaps) if gaps.ndim == 1 else np.vecdot(gaps, gaps))


def _pair_space(world: SimulatedWorld) -> spaces.Dict:
    return spaces.Dict(observation=world.observation_space, goal=world.observation_space)


class SparseReachEnv(SimulatedEnv):
    """The world of `SparseLinear-v0`, which pays minus the squared distance to a goal after each step."""

    family = staticmethod(linear)

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.observation_space = _pair_space(self._world)  # type: ignore[assignment]
        self._goals = Goals(self._world)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode, and draw its goal. The observation is a dict of `observation` and `goal`."""
        observation, info = super().reset(seed=seed, options=options)
        self._goal = self._goals.draw(self._current_state()[None], [self.np_random])[0]
        self._shown_goal = self._world.encode(self._goal)
        return {"observation": observation, "goal": self._shown_goal.copy()}, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Take an action. The reward is that of the state which it leads to."""
        observation, _, terminated, truncated, info = super().step(action)
        reward = float(self._goals.rewards(self._current_state(), self._goal))
        pair = {"observation": observation, "goal": self._shown_goal.copy()}
        return pair, reward, terminated, truncated, info


class ReachBatch(SimulatedBatch):
    """Copies whose observations are `(n, 2, ...)`: each one's own, and then its goal's."""

    def __init__(self, world: SimulatedWorld, n_copies: int, rng: np.random.Generator) -> None:
        super().__init__(world.dynamics, world.encoder, world.observation_noise, n_copies, rng)
        self._goals = Goals(world)
        self._targets = np.zeros((n_copies, world.n_latents))
        self._shown = np.zeros((n_copies, *world.observation_shape), world.observation_space.dtype)

    def reset(self, copies: Copies, states: Array | None = None) -> Start:
        """Start new episodes in `copies`, each with a new goal."""
        start = super().reset(copies, states)
        chosen = self._indices[copies]
        for part in np.split(chosen, range(self._n_at_once, len(chosen), self._n_at_once)):
            self._targets[part] = self._goals.draw(self._states[part], [self.generators[i] for i in part])
        self._shown[copies] = self._encoder.encode(self._targets[copies])
        return start._replace(observations=np.stack([start.observations, self._shown[copies]], axis=1))

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one action in each of `copies`."""
        step = super().step(copies, actions)
        return step._replace(
            observations=np.stack([step.observations, self._shown[copies]], axis=1),
            rewards=self._goals.rewards(self._states[copies], self._targets[copies]),
        )


class SparseReachVectorEnv(SimulatedVectorEnv):
    """Copies of `SparseReachEnv`. With equal seeds it equals `SyncVectorEnv` step for step."""

    family = staticmethod(linear)

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        super().__init__(num_envs, **arguments)
        self.single_observation_space = _pair_space(self._world)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start new episodes in all copies, or in those of `options["reset_mask"]`."""
        pairs, info = super().reset(seed=seed, options=options)
        return _named(pairs.swapaxes(0, 1)), info

    def step(self, actions: Any) -> tuple[Any, Array, BoolArray, BoolArray, Info]:
        """Take one action in each copy."""
        pairs, rewards, terminated, truncated, info = super().step(actions)
        for copy in np.flatnonzero(info.get("_final_obs", ())):
            info["final_obs"][copy] = _named(info["final_obs"][copy])
        return _named(pairs.swapaxes(0, 1)), rewards, terminated, truncated, info

    def _frames(self, observations: NDArray[Any]) -> NDArray[Any]:
        return observations[:, 0]

    def _new_batch(self, n_copies: int) -> ReachBatch:
        return ReachBatch(self._world, n_copies, self.np_random)

    def _is_random(self) -> bool:
        return True


def _named(pair: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {"observation": pair[0], "goal": pair[1]}
