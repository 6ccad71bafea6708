"""Recorded steps, in memory and on disk."""

import zipfile
import zlib
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import version_fault
from sparse_harness.numeric import finite_array, same_length

FORMAT_VERSION = 1
COLUMNS = (
    "observations",
    "inputs",
    "next_observations",
    "actions",
    "action_masks",
    "rewards",
    "terminated",
    "truncated",
    "episodes",
)


class Transitions:
    """Steps, one a row. No row crosses a reset, and an episode's rows are contiguous and in order.

    Attributes:
        observations: `(N, n_obs)`, before the step.
        inputs: `(N, n_inputs)`, the `u` that drove it. A system without inputs has no columns.
        next_observations: `(N, n_obs)`, after it.
        actions: `(N,)` discrete actions, or `(N, n_inputs)` continuous ones. By default, read off `inputs`.
        action_masks: `(N, n_actions)`, which actions were legal before the step. By default all.
        rewards, terminated, truncated: `(N,)`, as in Gymnasium. By default zero.
        episodes: `(N,)` ids. By default, a new episode starts where a row does not continue the last one.

    Raises:
        ValueError: for arrays that are not finite or do not fit each other, or an episode in two pieces.
    """

    observations: Array
    inputs: Array
    next_observations: Array
    actions: Any
    action_masks: BoolArray
    rewards: Array
    terminated: BoolArray
    truncated: BoolArray
    episodes: IntArray

    def __init__(
        self,
        observations: ArrayLike,
        inputs: ArrayLike,
        next_observations: ArrayLike,
        *,
        actions: ArrayLike | None = None,
        action_masks: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
    ) -> None:
        self.observations = _table("observations", observations)
        self.inputs = _table("inputs", inputs)
        self.next_observations = _table("next_observations", next_observations)
        same_length(
            observations=self.observations, inputs=self.inputs, next_observations=self.next_observations
        )
        if self.observations.shape != self.next_observations.shape or not self.observations.shape[1]:
            raise ValueError(
                f"observations has shape {self.observations.shape} and next_observations "
                f"{self.next_observations.shape}. Give both the same columns, at least one."
            )
        n = len(self)
        self.action_masks = self._column("action_masks", action_masks, np.ones(self.inputs.shape, bool))
        self.rewards = self._column("rewards", rewards, np.zeros(n))
        self.terminated = self._column("terminated", terminated, np.zeros(n, bool))
        self.truncated = self._column("truncated", truncated, np.zeros(n, bool))
        if actions is None:
            one_hot = np.isin(self.inputs, (0, 1)).all() and (self.inputs.sum(axis=1) == 1).all()
            actions = self.inputs.argmax(axis=1) if one_hot and n else self.inputs
        self.actions = self._column(
            "actions", actions, np.zeros(n, int) if np.ndim(actions) < 2 else self.inputs
        )
        self.episodes = self._column(
            "episodes", self._chains() if episodes is None else episodes, np.zeros(n, int)
        )
        visits = np.append(self.episodes[:1], self.episodes[1:][self.episodes[1:] != self.episodes[:-1]])
        if len(set(visits.tolist())) < len(visits):
            raise ValueError("The rows of an episode are not contiguous. Sort them by episode, then by time.")

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> "Transitions":
        """Return some of the rows, which must keep each episode's rows together."""
        if isinstance(rows, int | np.integer):
            raise TypeError(
                f"Transitions take a slice or an array of rows. Use data[{rows}:{rows + 1 or ''}]."
            )
        return Transitions(**{name: getattr(self, name)[rows] for name in COLUMNS})

    def __repr__(self) -> str:
        n_obs, n_inputs = self.observations.shape[1], self.inputs.shape[1]
        return f"<Transitions: {len(self)} rows, n_obs={n_obs}, n_inputs={n_inputs}>"

    def split_episodes(self) -> list["Transitions"]:
        """Return the episodes one by one, in order."""
        starts = [0, *(np.flatnonzero(np.diff(self.episodes)) + 1), len(self)] if len(self) else []
        return [self[start:stop] for start, stop in pairwise(starts)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write an npz file to exactly `path`."""
        with open(path, "wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **{n: getattr(self, n) for n in COLUMNS})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Transitions":
        """Read a file from `save`, or any npz file whose arrays are named as the constructor's arguments.

        Raises:
            ValueError: if the file is damaged, of a later format, or holds other arrays.
        """
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            version = np.asarray(arrays.pop("format_version", FORMAT_VERSION)).tolist()
            if version != FORMAT_VERSION:
                raise ValueError(f"Its {version_fault('format_version', version, FORMAT_VERSION)}.")
            if missing := [name for name in COLUMNS[:3] if name not in arrays]:
                raise ValueError(f"It has no array {missing[0]!r}, only {sorted(arrays)}.")
            if extra := sorted(arrays.keys() - set(COLUMNS)):
                raise ValueError(f"Its array {extra[0]!r} is none of {', '.join(COLUMNS)}.")
            return cls(**arrays)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(
                f"{path} is damaged, or not an npz file ({error}). Write it with save."
            ) from None
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as transitions. {error}") from None

    def _column(self, name: str, values: Any, like: Any) -> Any:
        """Return `values` with the type and the number of axes of `like`, which is also their default."""
        if values is None:
            return like
        array = np.asarray(values)
        if array.dtype != like.dtype or array.ndim != like.ndim or array.dtype == np.float64:
            numbers = finite_array(name, values, like.ndim)
            array = numbers.astype(like.dtype, copy=False)
            if (array != numbers).any():
                raise ValueError(f"{name} must hold {'booleans' if like.dtype == bool else 'whole numbers'}.")
        same_length(observations=self.observations, **{name: array})
        return array

    def _chains(self) -> IntArray:
        breaks = np.zeros(len(self), dtype=bool)
        jumps = (self.observations[1:] != self.next_observations[:-1]).any(axis=1)
        breaks[1:] = jumps | self.terminated[:-1] | self.truncated[:-1]
        return breaks.cumsum()


def _table(name: str, values: Any) -> Array:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows, or fill them in.")
    if getattr(values, "ndim", 2) == 1:
        discrete = ", or np.eye(n_actions)[actions] for discrete actions" if name == "inputs" else ""
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but needs a column for each quantity. "
            f"Use {name}[:, None] for a single one{discrete}."
        )
    return finite_array(name, values, 2)
