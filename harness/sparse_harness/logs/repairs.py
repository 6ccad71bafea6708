"""Finds the values of a log that no sensor measured, and the angles that wrap, and warns of each."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.logs.tables import Table

# Loggers write these where they have no value.
CODES = (-99, -99.9, -999, -999.9, -999.25, -9999, -99999, -32768, 999, 999.9, 9999, 99999, 32767, 65535)
MIN_ROWS = 30
# A spike leaves and comes back within this many rows, by jumps this many times the large ones of its column.
MAX_SPIKE_ROWS = 3
SPIKE_JUMP = 5
# An input may well be a pulse, so it must also lie this many of its ranges away.
INPUT_SPIKE_RANGES = 20
# An observation's spike is its true answer if an input had one within this many rows before.
MAX_ANSWER_ROWS = 10
TURNS = (2 * np.pi, 360.0)


def repair(table: Table, names: Sequence[Any], values: Array, runs: list[IntArray], n_obs: int) -> None:
    """Make gaps of the false values among `(n_rows, len(names))`, and unwrap angles, in place.

    Args:
        runs: the rows of each run, in the order of time.
        n_obs: how many of the first columns are observations.
    """
    rows = np.concatenate(runs)
    run_numbers = np.repeat(np.arange(len(runs)), list(map(len, runs)))
    after_pulse = np.zeros(len(values), dtype=bool)
    for number in reversed(range(len(names))):
        name, column = names[number], values[:, number]
        _set_aside(table, name, column, rows[_are_codes(column[rows])], "a code for a missing value")
        known = np.isfinite(column[rows])
        own, is_first = rows[known], np.diff(run_numbers[known], prepend=-1) != 0
        if len(own) < MIN_ROWS:
            continue
        if number < n_obs:
            _unwrap(table, name, column, own, is_first)
            is_spike = _spikes(column[own], is_first, SPIKE_JUMP) & ~after_pulse[own]
        else:
            low, middle, high = np.quantile(column[own], [0.02, 0.5, 0.98])
            is_far = (abs(column[own] - middle) > INPUT_SPIKE_RANGES * (high - low)) & (high > low)
            is_spike = _spikes(column[own], is_first, SPIKE_JUMP) & is_far
            pulses = np.flatnonzero(_spikes(column[own], is_first, SPIKE_JUMP) & ~is_spike)
            after_pulse[own[(pulses[:, None] + np.arange(MAX_ANSWER_ROWS)).clip(max=len(own) - 1)]] = True
        if _large_jump(column[own]):
            _set_aside(table, name, column, own[is_spike], "far from the values around it")


def _set_aside(table: Table, name: Any, column: Array, rows: IntArray, what: str) -> None:
    if len(rows):
        also = f" The same goes for {table.rows(rows[1:])}." if len(rows) > 1 else ""
        warnings.warn(
            f"The cell in {table.place(name, rows[0])} holds {column[rows[0]]:g}, which is {what}, so its "
            f"row is set aside.{also}",
            stacklevel=2,
        )
        column[rows] = np.nan


def _are_codes(column: Array) -> BoolArray:
    """A code lies further from all other values than they do from each other."""
    is_code = np.isin(column, CODES) | (abs(column) >= 1e30)
    others = column[~is_code & np.isfinite(column)]
    if not is_code.any() or len(others) < MIN_ROWS or not np.ptp(others):
        return np.zeros_like(is_code)
    return is_code & (abs(column - others.mean()) > 2 * np.ptp(others))


def _large_jump(column: Array) -> float:
    """Return a size that all but a few of the column's changes stay below."""
    return float(np.quantile(abs(np.diff(column)), min(0.98, 1 - 6 / len(column)), method="lower"))


def _spikes(column: Array, is_first: BoolArray, factor: float) -> BoolArray:
    """Mark the values that stand far above, or far below, both their neighbours. A run's end has only one."""
    limit = factor * _large_jump(column)
    jumps = np.where(is_first, 0, np.diff(column, prepend=column[0]))
    jumps = np.append(jumps, np.zeros(MAX_SPIKE_ROWS + 1))
    is_first = np.append(is_first, np.ones(MAX_SPIKE_ROWS + 1, dtype=bool))
    is_spike = np.zeros(len(column), dtype=bool)
    for row in np.flatnonzero(abs(jumps) > limit):
        for length in range(1, MAX_SPIKE_ROWS + 1):
            # A true response dies away over several rows, and a spike is gone at once.
            comes_back = abs(jumps[row + length] + jumps[row]) < 0.2 * abs(jumps[row])
            if comes_back or (length == 1 and is_first[row + 1]):
                is_spike[row : row + length] = True
                break
    return is_spike


def _unwrap(table: Table, name: Any, column: Array, rows: IntArray, is_first: BoolArray) -> None:
    """An angle fills one turn, and each of its large jumps is a turn, give or take a usual step."""
    angles = column[rows]
    jumps = np.where(is_first, 0, np.diff(angles, prepend=angles[0]))
    for turn in TURNS:
        wraps = np.round(jumps / turn)
        if not wraps.any() or not 0.85 * turn < np.ptp(angles) <= 1.001 * turn:
            continue
        steps = abs(jumps - turn * wraps)
        usual = steps[wraps == 0].max()
        is_in_range = angles.min() >= -1e-3 or abs(angles).max() <= 0.501 * turn
        if is_in_range and usual < turn / 4 and steps.max() <= 1.5 * usual:
            total = wraps.cumsum()
            column[rows] -= turn * (total - total[is_first][is_first.cumsum() - 1])
            warnings.warn(
                f"The column {name!r:.60} jumps by a whole turn of {turn:.4g} in "
                f"{table.rows(rows[wraps != 0])}. It is taken for an angle, and unwrapped.",
                stacklevel=2,
            )
