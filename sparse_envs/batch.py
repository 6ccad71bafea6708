"""The batched reset and step that every kind of world offers."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sparse_envs.arrays import Array, BoolArray, IntArray, as_array

# Which copies a call is about: their distinct indices, or `ALL`.
Copies = IntArray | slice
ALL = slice(None)


class Start(NamedTuple):
    """The first observations of new episodes. `masks` is None where every action is always legal."""

    observations: NDArray[Any]
    masks: BoolArray | None


class Step(NamedTuple):
    """One step of some copies, a row each. `masks` goes with the new observations."""

    observations: NDArray[Any]
    rewards: Array
    terminated: BoolArray
    truncated: BoolArray
    inputs: Array
    masks: BoolArray | None


class Batch(Protocol):
    """Copies of one world. The caller checks the actions, and resets a copy whose episode has ended.

    Every returned array is new, and belongs to the caller.
    """

    def reset(self, copies: Copies) -> Start:
        """Start new episodes in `copies`."""

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one action in each of `copies`."""


class WorldBatch(Batch, Protocol):
    """The batch of a world, which also knows the truth. No learner is given one."""

    def latents(self, copies: Copies) -> Array:
        """Return the `(n, n_latents)` true current states of `copies`."""


def observation_space(n_obs: int) -> spaces.Space[Any]:
    """Return the observation space of any world whose observations are vectors of length `n_obs`."""
    # Under huge finite bounds, wrappers that rescale or bin would silently make all observations equal.
    return spaces.Box(-np.inf, np.inf, (n_obs,), np.float64)


def check_actions(actions: Any, n_rows: int, space: spaces.Space[Any]) -> Any:
    """Return `actions` as an array, if it holds `n_rows` actions of `space`, a `Discrete` or a `Box`.

    Raises:
        ValueError: for another shape, a discrete action outside the space, or one that is not finite.
    """
    array = as_array(actions)
    if not isinstance(space, spaces.Discrete):
        is_real = array.dtype.kind in "biuf"
        if array.shape == (n_rows, *(space.shape or ())) and is_real and np.isfinite(array).all():
            return array.astype(space.dtype)
    elif array.shape == (n_rows,) and array.dtype.kind in "iu":
        array = array.astype(np.int64, copy=False)
        # Seen as unsigned, a negative action is a huge one, so one pass finds both faults.
        unsigned = array.view(np.uint64)
        if unsigned.item(unsigned.argmax()) < space.n:
            return array
    got = np.array2string(array, threshold=8, separator=", ")
    raise ValueError(f"Expected {n_rows} action(s) from {space}, but got {got} of shape {array.shape}.")


def uniform_actions(masks: BoolArray, rng: np.random.Generator) -> IntArray:
    """Return one action for each row of `masks`, uniformly among its legal ones."""
    draws = rng.random(len(masks))
    if masks.all():
        return (draws * masks.shape[1]).astype(np.int64)
    counts = masks.cumsum(axis=1)
    return (counts > (draws * counts[:, -1])[:, None]).argmax(axis=1)
