"""Cuts the rows of a table into steps."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arguments import check_choice, check_count
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.logs.cells import labels, numbers
from sparse_harness.logs.tables import MAX_CELLS, Columns, read_columns


class TableSteps(NamedTuple):
    """The steps of a table.

    Attributes:
        arguments: for `Transitions`.
        states, row_numbers: each observation at which a step starts or ends, and the number of its row.
    """

    arguments: dict[str, Any]
    states: Array
    row_numbers: IntArray


def table_steps(
    table: Any,
    observations: str | Iterable[Any],
    inputs: str | Iterable[Any],
    *,
    episode: Any,
    every: int,
    delay: int,
    decimal: str | None,
) -> TableSteps:
    """Cut a table as `Transitions.from_table` describes, or raise a `UsageError`."""
    seen, driving = ([names] if isinstance(names, str) else list(names) for names in (observations, inputs))
    _check_options(seen, every, delay, decimal)
    columns = read_columns(table, [*seen, *driving, *([] if episode is None else [episode])], decimal)
    states, controls = np.hsplit(numbers(columns, [*seen, *driving], decimal), [len(seen)])
    codes = np.zeros(len(states), int) if episode is None else labels(columns, episode)
    is_gap = np.isnan(states).any(axis=1) | (codes < 0)
    starts = _starts(columns, episode, codes, is_gap, every, delay)
    starts = starts[~_any_within(is_gap, starts, every + 1)]
    starts = starts[~_any_within(np.isnan(controls.sum(axis=1)), starts - delay, every)]
    if not len(starts):
        raise UsageError(
            f"The table has no whole step. With every={every} and delay={delay}, one takes "
            f"{every + delay + 1:,} rows of one episode without a gap, and there are {len(states):,} in all."
        )
    arguments = {
        "observations": states[starts],
        "inputs": _means(controls, starts - delay, every),
        "next_observations": states[starts + every],
        "episodes": np.cumsum(np.diff(starts, prepend=starts[0] - every) != every),
        "observation_names": [str(name) for name in seen],
        "input_names": [str(name) for name in driving],
    }
    rows = np.union1d(starts, starts + every)
    return TableSteps(arguments, states[rows], columns.row_numbers[rows])


def _check_options(observations: Sequence[Any], every: int, delay: int, decimal: str | None) -> None:
    if not observations:
        raise UsageError("Name at least one column of observations.")
    try:
        check_count("every", every, 1, MAX_CELLS)
        check_count("delay", delay, 0, MAX_CELLS)
        check_choice("decimal", "." if decimal is None else decimal, (".", ","))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _starts(
    columns: Columns, episode: Any, codes: IntArray, is_gap: BoolArray, every: int, delay: int
) -> IntArray:
    """Return the rows at which steps start: every `every`, from `delay` rows into each episode."""
    rows = np.flatnonzero(~is_gap)
    if not len(rows):
        return rows
    changes = np.flatnonzero(np.diff(codes[rows])) + 1
    firsts = rows[np.append(0, changes)]
    lasts = rows[np.append(changes, len(rows)) - 1]
    is_return = np.ones(len(firsts), bool)
    is_return[np.unique(codes[firsts], return_index=True)[1]] = False
    if is_return.any():
        raise UsageError(
            f"An earlier episode comes back in {columns.place(episode, firsts[is_return][0])}. Sort the rows "
            "by episode and then by time, or give each episode its own label."
        )
    episodes = zip(firsts, lasts, strict=True)
    return np.concatenate([np.arange(first + delay, last - every + 1, every) for first, last in episodes])


def _any_within(marks: BoolArray, firsts: IntArray, n_rows: int) -> BoolArray:
    counts = np.append(0, marks.cumsum())
    return counts[firsts + n_rows] > counts[firsts]


def _means(values: Array, firsts: IntArray, n_rows: int) -> Array:
    """Add the rows in order, so that a task's hash does not depend on how a NumPy release groups a sum."""
    return values[firsts[:, None] + np.arange(n_rows)].cumsum(axis=1)[:, -1] / n_rows
