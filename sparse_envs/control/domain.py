"""An episodic, undiscounted domain under a fixed policy, with many episodes played at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparse_envs.arrays import Array, BoolArray, IntArray

MAX_EPISODE_STEPS = 10_000
# Fixed, since it decides which random numbers an episode gets.
EPISODES_PER_BATCH = 64


class PolicySteps(NamedTuple):
    """Steps of the policy, one a row."""

    episodes: IntArray
    states: Array
    actions: IntArray
    rewards: Array
    next_states: Array
    terminated: BoolArray

    def take(self, rows: slice | NDArray[Any]) -> "PolicySteps":
        return PolicySteps(*(column[rows] for column in self))  # type: ignore[arg-type]

    def returns(self) -> Array:
        """Return each row's sum of rewards to the end of its episode. Episodes must be whole and in order."""
        to_go = np.append(np.cumsum(self.rewards[::-1])[::-1], 0.0)
        return to_go[:-1] - to_go[np.searchsorted(self.episodes, self.episodes, side="right")]


@dataclass(frozen=True)
class Domain:
    """Dynamics and a policy, as functions of `(n, n_dimensions)` arrays of states.

    Attributes:
        start: `(n, rng) -> states`.
        step: `(states, actions, rng) -> (next_states, rewards, terminated)`.
        policy: `(states, rng) -> actions`.
    """

    n_actions: int
    start: Callable[[int, np.random.Generator], Array]
    step: Callable[[Array, IntArray, np.random.Generator], tuple[Array, Array, BoolArray]]
    policy: Callable[[Array, np.random.Generator], IntArray]

    def sample(self, n_steps: int, rng: np.random.Generator) -> PolicySteps:
        """Play the fewest whole episodes that hold `n_steps` steps, and return them one after another."""
        parts: list[PolicySteps] = []
        n_played = n_episodes = 0
        while n_played < n_steps:
            for part in self._play(self.start(EPISODES_PER_BATCH, rng), rng):
                parts.append(part._replace(episodes=part.episodes + n_episodes))
                n_played += len(part.episodes)
            n_episodes += EPISODES_PER_BATCH
        steps = PolicySteps(*map(np.concatenate, zip(*parts, strict=True)))
        steps = steps.take(np.argsort(steps.episodes, kind="stable"))
        return steps.take(steps.episodes <= steps.episodes[n_steps - 1])

    def rollout_returns(self, states: Array, rng: np.random.Generator) -> Array:
        """Play one episode from each state, and return the `(n,)` sums of rewards."""
        returns = np.zeros(len(states))
        for part in self._play(states, rng):
            returns[part.episodes] += part.rewards
        return returns

    def _play(self, states: Array, rng: np.random.Generator) -> Iterator[PolicySteps]:
        """Yield, for each time step, the steps of the episodes that are still running."""
        running = np.arange(len(states))
        for _ in range(MAX_EPISODE_STEPS):
            actions = self.policy(states, rng)
            next_states, rewards, terminated = self.step(states, actions, rng)
            yield PolicySteps(running, states, actions, rewards, next_states, terminated)
            if terminated.all():
                return
            running, states = running[~terminated], next_states.compress(~terminated, axis=0)
        raise RuntimeError(f"An episode ran past {MAX_EPISODE_STEPS} steps, so its return is unknown.")


def with_random_actions(actions: IntArray, n_actions: int, rng: np.random.Generator) -> IntArray:
    """Replace each action, with probability 0.1, by a uniform one."""
    draws = rng.integers(10 * n_actions, size=len(actions))
    return np.where(draws < n_actions, draws, actions)
