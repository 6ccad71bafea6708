"""Brings a log's runs to one steady rate: by cutting them at gaps or, where that cannot do, by resampling."""

import warnings
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.logs.tables import MAX_CELLS

# A step counts as a whole number of periods if it is within this part of a period of one.
JITTER = 0.25
# In a log with uneven steps, one of over this many periods is a gap.
MAX_BRIDGED = 3
# This many long and equal steps in a row are a slower rate of logging, and no missing rows.
MIN_SLOW_STEPS = 8
MIN_READINGS = 10


class Samples(NamedTuple):
    """Rows at a steady rate.

    Attributes:
        values: `(n_samples, n_columns)`, with NaN in gaps.
        stretches: a number for each unbroken stretch of samples.
        rows: the table's row of each sample, or the last row before it.
        period: the time between two samples.
    """

    values: Array
    stretches: IntArray
    rows: IntArray
    period: float


def slow_spacing(column: Array, *, may_repeat: bool) -> tuple[int, BoolArray]:
    """Return the usual rows between a column's readings, and which rows hold one.

    Args:
        may_repeat: whether a slow sensor may also repeat its last reading, in place of an empty cell.
    """
    is_read = ~np.isnan(column)
    if is_read.sum() >= MIN_READINGS and (spacing := int(np.median(np.diff(np.flatnonzero(is_read))))) > 1:
        return spacing, is_read
    moves = np.flatnonzero(abs(np.diff(column)) > 0) + 1
    if may_repeat and len(moves) >= 2 * MIN_READINGS:
        gaps = np.diff(moves)
        if (spacing := int(np.median(gaps))) > 1 and np.mean(gaps % spacing == 0) > 0.95:
            is_read = np.zeros(len(column), dtype=bool)
            is_read[moves] = True
            for first, gap in zip(moves[:-1], gaps, strict=True):
                is_read[first : first + gap : spacing] = True
            return spacing, is_read
    return 1, is_read


def steady(values: Array, times: Array, runs: list[IntArray], n_obs: int, *, may_resample: bool) -> Samples:
    """Return the rows of `runs` at a steady rate. The first `n_obs` columns are observations.

    Raises:
        UsageError: if resampling would give too many cells.
    """
    rows = np.concatenate(runs)
    is_first = np.isin(np.arange(len(rows)), np.cumsum([0, *map(len, runs)]))
    steps = np.diff(times[rows])
    within = steps[~is_first[1:]]
    if not len(within):
        return Samples(values[rows], is_first.cumsum(), rows, 1.0)
    # Missing rows make steps longer, so the period is among the short ones.
    short = np.quantile(within, 0.25, method="lower")
    period = float(within[abs(within / short - 1) <= 2 * JITTER].mean())
    counts = within / period
    is_even = np.mean((abs(counts - counts.round().clip(1)) <= JITTER) | (counts > 10)) >= 0.95
    is_single = abs(steps / period - 1) <= 2 * JITTER
    is_slow = _slow_steps(steps, values[rows, n_obs:]) & ~is_single
    is_readable = np.isfinite(values[rows, :n_obs]).all(axis=1).sum() >= min(MIN_READINGS, len(rows) // 2)
    if not may_resample or (is_even and is_readable and not is_slow.any()):
        return Samples(values[rows], (is_first | np.append(True, ~is_single)).cumsum(), rows, period)
    is_bridged = is_single | is_slow
    if not (is_even and is_readable):
        spacings = [np.diff(times[rows][np.isfinite(column)]) for column in values[rows, :n_obs].T]
        period = max(float(np.median(each[each > 0])) for each in [within, *spacings] if (each > 0).any())
        is_bridged = is_slow | (steps <= MAX_BRIDGED * period)
    period = float(f"{period:.3g}")
    stretches = np.split(rows, np.flatnonzero(is_first[1:] | ~is_bridged) + 1)
    if sum(np.ptp(times[each]) for each in stretches) / period * values.shape[1] > MAX_CELLS:
        raise UsageError(
            f"At its period of {period:g}, the log has over {MAX_CELLS:,} cells. Use a part of it."
        )
    warnings.warn(f"The log's steps are uneven, so it is resampled to a period of {period:g}.", stacklevel=2)
    parts = [_resample(values, times, each, period, n_obs) for each in stretches]
    numbers = np.repeat(np.arange(len(parts)), [len(part[1]) for part in parts])
    return Samples(
        np.vstack([part[0] for part in parts]), numbers, np.hstack([part[1] for part in parts]), period
    )


def _slow_steps(steps: Array, inputs: Array) -> BoolArray:
    """Mark the steps of stretches at one rate, over which no input changes."""
    is_held = ~(abs(np.diff(inputs, axis=0)) > 0.01 * np.nanstd(inputs, axis=0)).any(axis=1)
    is_like_last = np.append(False, (abs(np.diff(steps)) <= 0.05 * steps[1:]) & is_held[1:] & is_held[:-1])
    groups = np.cumsum(~is_like_last)
    return np.bincount(groups)[groups] >= MIN_SLOW_STEPS


def _resample(
    values: Array, times: Array, rows: IntArray, period: float, n_obs: int
) -> tuple[Array, IntArray]:
    """Interpolate the observations, and average each input over the period, as held from row to row."""
    own = times[rows] - times[rows[0]]
    grid = period * np.arange(int(own[-1] / period + 1e-9) + 2)
    samples = np.full((len(grid) - 1, values.shape[1]), np.nan)
    for number, column in enumerate(values[rows].T):
        known = np.isfinite(column)
        if not known.any():
            continue
        at, readings = own[known], column[known]
        if number < n_obs:
            samples[:, number] = np.interp(grid[:-1], at, readings, left=np.nan, right=np.nan)
        else:
            at = np.append(at, max(grid[-1], at[-1]))
            totals = np.append(0, np.cumsum(readings * np.diff(at)))
            samples[:, number] = np.diff(np.interp(grid, at, totals, left=np.nan)) / period
    return samples, rows[np.searchsorted(own, grid[:-1] + 1e-9 * period) - 1]
