"""The budget and the history of a problem, whether its steps are taken now or were recorded."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from gymnasium.error import ResetNeeded

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, IntArray
from sparse_envs.batch import Batch, Copies, Start, Step, check_actions
from sparse_harness.contract.spec import ProblemSpec, as_images, as_rows, is_image
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import ImageRows, Windows, spans
from sparse_harness.errors import BudgetExhausted, Unsupported

MAX_COPIES = 4096
# A fit takes fewer steps if their windows would hold more numbers than this, as those of images do.
MAX_WINDOWED_VALUES = 2**26
_FRAMES = ("observations", "next_observations")


class StepArrays(NamedTuple):
    """What a fit needs of a history, in any order: three of the columns of `Transitions`, or its windows."""

    observations: Array | ImageRows | Windows
    inputs: Array
    next_observations: Array | ImageRows | Windows

    @classmethod
    def of(cls, source: "Ledger | Transitions", window: int) -> "StepArrays":
        """Return views of the steps. With a `window` above 1, of those that have a whole one before them."""
        columns = source.rows(0, source.n_steps) if isinstance(source, Ledger) else vars(source)
        before, inputs, after = (columns[name] for name in cls._fields)
        if window == 1:
            are_images = is_image(before.shape[1:])
            return (
                cls(ImageRows(before), inputs, ImageRows(after)) if are_images else cls(before, inputs, after)
            )
        if isinstance(source, Ledger):
            order = np.argsort(columns["episodes"], kind="stable")
            continues = np.diff(columns["episodes"][order], prepend=-1) == 0
        else:
            order, continues = np.arange(len(source)), source.continues()
        rows = order[spans(continues, window)]
        rows = rows[:: rows.size * before[:1].size // MAX_WINDOWED_VALUES + 1]
        earlier, later = (Windows(before, inputs, after, part) for part in (rows[:, :-1], rows[:, 1:]))
        return cls(earlier, inputs[rows[:, -1]], later)


class Ledger:
    """Counts and records all the steps taken in the batches that it opens.

    In a run there are two: the learner's, and the harness's own, which alone is trusted. Both keep images as
    bytes, since a machine is slow to hand over fresh memory.
    """

    def __init__(self, spec: ProblemSpec, open_batch: Callable[[int], Batch]) -> None:
        self.spec = spec
        self.n_steps = 0
        self.n_resets = 0
        self._open_batch = open_batch
        shape = spec.observation_shape
        no_observations = np.empty((0, *shape), np.uint8 if is_image(shape) else np.float64)
        self._columns: dict[str, Any] = {
            "observations": no_observations,
            "inputs": np.empty((0, spec.n_inputs)),
            "next_observations": no_observations,
            "actions": np.empty(0, np.int64) if spec.box is None else np.empty((0, spec.n_inputs)),
            "action_masks": np.empty((0, spec.n_actions), bool),
            "rewards": np.empty(0),
            "terminated": np.empty(0, bool),
            "truncated": np.empty(0, bool),
            "episodes": np.empty(0, np.int64),
        }

    @property
    def remaining(self) -> int:
        """The steps left in the budget."""
        return self.spec.budget - self.n_steps

    @cached_property
    def bytes_per_step(self) -> int:
        """The memory that one step takes in the history."""
        columns = self.history(self.n_steps)
        return sum(
            getattr(columns, name).itemsize * math.prod(c.shape[1:]) for name, c in self._columns.items()
        )

    def open(self, n_copies: int) -> "MeteredBatch":
        """Return new copies of the world that draw on this budget."""
        n_copies = check_count("n_copies", n_copies, 1, MAX_COPIES)
        return MeteredBatch(self, self._open_batch(n_copies), n_copies)

    def history(self, first_step: int = 0) -> Transitions:
        """Return a copy of the steps from `first_step` on, ordered by episode."""
        order = first_step + np.argsort(self._columns["episodes"][first_step : self.n_steps], kind="stable")
        columns = {name: column.take(order, axis=0) for name, column in self._columns.items()}
        columns |= {name: as_rows(columns[name]) for name in _FRAMES}
        return Transitions._trusted(columns, self.spec.observation_shape)

    def rows(self, first_step: int, n_rows: int) -> dict[str, Any]:
        """Return views of some steps in the order taken, as `record` takes them."""
        return {name: column[first_step : first_step + n_rows] for name, column in self._columns.items()}

    def require(self, n_steps: int) -> None:
        """Raise `BudgetExhausted` unless `n_steps` more fit in the budget."""
        if n_steps > self.remaining:
            raise BudgetExhausted(
                f"{n_steps:,} more step(s) would pass the budget of {self.spec.budget:,}, of which "
                f"{self.remaining:,} remain. Watch problem.remaining, or catch BudgetExhausted."
            )

    def record(self, n_rows: int, **rows: Any) -> None:
        """Append `n_rows` steps, given as one array for each column of `Transitions`."""
        start, stop = self.n_steps, self.n_steps + n_rows
        if stop > len(self._columns["rewards"]):
            capacity = min(self.spec.budget, max(4 * stop, 16_384))
            for name, column in self._columns.items():
                self._columns[name] = np.empty((capacity, *column.shape[1:]), column.dtype)
                self._columns[name][:start] = column[:start]
        shape = self.spec.observation_shape
        if is_image(shape) and rows["observations"].dtype != np.uint8:
            rows |= {name: as_images(rows[name], shape) for name in _FRAMES}
        for name, column in self._columns.items():
            column[start:stop] = rows[name]
        self.n_steps = stop


class MeteredBatch:
    """A `Batch` that checks every request, charges it to a ledger, and records it there."""

    def __init__(self, ledger: Ledger, batch: Batch, n_copies: int) -> None:
        self._ledger, self._batch = ledger, batch
        self._space = ledger.spec.action_space()
        self._indices = np.arange(n_copies)
        self._live = np.zeros(n_copies, dtype=bool)
        self._episodes = np.zeros(n_copies, dtype=np.int64)
        self._observations = np.empty((n_copies, ledger.spec.n_obs), ledger.spec.observation_space().dtype)
        self._masks = np.ones((n_copies, ledger.spec.n_actions), dtype=bool)

    def reset(self, copies: Copies) -> Start:
        """Start new episodes, or raise `BudgetExhausted` if the resets would outnumber the budget."""
        ledger, n = self._ledger, len(self._chosen(copies))
        if ledger.n_resets + n > ledger.spec.budget:
            raise BudgetExhausted(f"Resets are capped at the budget, {ledger.spec.budget:,}, as steps are.")
        start = self._batch.reset(copies)
        self._episodes[copies] = ledger.n_resets + np.arange(n)
        ledger.n_resets += n
        self._live[copies] = True
        self._see(copies, start)
        return start

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one step in each of `copies`, with a row of `actions` each.

        Raises:
            ValueError: for an action outside the space, or a copy that is named twice.
            BudgetExhausted: if the steps do not fit in the budget.
            ResetNeeded: if a copy has no episode under way.
        """
        n = len(self._chosen(copies))
        actions = check_actions(actions, n, self._space)
        self._ledger.require(n)
        if np.count_nonzero(self._live[copies]) < n:
            raise ResetNeeded("No episode is under way. Call reset before step.")
        step = self._batch.step(copies, actions)
        self._ledger.record(
            n,
            observations=self._observations[copies],
            inputs=step.inputs,
            next_observations=step.observations,
            actions=actions if self._ledger.spec.box is None else actions.reshape(n, -1),
            action_masks=self._masks[copies],
            rewards=step.rewards,
            terminated=step.terminated,
            truncated=step.truncated,
            episodes=self._episodes[copies],
        )
        self._live[copies] = ~(step.terminated | step.truncated)
        self._see(copies, step)
        return step

    def _chosen(self, copies: Copies) -> IntArray:
        chosen = self._indices[copies]
        if not isinstance(copies, slice) and (not len(chosen) or (chosen[1:] <= chosen[:-1]).any()):
            raise ValueError("Name each copy once, in rising order.")
        return chosen

    def _see(self, copies: Copies, seen: Start | Step) -> None:
        self._observations[copies] = seen.observations
        if seen.masks is not None:
            self._masks[copies] = seen.masks


