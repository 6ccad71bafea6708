"""What an agent may do, and the input `u` that each action gives the dynamics."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.batch import uniform_actions


@dataclass(frozen=True)
class DiscreteActions:
    """One of `n` actions. Its input is the one-hot vector."""

    n: int

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of these actions."""
        return spaces.Discrete(self.n)

    def checked(self, action: Any) -> int:
        """Return one action as an `int`, legal or not. Raise a `ValueError` if it is outside the space."""
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < self.n:
            raise ValueError(f"The action {action!r} is not in {self.space()}.")
        return index

    def inputs(self, actions: Any) -> Array:
        """Return the `(..., n)` inputs of `(...)` actions."""
        return self._one_hot.take(actions, axis=0)

    def uniform(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Return one action for each row of the `(n_copies, n)` masks, uniformly among its legal ones."""
        return uniform_actions(masks, rng)

    @cached_property
    def _one_hot(self) -> Array:
        return np.eye(self.n)
