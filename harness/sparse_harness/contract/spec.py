"""All that a learner is told about its problem, and the form in which it gets images.

An image is a flat `float32` row from 0 to 1, so that any learner can run on it.
"""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from sparse_envs.action_spaces import Discrete
from sparse_envs.arrays import Array
from sparse_envs.batch import Batch, Copies, Start, Step, observation_space


def is_image(observation_shape: tuple[int, ...]) -> bool:
    """Whether observations of this shape are `(height, width, channels)` images, and not vectors."""
    return len(observation_shape) == 3


def as_rows(observations: NDArray[Any]) -> Array:
    """Turn `(N, height, width, channels)` `uint8` images into rows. `(N, n_obs)` vectors stay as they are.

    >>> as_rows(np.array([[[[0, 51, 255]]]], dtype=np.uint8))
    array([[0. , 0.2, 1. ]], dtype=float32)
    """
    if not is_image(observations.shape[1:]):
        return observations
    return observations.reshape(-1, math.prod(observations.shape[1:])) / np.float32(255)


def as_images(rows: Array, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Turn `(N, n_obs)` rows back into the nearest `(N, *shape)` `uint8` images."""
    return np.rint(rows * 255).astype(np.uint8).reshape(-1, *shape)


def as_shown(rows: Array, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return `(..., n_obs)` rows as files show them: images as `uint8` of their `shape`, and others as is."""
    return as_images(rows, shape).reshape(*rows.shape[:-1], *shape) if is_image(shape) else rows


class RowBatch:
    """A `Batch` that shows the observations of another as rows."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def reset(self, copies: Copies) -> Start:
        """Start new episodes in `copies`."""
        start = self._batch.reset(copies)
        return start._replace(observations=as_rows(start.observations))

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one action in each of `copies`."""
        step = self._batch.step(copies, actions)
        return step._replace(observations=as_rows(step.observations))


@dataclass(frozen=True, kw_only=True)
class ProblemSpec:
    """The public side of a problem. It crosses into the learner's process, so it holds nothing hidden.

    Attributes:
        observation_shape: `(n_obs,)`, or the shape of an image.
        window: the most frames that a decoder may read.
        box: the space of continuous actions, or None for `n_actions` discrete ones.
        action_seed: seeds uniform play, apart from `seed`, so that all learners get the same default data.
        parallel: whether `collect` may play many episodes at once.
    """

    observation_shape: tuple[int, ...]
    n_actions: int
    n_inputs: int
    n_latents: int | None
    horizon: int | None
    budget: int
    window: int = 1
    discount: float = 1.0
    seed: int = 0
    action_seed: int = 0
    box: gym.spaces.Box | None = None
    parallel: bool = True

    @property
    def n_obs(self) -> int:
        """The length of an observation's row."""
        return math.prod(self.observation_shape)

    def observation_space(self) -> gym.Space[Any]:
        """Return a new space of the observations' rows."""
        if is_image(self.observation_shape):
            return gym.spaces.Box(0, 1, (self.n_obs,), np.float32)
        return observation_space(self.n_obs)

    def action_space(self) -> gym.Space[Any]:
        """Return a new space, whose samples are seeded by `seed`."""
        if self.box is None:
            return Discrete(self.n_actions, seed=self.seed)
        return gym.spaces.Box(self.box.low, self.box.high, dtype=self.box.low.dtype.type, seed=self.seed)
