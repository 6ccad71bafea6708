"""Windows: the last few frames and the inputs between them, which a decoder with a memory reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.contract.spec import as_rows

MAX_WINDOW = 100


@dataclass(frozen=True)
class ImageRows:
    """`uint8` images that become rows only when asked for, since those take four times the memory."""

    images: Any

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, chosen: slice | IntArray) -> Array:
        return as_rows(self.images[chosen])


@dataclass(frozen=True)
class Windows:
    """Windows that are gathered only when asked for, since overlapping ones repeat each frame many times.

    Attributes:
        observations, inputs, next_observations: a row for each step. Frames may be rows, or `uint8` images.
        steps: `(n_windows, window - 1)`, the consecutive steps of each window.
    """

    observations: Any
    inputs: Array
    next_observations: Any
    steps: IntArray

    def arrays(self) -> tuple[Array, Array]:
        """Return `(n_windows, window, n_obs)` frames and `(n_windows, window - 1, n_inputs)` inputs."""
        parts = self.observations[self.steps], self.next_observations[self.steps[:, -1:]]
        frames = np.concatenate(parts, axis=1)
        rows = as_rows(frames.reshape(-1, *frames.shape[2:]))
        return rows.reshape(*frames.shape[:2], rows.shape[1]), self.inputs[self.steps]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, chosen: slice | IntArray) -> Array:
        """Return some of the windows as `flat_rows`, so that they can stand where an array of rows does."""
        return flat_rows(*replace(self, steps=self.steps[chosen]).arrays())


def flat_rows(frames: Array, inputs: Array) -> Array:
    """Return each window as one row, in the precision of its frames: the frames, and then the inputs."""
    parts = [part.reshape(len(part), part.shape[1] * part.shape[2]) for part in (frames, inputs)]
    return np.concatenate(parts, axis=1, dtype=frames.dtype)


def from_flat_rows(rows: Array, window: int, n_inputs: int) -> tuple[Array, Array]:
    """Undo `flat_rows`. The inputs come back as float64."""
    frames, inputs = np.split(rows, [rows.shape[1] - (window - 1) * n_inputs], axis=1)
    inputs = inputs.reshape(len(rows), window - 1, n_inputs).astype(float)
    return frames.reshape(len(rows), window, -1), inputs


def spans(continues: BoolArray, n_steps: int) -> IntArray:
    """Return the `(n_spans, n_steps)` numbers of all the runs of that many steps with no break among them.

    Args:
        continues: for each step, whether it starts where the one before it ends.

    >>> spans(np.array([False, True, True, False, True]), 2).tolist()
    [[0, 1], [1, 2], [3, 4]]
    """
    numbers = np.arange(len(continues))
    ages = numbers - np.maximum.accumulate(numbers * ~continues)
    return np.flatnonzero(ages >= n_steps - 1)[:, None] + np.arange(1 - n_steps, 1)
