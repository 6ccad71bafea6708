"""Images as learners get them: flat `float32` rows from 0 to 1, so that any learner can run on them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse_envs.arrays import Array
from sparse_envs.batch import Batch, Copies, Start, Step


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
