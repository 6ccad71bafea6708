"""Puddle World: cross the unit square, and keep out of two puddles. A state is (x, y)."""

from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs.arguments import refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.control.domain import Domain

MOVES = 0.05 * np.array([[0.0, 1.0], [1.0, 0.0], [0.0, -1.0], [-1.0, 0.0]])
MOVE_NOISE = 0.01
# Each puddle surrounds a segment along one axis, given by its lower and upper end.
PUDDLES = (((0.1, 0.75), (0.45, 0.75)), ((0.45, 0.4), (0.45, 0.8)))
PUDDLE_RADIUS = 0.1
COST_PER_DEPTH = 400.0


def start(n: int, rng: np.random.Generator) -> Array:
    return rng.uniform(0.0, 0.05, (n, 2))


def step(states: Array, actions: IntArray, rng: np.random.Generator) -> tuple[Array, Array, BoolArray]:
    """Move north (0), east (1), south (2) or west (3), and pay for the place reached."""
    moved = np.clip(states + MOVES[actions] + rng.normal(0.0, MOVE_NOISE, states.shape), 0.0, 1.0)
    x, y = moved.T
    rewards = np.full(len(states), -1.0)
    for (left, bottom), (right, top) in PUDDLES:
        distance = np.sqrt((x - np.clip(x, left, right)) ** 2 + (y - np.clip(y, bottom, top)) ** 2)
        rewards -= COST_PER_DEPTH * np.maximum(PUDDLE_RADIUS - distance, 0.0)
    return moved, rewards, x + y > 1.9


def policy(states: Array, rng: np.random.Generator) -> IntArray:
    """Go north or east with equal chance."""
    return rng.integers(2, size=len(states))


PUDDLE_WORLD = Domain(n_actions=len(MOVES), start=start, step=step, policy=policy)


class PuddleWorldEnv(gym.Env[Array, int | np.integer[Any]]):
    """Reach the far corner of the unit square, where the straight way leads through two puddles.

    Observations:
        The position `(x, y)`, in `[0, 1]^2`.

    Actions:
        North (0), east (1), south (2) or west (3), by 0.05, with Gaussian noise of deviation 0.01
        on each axis.

    Rewards:
        -1 a step, less 400 times the depth of the new position in each puddle. The puddles have radius 0.1,
        round the segments (0.1, 0.75)-(0.45, 0.75) and (0.45, 0.4)-(0.45, 0.8).

    Episodes:
        Start uniformly in `[0, 0.05]^2`, and terminate once `x + y > 1.9`.
    """

    def __init__(self, render_mode: None = None) -> None:
        if render_mode is not None:
            raise ValueError(f"Puddle World does not render. Use render_mode=None, not {render_mode!r}.")
        self.observation_space = gym.spaces.Box(0.0, 1.0, (2,), np.float64)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self._states: Array | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        refuse_chosen_state(options, "Puddle World")
        super().reset(seed=seed)
        self._states = start(1, self.np_random)
        return self._states[0].copy(), {}

    def step(self, action: int | np.integer[Any]) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self._states is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if action not in self.action_space:
            raise ValueError(f"Action {action!r} is outside the space. Use an integer from 0 to 3.")
        self._states, rewards, terminated = step(self._states, np.array([int(action)]), self.np_random)
        return self._states[0].copy(), float(rewards[0]), bool(terminated[0]), False, {}
