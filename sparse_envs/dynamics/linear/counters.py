"""Dynamics whose latents are counters: `A_s = I`, and each action moves one of them by 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.dynamics.linear.system import LinearDynamics

# A counter is high, and opens the next one, from this value on.
UNLOCK_LEVEL = 4
# Turns the increment reward's 0 / 0 into 0, and is too small to change any other quotient.
_TINY = 1e-300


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

    def _move(self, states: Array, inputs: Array) -> Array:
        return states + np.asfortranarray(inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class LockedIncrement(Increment):
    """As `Increment`, but action `k` is legal only once latent `k - 1` has reached `UNLOCK_LEVEL`."""

    masked = True

    def legal(self, states: Array) -> BoolArray:
        """Return the `(..., n_actions)` masks of the legal actions."""
        return open_counters(states, UNLOCK_LEVEL)

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Play uniformly; but while an action is locked, take the newest one nine times in ten."""
        uniform = self.actions.uniform(masks, rng)
        hurry = ~masks.all(axis=1) & (rng.random(len(masks)) < 0.9)
        return np.where(hurry, last_true(masks), uniform)


def open_counters(states: Array, level: float) -> BoolArray:
    """Mark, in `(..., n_latents)` states, the first counter and each that follows one of at least `level`."""
    is_open = np.ones(states.shape, dtype=bool)
    is_open[..., 1:] = states[..., :-1] >= level
    return is_open


def last_true(rows: BoolArray) -> IntArray:
    """Return the index of the last True in each row of a matrix."""
    return rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
