"""Cuts the rows of one or several tables into steps."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sparse_envs.arguments import check_choice, check_count
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.logs.cells import labels, numbers, report_gaps
from sparse_harness.logs.rates import Samples, slow_spacing, steady
from sparse_harness.logs.repairs import repair
from sparse_harness.logs.tables import MAX_CELLS, Table, read_table
from sparse_harness.logs.times import NO_TIME, Times, find_times, is_coarse, order_runs


class TableSteps(NamedTuple):
    """The steps of some tables.

    Attributes:
        arguments: for `Transitions`.
        places: `(n_steps, 3)`: each step's table from 1, and the numbers of its first and its last row.
        period: the time that a step takes, or None if the tables give no times.
        time_unit: "s" where they give dates or clocks, and otherwise the title of their column of times.
        every: the samples that a step spans.
    """

    arguments: dict[str, Any]
    places: IntArray
    period: float | None
    time_unit: str | None
    every: int


def table_steps(
    tables: Any,
    observations: str | Iterable[Any],
    inputs: str | Iterable[Any],
    *,
    episode: Any,
    time: Any,
    every: int,
    delay: int,
    decimal: str | None,
) -> TableSteps:
    """Cut a table, or a list of them, as `Transitions.from_table` describes, or raise a `UsageError`."""
    seen, driving = name_list(observations), name_list(inputs)
    _check_options(seen, every, delay, decimal)
    are_several = isinstance(tables, list | tuple) and len(tables) > 0 and all(map(_is_table, tables))
    sources = tables if are_several else [tables]
    names = [*seen, *driving]
    labelling = [name for name in (episode, time) if name not in (None, NO_TIME, *names)]
    parts = []
    for number, source in enumerate(sources, 1):
        where = f" in {str(source)!r}" if isinstance(source, str | PathLike) else f" in table {number}"
        try:
            table = read_table(
                source, names + labelling, texts=labelling[: episode in labelling], decimal=decimal
            )
            table = replace(table, source=where * (len(sources) > 1))
            samples, times, spacing = _samples(table, names, len(seen), episode, time, decimal)
            parts.append(_cut(table, samples, times, spacing, len(seen), every, delay))
        except UsageError as error:
            raise UsageError(f"{error} That is{where}." if len(sources) > 1 else str(error)) from None
    # A column that was asked for by its number goes by its title.
    shown = [table.titles[table.positions[name]] if str(name).isdigit() else str(name) for name in names]
    joined = _join(parts)
    joined.arguments.update(observation_names=shown[: len(seen)], input_names=shown[len(seen) :])
    return joined


def name_list(names: str | Iterable[Any]) -> list[Any]:
    """Return one column's name, or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def _is_table(item: Any) -> bool:
    return isinstance(item, str | PathLike) or hasattr(item, "columns")


def _cut(
    table: Table, samples: Samples, times: Times, spacing: int, n_obs: int, every: int, delay: int
) -> TableSteps:
    states, controls = np.hsplit(samples.values, [n_obs])
    if every % spacing:
        every = spacing * math.ceil(every / spacing)
        warnings.warn(f"A sensor has a reading every {spacing} rows, so a step spans {every}.", stacklevel=2)
    is_gap = np.isnan(states.sum(axis=1))
    starts = _starts(samples.stretches, is_gap, every, delay)
    crosses = (
        is_gap[starts] | is_gap[starts + every] if spacing > 1 else _any_within(is_gap, starts, every + 1)
    )
    starts = starts[~crosses]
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
    }
    places = table.row_numbers[samples.rows[np.column_stack([starts, starts + every])]]
    period = float(f"{samples.period * every:.6g}") if times.title else None
    return TableSteps(arguments, places, period, times.unit or times.title, every)


def _samples(
    table: Table, names: list[Any], n_obs: int, episode: Any, time: Any, decimal: str | None
) -> tuple[Samples, Times, int]:
    """Return a table's samples at a steady rate, its times, and the samples between the slowest readings."""
    values = numbers(table, names, decimal)
    codes = np.zeros(len(values), int) if episode is None else labels(table, episode)
    if episode is not None:
        report_gaps(table, episode, codes < 0, "label")
    times = None if time == NO_TIME else find_times(table, time, codes)
    if times is not None and (times.title is None or episode is None) and is_coarse(times.values, values):
        warnings.warn("Many rows share their time, so the rows are taken as they stand.", stacklevel=2)
        times = None
    if times is None or (times.title is None and not _counts_rows(times.values, codes)):
        times = _row_times(table, codes, episode)
    elif len(untimed := np.flatnonzero(np.isnan(times.values) & np.isfinite(values).any(axis=1))):
        warnings.warn(f"There is no time in {table.rows(untimed)}, which is set aside.", stacklevel=2)
    runs: list[IntArray] = order_runs(table, times, values, codes) if len(values) else [np.arange(0)]
    rows = np.concatenate(runs)
    for number, (name, column) in enumerate(zip(names, values.T, strict=True)):
        spacing, is_read = slow_spacing(column[rows], may_repeat=number < n_obs)
        if spacing == 1:
            report_gaps(table, name, np.isnan(column) & np.isin(np.arange(len(column)), rows), "number")
        elif number < n_obs:
            column[rows[~is_read]] = np.nan
        else:
            column[rows] = pd.Series(column[rows]).ffill(limit=spacing)
    repair(table, names, values, runs, n_obs)
    is_clock = times.title is not None or np.isfinite(values[:, :n_obs]).all(axis=1).sum() == 0
    samples = steady(values, times.values, runs, n_obs, may_resample=is_clock)
    whole = np.where(np.isfinite(samples.values[:, :n_obs]).all(axis=1), 0.0, np.nan)
    return samples, times, slow_spacing(whole, may_repeat=False)[0]


