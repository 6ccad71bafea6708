"""What an agent may do: its Gymnasium spaces, and the input `u` that each action gives the dynamics.

The discrete spaces are Gymnasium's, except that `sample` also takes boolean masks, and not only `int8`.
"""

import operator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from sparse_envs.arguments import check_choice
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.batch import check_actions, uniform_actions


class Discrete(spaces.Discrete):  # type: ignore[type-arg,unused-ignore]
    """The actions of one environment."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Return a random action, which is a legal one if the `(n,)` `mask` marks any."""
        return super().sample(_as_int8(mask), probability)


class MultiDiscrete(spaces.MultiDiscrete):  # type: ignore[type-arg,unused-ignore]
    """An action for each copy in a vector environment."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Return a random action for each copy. `mask` is an array or a tuple, with a row for each."""
        return super().sample(None if mask is None else tuple(map(_as_int8, mask)), probability)


@batch_space.register(Discrete)
def _batched(space: Discrete, n: int = 1) -> MultiDiscrete:
    return MultiDiscrete(np.full(n, space.n), start=np.full(n, space.start), seed=deepcopy(space.np_random))


@dataclass(frozen=True)
class DiscreteActions:
    """One of `n` actions. Its input is the one-hot vector."""

    n: int

    @property
    def input_power(self) -> float:
        """The mean of `u @ u` under uniform play."""
        return 1.0

    def input_mean(self, matrix: Array) -> Array:
        """Return the mean of `matrix @ u` under uniform play."""
        return matrix.mean(axis=1)

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of these actions."""
        return Discrete(self.n)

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
        return self._one_hot[actions].copy() if type(actions) is int else self._one_hot.take(actions, axis=0)

    def uniform(self, masks: BoolArray, rng: np.random.Generator) -> IntArray:
        """Return one action for each row of the `(n_copies, n)` masks, uniformly among its legal ones."""
        return uniform_actions(masks, rng)

    @cached_property
    def _one_hot(self) -> Array:
        return np.eye(self.n)


@dataclass(frozen=True)
class ContinuousActions:
    """A `float32` vector of length `n`, with entries from `-bound` to `bound`. It is its own input."""

    n: int
    bound: float = 1.0

    @property
    def input_power(self) -> float:
        """The mean of `u @ u` under uniform play."""
        return self.n * self.bound**2 / 3

    def input_mean(self, matrix: Array) -> Array:
        """Return the mean of `matrix @ u` under uniform play."""
        return np.zeros(len(matrix))

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of these actions."""
        return spaces.Box(-self.bound, self.bound, (self.n,), np.float32)

    def checked(self, action: Any) -> Array:
        """Return one action as an array. Raise a `ValueError` unless it is `n` numbers."""
        if type(action) is np.ndarray and action.shape == (self.n,) and action.dtype == np.float32:
            return action  # Whether it is finite, `inputs` will find.
        return check_actions([action], 1, self._space)[0]

    def inputs(self, actions: Any) -> Array:
        """Return `(..., n)` actions as their inputs. Raise a `ValueError` if one is out of bounds."""
        given = np.asarray(actions)
        sizes = abs(given)
        if sizes.size and not sizes.item(sizes.argmax()) <= self.bound:  # Faster than `max`, also on NaN.
            raise ValueError(
                f"An action has an entry of size {sizes.max():.7g}, so it is not in {self.space()}. "
                "Clip it, for example with np.clip or gymnasium.wrappers.ClipAction."
            )
        return given.astype(np.float64)

    def uniform(self, masks: BoolArray, rng: np.random.Generator) -> Array:
        """Return `(n_copies, n)` uniform actions. Of `masks` only the number of rows counts."""
        return rng.uniform(-self.bound, self.bound, (len(masks), self.n)).astype(np.float32)

    @cached_property
    def _space(self) -> spaces.Space[Any]:
        return self.space()


Actions = DiscreteActions | ContinuousActions


def make_actions(kind: str, n: int) -> Actions:
    """Return the `n` actions that an environment's `actions` argument names, or raise a `ValueError`."""
    check_choice("actions", kind, ("discrete", "continuous"))
    return DiscreteActions(n) if kind == "discrete" else ContinuousActions(n)


def _as_int8(mask: Any) -> Any:
    return np.asarray(mask, np.int8) if np.asarray(mask).dtype == bool else mask