class Recording(Ledger):
    """A ledger whose steps have all been taken already, and are read in order."""

    def __init__(self, spec: ProblemSpec, data: Transitions) -> None:
        super().__init__(spec, refuse_interaction)
        self._data = data

    def read(self, n_steps: int | None, n_episodes: int | None) -> Transitions:
        """Return the next `n_steps`, or else the next `n_episodes`. Raise `BudgetExhausted` past the end."""
        first = self.n_steps
        if n_steps is None:
            episodes = self._data.episodes[first:]
            lengths = np.append(np.flatnonzero(np.diff(episodes)) + 1, len(episodes))
            if n_episodes is None or n_episodes > len(lengths):
                raise BudgetExhausted(f"The recording has only {len(lengths)} episode(s) left.")
            n_steps = int(lengths[n_episodes - 1])
        self.n_steps += n_steps
        return self.history(first)

    def history(self, first_step: int = 0) -> Transitions:
        """Return a copy of the steps read so far, from `first_step` on."""
        return self._data[np.arange(first_step, self.n_steps)]


def refuse_interaction(n_copies: int = 1) -> NoReturn:
    """Raise `Unsupported`, in place of opening an environment."""
    raise Unsupported("This problem is a recording: it has no environment, and collect takes no policy.")


def recording_spec(
    data: Transitions, *, n_latents: int | None, discount: float, seed: int, window: int = 1
) -> ProblemSpec:
    """Describe a recording, or raise `ValueError` if it is too short to fit a model to."""
    if not isinstance(data, Transitions):
        raise ValueError(
            f"Expected Transitions, but got a {type(data).__name__}. "
            "Use Transitions(observations, inputs, next_observations) or Transitions.load(path)."
        )
    n_obs, n_inputs = data.observations.shape[1], data.inputs.shape[1]
    # No model of images is a regression on their pixels.
    if len(data) < (needed := n_inputs + 2 + (0 if is_image(data.observation_shape) else n_obs)):
        raise ValueError(
            f"The recording has too few rows: {len(data)}. A model of {n_obs} observations and {n_inputs} "
            f"inputs needs at least {needed}."
        )
    return ProblemSpec(
        observation_shape=data.observation_shape,
        n_actions=data.action_masks.shape[1],
        n_inputs=n_inputs,
        n_latents=n_latents,
        horizon=int(np.unique(data.episodes, return_counts=True)[1].max()),
        budget=len(data),
        window=window,
        discount=discount,
        seed=seed,
    )
