"""Recorded steps, in memory and in an npz file."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.contract.spec import as_images, as_rows, is_image
from sparse_harness.contract.transition_checks import (
    check_actions,
    check_same_order,
    column_names,
    is_one_hot,
    observation_table,
    table,
)
from sparse_harness.contract.windows import Windows, spans
from sparse_harness.errors import version_fault
from sparse_harness.files import replacing
from sparse_harness.numeric import as_numpy, finite_array, same_length

# Version 2 adds images and names. Other steps are still saved as version 1, which every release reads.
FORMAT_VERSION = 2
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
NAMES = ("observation_names", "input_names")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError)


class Transitions:
    """Recorded steps, one in each row. No row crosses a reset. An episode's rows are together, in order.

    Each argument is also an attribute. `len` counts the steps, and a slice or an index array picks some.

    Args:
        observations: `(N, n_obs)`, before the step. Images may be given as an `(N, height, width, channels)`
            array of `uint8`, or of floats from 0 to 1. They become flat `float32` rows from 0 to 1.
        inputs: `(N, n_inputs)`, the input `u` that drove the step. A system without inputs has no columns.
        next_observations: `(N, n_obs)`, after the step.
        actions: `(N,)` discrete actions, or `(N, n_inputs)` continuous ones. By default, read off `inputs`.
        action_masks: `(N, n_actions)`, which actions were legal before the step. By default all.
        rewards, terminated, truncated: `(N,)`, as in Gymnasium. By default zero.
        episodes: `(N,)` ids. By default, a new episode starts where a row does not continue the last one.
        observation_names, input_names: a name for each column, or None. By default, those of a data frame.

    Attributes:
        observation_shape: `(n_obs,)`, or the shape of an image.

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
    observation_shape: tuple[int, ...]
    observation_names: tuple[str, ...] | None = None
    input_names: tuple[str, ...] | None = None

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
        observation_names: Iterable[str] | None = None,
        input_names: Iterable[str] | None = None,
    ) -> None:
        self.observations, self.observation_shape = observation_table("observations", observations)
        self.inputs = table("inputs", inputs)
        self.next_observations, next_shape = observation_table("next_observations", next_observations)
        same_length(
            observations=self.observations, inputs=self.inputs, next_observations=self.next_observations
        )
        if self.observation_shape != next_shape or not self.observations.shape[1]:
            raise ValueError(
                f"observations has shape {(len(self), *self.observation_shape)} and next_observations "
                f"{(len(self), *next_shape)}. Give both the same columns, at least one."
            )
        check_same_order(observations, next_observations)
        self.observation_names = column_names(
            "observation_names", observation_names, observations, self.observations.shape[1]
        )
        self.input_names = column_names("input_names", input_names, inputs, self.inputs.shape[1])
        n = len(self)
        self.rewards = self._column("rewards", rewards, np.zeros(n))
        self.terminated = self._column("terminated", terminated, np.zeros(n, bool))
        self.truncated = self._column("truncated", truncated, np.zeros(n, bool))
        self._set_actions(actions, action_masks)
        self.episodes = self._column(
            "episodes", self._chains() if episodes is None else episodes, np.zeros(n, int)
        )
        self._check_episodes()
        check_actions(self.actions, self.inputs, None if action_masks is None else self.action_masks)

    @classmethod
    def from_table(
        cls,
        table: Any,
        observations: str | Iterable[str],
        inputs: str | Iterable[str] = (),
        *,
        episode: str | None = None,
        time: str | None = None,
        every: int = 1,
        delay: int = 0,
        decimal: str | None = None,
    ) -> "Transitions":
        """Cut a log into steps. A column or an index of times orders its rows, and sets its gaps and runs.

        A gap, a bad cell or a spike draws a warning with its row and column, and no step crosses it.

        Args:
            table: a data frame, or the path of a text file, a workbook or a Parquet file. A list of those is
                several runs.
            observations, inputs: names of columns, in any case and spacing. In a file, also numbers from 1.
            episode: a column whose text labels the episodes.
            time: the column of times, where that is unclear. `"none"` takes the rows as they stand.
            every: the rows that a step spans, without overlap. Its input is the mean over them.
            delay: the rows that an input takes to act.
            decimal: `"."` or `","`, the decimal mark. By default it is read from the cells.

        Raises:
            ValueError: for a file or a column that cannot be read, or if no step remains.
        """
        from sparse_harness.logs.steps import table_steps  # pandas is slow to import.

        steps = table_steps(
            table, observations, inputs, episode=episode, time=time, every=every, delay=delay, decimal=decimal
        )
        return cls(**steps.arguments)

    @classmethod
    def _trusted(cls, columns: Mapping[str, Any], observation_shape: tuple[int, ...]) -> "Transitions":
        """Wrap all the `COLUMNS` of steps that the harness took or has checked already, without a copy."""
        data = cls.__new__(cls)
        vars(data).update(columns, observation_shape=observation_shape)
        return data

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> "Transitions":
        """Return some of the rows, which must keep each episode's rows together."""
        if isinstance(rows, int | np.integer):
            raise TypeError(
                f"Transitions take a slice or an array of rows. Use data[{rows}:{rows + 1 or ''}]."
            )
        part = self._trusted({name: getattr(self, name)[rows] for name in COLUMNS}, self.observation_shape)
        vars(part).update({name: getattr(self, name) for name in NAMES})
        part._check_episodes()
        return part

    def __repr__(self) -> str:
        n_obs, n_inputs = self.observations.shape[1], self.inputs.shape[1]
        return f"<Transitions: {len(self)} rows, n_obs={n_obs}, n_inputs={n_inputs}>"

    def split_episodes(self) -> list["Transitions"]:
        """Return the episodes one by one, in order."""
        starts = [0, *(np.flatnonzero(np.diff(self.episodes)) + 1), len(self)] if len(self) else []
        return [self[start:stop] for start, stop in pairwise(starts)]

    def windows(self, window: int) -> tuple[Array, Array]:
        """Return all the windows of that many frames, in order. None crosses a reset or a gap.

        Returns:
            The `(N, window, n_obs)` observations, oldest first, and the `(N, window - 1, n_inputs)` inputs
            between them. An unbroken episode of `T` steps has `T + 2 - window` windows.

        Raises:
            ValueError: unless `window` is a whole number from 1.
        """
        continues = self.continues()
        if check_count("window", window, 1) > 1:
            steps = spans(continues, window - 1)
            return Windows(self.observations, self.inputs, self.next_observations, steps).arrays()
        firsts = np.flatnonzero(~continues)
        frames = np.insert(self.next_observations, firsts, self.observations[firsts], axis=0)
        return frames[:, None], np.empty((len(frames), 0, self.inputs.shape[1]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write an npz file to exactly `path`."""
        arrays = file_arrays(self)
        is_later = len(arrays) > len(COLUMNS) or is_image(self.observation_shape)
        with replacing(path) as file:
            np.savez_compressed(file, **arrays, format_version=2 if is_later else 1)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Transitions":
        """Read the file `path`: one from `save`, or any npz file with arrays named as the arguments are.

        Raises:
            ValueError: if the file is damaged, of a later format, or holds other arrays.
        """
        try:
            arrays, was_saved = _read_arrays(path)
            if not was_saved:
                return cls(**arrays)
            # What `save` wrote opens whole, also from a release that did not compare actions with inputs.
            unchecked = {name: arrays.pop(name) for name in ("actions", "action_masks")}
            data = cls(**arrays)
            data._set_actions(**unchecked)
            return data
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or not an npz file ({error}). Write it with save."
            ) from None
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as transitions. {error}") from None

    def _set_actions(self, actions: Any, action_masks: Any) -> None:
        self.action_masks = self._column("action_masks", action_masks, np.ones(self.inputs.shape, bool))
        if actions is None:
            discrete = len(self) and is_one_hot(self.inputs).all()
            actions = self.inputs.argmax(axis=1) if discrete else self.inputs
        is_column = len(getattr(actions, "columns", ())) == 1 < self.inputs.shape[1]
        like = np.zeros(len(self), int) if is_column or np.ndim(actions) < 2 else self.inputs
        self.actions = self._column("actions", actions, like)

    def _check_episodes(self) -> None:
        visits = np.append(self.episodes[:1], self.episodes[1:][self.episodes[1:] != self.episodes[:-1]])
        if len(set(visits.tolist())) < len(visits):
            raise ValueError("The rows of an episode are not contiguous. Sort them by episode, then by time.")

    def _column(self, name: str, values: Any, like: Any) -> Any:
        """Return `values` with the type and the number of axes of `like`, which is also their default."""
        if values is None:
            return like
        if like.ndim == 1 and len(getattr(values, "columns", ())) == 1:
            values = np.asarray(values)[:, 0]
        array = np.asarray(as_numpy(values))
        if (
            np.ma.is_masked(values)
            or array.dtype != like.dtype
            or array.ndim != like.ndim
            or array.dtype == np.float64
        ):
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

    def continues(self) -> BoolArray:
        """Return which steps start where the one before them ends, in the same episode.

        The two may differ by a thousandth of a usual step, as they do when each was decoded in its own batch.
        """
        continues: BoolArray = np.diff(self.episodes, prepend=self.episodes[:1] - 1) == 0
        continues[1:] &= ~(self.terminated | self.truncated)[:-1]
        unequal = np.flatnonzero(continues & (np.diff(self._chains(), prepend=0) != 0))
        if len(unequal):
            some = slice(None, None, len(self) // 1000 + 1)
            usual = abs(self.next_observations[some] - self.observations[some]).mean(axis=0)
            jumps = abs(self.observations[unequal] - self.next_observations[unequal - 1])
            continues[unequal] = (jumps <= 1e-3 * usual).all(axis=1)
        return continues


def file_arrays(data: Transitions) -> dict[str, Any]:
    """Return the `COLUMNS` and any `NAMES` of some steps, as their file holds them."""
    names = {
        name: np.array(labels, dtype=str) for name in NAMES if (labels := getattr(data, name)) is not None
    }
    arrays: dict[str, Any] = {name: getattr(data, name) for name in COLUMNS} | names
    if is_image(data.observation_shape):
        for name in ("observations", "next_observations"):
            images = as_images(arrays[name], data.observation_shape)
            is_exact = np.array_equal(as_rows(images), arrays[name])
            arrays[name] = images if is_exact else arrays[name].reshape(images.shape)
    return arrays


def _read_arrays(path: str | PathLike[str]) -> tuple[dict[str, Any], bool]:
    """Return a file's arrays by name, and whether `save` wrote it.

    Raises:
        ValueError: if it is of a later format, or holds other arrays. A damaged file raises one of `_DAMAGE`.
    """
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    was_saved = arrays.keys() >= {*COLUMNS, "format_version"}
    version = np.asarray(arrays.pop("format_version", 1)).tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"Its {version_fault('format_version', version, FORMAT_VERSION)}.")
    if missing := [name for name in COLUMNS[:3] if name not in arrays]:
        raise ValueError(f"It has no array {missing[0]!r}, only {sorted(arrays)}.")
    if extra := sorted(arrays.keys() - {*COLUMNS, *NAMES}):
        raise ValueError(f"Its array {extra[0]!r} is none of {', '.join((*COLUMNS, *NAMES))}.")
    return arrays, was_saved
