"""Dynamics whose latents are counters: `A_s = I`, and each action moves one of them by 1.

In the two locks a counter moves only while the one before is high. Only deliberate exploring opens the
combination lock.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.draws import world_stream
from sparse_envs.dynamics.base import EquationDynamics
from sparse_envs.dynamics.linear import LinearDynamics

# In `LockedIncrement` a counter is high, and opens the next one, from this value on.
UNLOCK_LEVEL = 4
# Turns the increment reward's 0 / 0 into 0, and is too small to change any other quotient.
_TINY = 1e-300

# The same in `CombinationLock`. A random walk takes about its square in steps to get there.
COMBINATION_LEVEL = 8
# The covering policy takes 10 steps to open a counter, which leaves 4 a counter for moving them all.
STEPS_PER_COUNTER = 14
ADVANCE_PROBABILITY = 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class Increment(LinearDynamics):
    """Action `k` adds 1 to latent `k`."""

    def rewards(self, states: Array, actions: Any) -> Any:
        """Return `(max(s) - s[action]) / (max(s) - min(s))`, or 0 where all latents are equal."""
        if states.ndim == 1:
            # On a few numbers, Python's own max is five times as fast as NumPy's.
            values = states.tolist()
            top = max(values)
            bottom = min(values)
            chosen = values[actions]
        else:
            top = np.maximum.reduce(states, axis=1)
            bottom = np.minimum.reduce(states, axis=1)
            chosen = states[np.arange(len(actions)), actions]
        return (top - chosen) / (top - bottom + _TINY)

    def _move(self, states: Array, actions: Any, inputs: Array) -> Array:
        if states.ndim == 1:
            return states + inputs
        moved = states.copy(order="F")
        moved[np.arange(len(actions)), actions] += 1
        return moved


@dataclass(frozen=True, eq=False, kw_only=True)
class Lock(LinearDynamics):
    """Counters whose actions are legal only while the counter before has reached `level`."""

    masked = True
    level: ClassVar[int]

    def legal(self, states: Array) -> BoolArray:
        """Return the `(..., n_actions)` masks of the legal actions."""
        gates, levels = self._gates
        if states.ndim == 1:
            return states[gates] >= levels
        is_open = (self.level <= states.T)[gates]
        is_open[gates < 0] = True
        return is_open.T

    def allows(self, states: Array, actions: Any) -> Any:
        """Return whether each of `(...)` actions is legal in its state."""
        gates, levels = self._gates
        held = states[gates[actions]] if states.ndim == 1 else states[np.arange(len(states)), gates[actions]]
        return held >= levels[actions]

    @cached_property
    def _gates(self) -> tuple[IntArray, Array]:
        """For each action, the counter that opens it and the level at which. The first is always open."""
        counters = abs(self.A_a).argmax(axis=0)
        return counters - 1, np.where(counters, self.level, -np.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class LockedIncrement(Lock, Increment):
    """As `Increment`, but action `k` is legal only once latent `k - 1` has reached `UNLOCK_LEVEL`."""

    level = UNLOCK_LEVEL

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Play uniformly; but while an action is locked, take the newest one nine times in ten."""
        uniform = self.actions.uniform(masks, rng)
        hurry = ~masks.all(axis=1) & (rng.random(len(masks)) < 0.9)
        return np.where(hurry, _last_true(masks), uniform)


@dataclass(frozen=True, eq=False, kw_only=True)
class CombinationLock(Lock):
    """`A_s = I`. Each counter has one action that adds 1 to it and one that takes 1 away."""

    level = COMBINATION_LEVEL

    def rewards(self, states: Array, actions: Any) -> Any:
        """Return 1 where the last counter is high, and otherwise 0."""
        is_high = states.T[-1] >= COMBINATION_LEVEL
        return is_high * 1.0 if states.ndim > 1 else float(is_high)

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Play uniformly; but while the last counter is shut, raise the furthest open one four times in five.

        Counters that it has passed are left to wander, so that they do not all rise together.
        """
        furthest = _last_true(masks[:, self._up_action])
        advance = (furthest < self.n_latents - 1) & (rng.random(len(masks)) < ADVANCE_PROBABILITY)
        return np.where(advance, self._up_action[furthest], self.actions.uniform(masks, rng))

    def state_scales(self, world_seed: int) -> tuple[Array, Array]:
        """Return each latent's mean and deviation under the covering policy: uniform play opens nothing."""
        return EquationDynamics.state_scales(self, world_seed)

    @cached_property
    def _up_action(self) -> IntArray:
        return self.A_a.argmax(axis=1)


def draw_combination(world_seed: int, n_latents: int) -> Array:
    """Return `A_a`, of shape `(n_latents, 2 * n_latents)`, with its up and down actions in a random order."""
    effects = np.hstack([np.eye(n_latents, dtype=int), -np.eye(n_latents, dtype=int)])
    return effects[:, world_stream(world_seed, "dynamics").permutation(2 * n_latents)].astype(float)


def _last_true(rows: BoolArray) -> IntArray:
    """Return the index of the last True in each row of a matrix."""
    return rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