def _counts_rows(values: Array, codes: IntArray) -> bool:
    """Whether an index knows more than the rows' places do, and is not merely left from a sorting."""
    steps = np.diff(values)
    return not (steps == 1).all() and not np.isnan(steps).any() and (np.diff(codes) != 0).mean() < 0.5


def _row_times(table: Table, codes: IntArray, episode: Any) -> Times:
    """Count the rows as they stand, or raise `UsageError` if an episode's are not together."""
    if len(skips := np.flatnonzero(np.diff(table.row_numbers) > 1)):
        warnings.warn(
            f"Empty rows between the samples are skipped, first row {table.row_numbers[skips[0]] + 1}. If "
            "samples are missing there, write NaN in such a row, and no step will cross it.",
            stacklevel=2,
        )
    rows = np.flatnonzero(codes >= 0)
    firsts = rows[np.diff(codes[rows], prepend=-1) != 0]
    returns = np.delete(firsts, np.unique(codes[firsts], return_index=True)[1])
    if len(returns):
        raise UsageError(
            f"An earlier episode comes back in {table.place(episode, returns[0])}. Sort the rows by episode "
            "and then by time, name a column of times, or give each episode its own label."
        )
    return Times(np.arange(len(codes), dtype=float), None)


def _join(parts: list[TableSteps]) -> TableSteps:
    """Return the tables' steps in order, or raise `UsageError` if they take unlike times."""
    first = parts[0]
    for number, part in enumerate(parts, 1):
        if not math.isclose(part.period or part.every, first.period or first.every, rel_tol=0.02):
            raise UsageError(
                f"A step takes {first.period or first.every:g} in the first table, and "
                f"{part.period or part.every:g} in table {number}. Give tables of one rate."
            )
    starts = np.cumsum([0, *(part.arguments["episodes"][-1] + 1 for part in parts)])
    for part, start in zip(parts, starts, strict=False):
        part.arguments["episodes"] += start
    arguments = {name: np.concatenate([part.arguments[name] for part in parts]) for name in first.arguments}
    places = [np.insert(part.places, 0, number, axis=1) for number, part in enumerate(parts, 1)]
    return first._replace(arguments=arguments, places=np.concatenate(places))


def _check_options(observations: Sequence[Any], every: int, delay: int, decimal: str | None) -> None:
    if not observations:
        raise UsageError("Name at least one column of observations.")
    try:
        check_count("every", every, 1, MAX_CELLS)
        check_count("delay", delay, 0, MAX_CELLS)
        check_choice("decimal", "." if decimal is None else decimal, (".", ","))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _starts(stretches: IntArray, is_gap: BoolArray, every: int, delay: int) -> IntArray:
    """Return the samples at which steps start: every `every`, from `delay` samples into each stretch."""
    rows = np.flatnonzero(~is_gap)
    if not len(rows):
        return rows
    changes = np.flatnonzero(np.diff(stretches[rows])) + 1
    firsts = rows[np.append(0, changes)] + delay
    if 2 * len(rows) <= len(is_gap) + 1:  # Between a slow sensor's readings, no step can start.
        firsts = rows[np.searchsorted(rows, firsts).clip(max=len(rows) - 1)]
    lasts = rows[np.append(changes, len(rows)) - 1]
    spans = zip(firsts, lasts, strict=True)
    return np.concatenate([np.arange(first, last - every + 1, every) for first, last in spans])


def _any_within(marks: BoolArray, firsts: IntArray, n_rows: int) -> BoolArray:
    counts = np.append(0, marks.cumsum())
    return counts[firsts + n_rows] > counts[firsts]


def _means(values: Array, firsts: IntArray, n_rows: int) -> Array:
    """Add the rows in order, so that a task's hash does not depend on how a NumPy release groups a sum."""
    return values[firsts[:, None] + np.arange(n_rows)].cumsum(axis=1)[:, -1] / n_rows
