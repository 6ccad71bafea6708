"""A lock that only deliberate exploring opens: each counter moves only while the one before is high."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.draws import world_stream
from sparse_envs.dynamics.equations import EquationDynamics
from sparse_envs.dynamics.linear.counters import last_true, open_counters
from sparse_envs.dynamics.linear.system import LinearDynamics

# A counter is high from this value on. A random walk takes about its square in steps to get there.
HIGH = 8
# The covering policy takes 10 steps to open a counter, which leaves 4 a counter for moving them all.
STEPS_PER_COUNTER = 14
ADVANCE_PROBABILITY = 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class CombinationLock(LinearDynamics):
    """`A_s = I`. Each counter has one action that adds 1 to it and one that takes 1 away."""

    masked = True

    def legal(self, states: Array) -> BoolArray:
        """Return the `(..., n_actions)` masks: a counter's actions are legal while the one before is high."""
        return open_counters(states, HIGH)[..., self._counter_of_action]

    def rewards(self, states: Array, actions: Any) -> Any:
        """Return 1 where the last counter is high, and otherwise 0."""
        return (states[..., -1] >= HIGH) * 1.0

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Play uniformly; but while the last counter is shut, raise the furthest open one four times in five.

        Counters that it has passed are left to wander, so that they do not all rise together.
        """
        furthest = last_true(masks[:, self._up_action])
        advance = (furthest < self.n_latents - 1) & (rng.random(len(masks)) < ADVANCE_PROBABILITY)
        return np.where(advance, self._up_action[furthest], self.actions.uniform(masks, rng))

    def state_scales(self, world_seed: int) -> tuple[Array, Array]:
        """Return each latent's mean and deviation under the covering policy: uniform play opens nothing."""
        return EquationDynamics.state_scales(self, world_seed)

    @cached_property
    def _counter_of_action(self) -> IntArray:
        return abs(self.A_a).argmax(axis=0)

    @cached_property
    def _up_action(self) -> IntArray:
        return self.A_a.argmax(axis=1)


def draw_combination(world_seed: int, n_latents: int) -> Array:
    """Return `A_a`, of shape `(n_latents, 2 * n_latents)`, with its up and down actions in a random order."""
    effects = np.hstack([np.eye(n_latents, dtype=int), -np.eye(n_latents, dtype=int)])
    return effects[:, world_stream(world_seed, "dynamics").permutation(2 * n_latents)].astype(float)
