"""Finds the times of a log's rows, and from them the rows' order and the runs that they form."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sparse_envs.arrays import Array, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.logs.cells import column_numbers
from sparse_harness.logs.tables import Table, plain_name

# The value of the option `time` by which the rows count as they stand.
NO_TIME = "none"
_UNIT = r"( ?[(\[/].*| (in )?(s|sec|secs|seconds|ms|us|ns|min|minutes|h|hours|days|utc))?"
# A column with such a title gives the times. One with a title that only may mean it must also rise.
_TIME_TITLE = re.compile(rf"(t|time|time ?stamp|date|date ?time|(sampling|sample|elapsed) time){_UNIT}")
_MAY_BE_TIME = re.compile(r".*\b(time|timestamp|date|datetime|elapsed)\b.*|seconds|secs|minutes|hours|millis")
_COUNTER_TITLES = ("", "index", "sample", "step", "row")
_DATE_OR_CLOCK = re.compile(r"\s*(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}(?!\d)|\d{1,3}:\d\d)")
_CLOCK = re.compile(r"\s*(\d+ days?,? )?\d+(:\d\d){1,2}(\.\d+)?\s*")
_N_SAMPLED = 200
_MAX_ODD_DATES = 10_000
# A log goes one way if this share of its changes of time do.
_MOSTLY = 0.8


class Times(NamedTuple):
    """The time of each row, or NaN.

    Attributes:
        title: of their column, or None where they only count the rows.
        unit: "s" for dates and clocks, and None for plain numbers.
    """

    values: Array
    title: str | None
    unit: str | None = None


def find_times(table: Table, name: Any, codes: IntArray) -> Times | None:
    """Return the times of the column `name`, or by default of the one that holds any.

    Args:
        codes: each row's episode.

    Raises:
        UsageError: if that column holds no times, or it is unclear which does.
    """
    if name is not None:
        if (times := _read(table, table.positions[name])) is None:
            raise UsageError(f"The column {name!r:.60} holds no numbers, dates or times of day that change.")
        return times._replace(title=str(name))
    sure, likely, counters = [], [], []
    for position, title in enumerate(table.titles):
        plain = plain_name(title)
        # A capital T is more often a temperature.
        is_sure = bool(_TIME_TITLE.fullmatch(plain)) and not re.match(r"T\b|T_", title.strip())
        is_sure = is_sure or (not _MAY_BE_TIME.fullmatch(plain) and _is_dated(table.frame.iloc[:, position]))
        is_wanted = is_sure or _MAY_BE_TIME.fullmatch(plain) or plain in _COUNTER_TITLES
        if position in table.positions.values() or not is_wanted:
            continue
        if (times := _read(table, position)) is None:
            if is_sure and table.frame.iloc[:, position].nunique() > 2:
                warnings.warn(f"The column {title!r:.60} holds no times that can be read.", stacklevel=2)
            continue
        rising = _share_rising(times.values, codes)
        if is_sure:
            sure.append(times)
        elif plain in _COUNTER_TITLES and max(rising, 1 - rising) > _MOSTLY:
            counters.append(times._replace(title=None))
        elif rising > _MOSTLY:
            likely.append(times)
        elif rising < 1 - _MOSTLY:
            likely.append(times._replace(values=times.values[:0]))  # It may count down.
    return _choose(sure or likely) if sure or likely else next(iter(counters), None)


def _choose(found: list[Times]) -> Times:
    """Return the one clock that these columns show, as a date and a time of day do together."""
    first = found[0]
    if len(found) == 2 and first.unit and found[1].unit:
        date, clock = sorted(found, key=lambda times: -np.nanmax(np.append(times.values, 0)))
        if np.nanmax(np.append(date.values, 0) % 86_400) == 0 and len(clock.values):
            return date._replace(
                values=date.values + clock.values % 86_400, title=f"{date.title} {clock.title}"
            )
    steps = [np.nan_to_num(np.diff(times.values)) for times in found]
    if all(
        len(each) and abs(each @ steps[0]) > 0.99 * np.linalg.norm(each) * np.linalg.norm(steps[0])
        for each in steps
    ):
        return first
    titles = " or ".join(f"{times.title!r:.60}" for times in found[:5])
    raise UsageError(
        f"It is unclear whether {titles} gives the time of a row. Name the column that does, with the option "
        f"time, or give it {NO_TIME!r} to take the rows as they stand."
    )


def _share_rising(values: Array, codes: IntArray) -> float:
    changes = np.diff(values[np.argsort(codes, kind="stable")])
    return float((changes > 0).sum() / max(((changes > 0) | (changes < 0)).sum(), 1))


def _is_dated(cells: "pd.Series[Any]") -> bool:
    if cells.dtype.kind != "O":
        return cells.dtype.kind in "Mm"
    return bool(
        np.mean([bool(_DATE_OR_CLOCK.match(str(cell))) for cell in cells.head(_N_SAMPLED)] or 0) > 0.5
    )


def _read(table: Table, position: int) -> Times | None:
    """Return a column as times, or None unless most of its cells hold some, and not all the same."""
    cells = table.frame.iloc[:, position]
    if _is_dated(cells):
        values, unit = _seconds(cells), "s"
    else:
        has_commas = cells.dtype.kind == "O" and any("," in str(cell) for cell in cells.head(_N_SAMPLED))
        values, unit = column_numbers(cells, "," if has_commas else "."), None
    known = values[~np.isnan(values)]
    if 2 * len(known) <= len(values) or not np.ptp(known):
        return None
    return Times(values, table.titles[position].strip() or "index", unit)


def _seconds(cells: "pd.Series[Any]") -> Array:
    """Return dates as seconds since 1970, and clocks as seconds since midnight."""
    if cells.dtype.kind == "O":
        texts = cells.astype(object).map(str).str.strip().str.replace(r"(?<=:\d\d),", ".", regex=True)
        sample = [text for text in texts.head(_N_SAMPLED) if _DATE_OR_CLOCK.match(text)]
        if _CLOCK.fullmatch(sample[0]):
            whole = texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
            cells = pd.to_timedelta(whole.str.replace(r"^(\d+:\d\d\.)", r"0:\1", regex=True), errors="coerce")
        else:
            return min((_dates(texts, form) for form in _formats(sample[0])), key=_unevenness)
    if cells.dtype.kind == "M":
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")
    return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)


def _formats(text: str) -> list[dict[str, Any]]:
    """Return the ways to read dates like this one. A day may stand before its month, or after it."""
    if re.match(r"\d{4}-\d\d-\d\d(?!.*[AP]M)", text):
        return [{"format": "ISO8601"}]
    with warnings.catch_warnings(action="ignore"):
        return [
            {"format": guess_datetime_format(text, dayfirst=first) or "mixed", "dayfirst": first}
            for first in (True, False)
        ]


def _dates(texts: "pd.Series[Any]", form: dict[str, Any]) -> Array:
    dates = pd.to_datetime(texts, errors="coerce", utc=True, **form)
    # A spreadsheet writes midnight as a date alone, and a logger may leave out a whole second's fraction.
    others = texts[dates.isna() & texts.str.match(_DATE_OR_CLOCK.pattern)].head(_MAX_ODD_DATES)
    seconds = _seconds(dates).copy()
    odd = pd.to_datetime(
        others, errors="coerce", utc=True, format="mixed", dayfirst=form.get("dayfirst", False)
    )
    seconds[texts.index.get_indexer(others.index)] = _seconds(odd)
    return seconds


def _unevenness(seconds: Array) -> tuple[int, float]:
    """The wrong order of day and month loses dates, or takes each new day for a jump of a month."""
    steps = abs(np.diff(seconds))
    return int(np.isnan(seconds).sum()), float(np.nansum(abs(steps - np.nanmedian(np.append(steps, 0)))))


def order_runs(table: Table, times: Times, values: Array, codes: IntArray) -> list[IntArray]:
    """Return the rows of each run in the order of time. No time stands twice in one.

    Args:
        values: `(n_rows, n_columns)`, the numbers that were asked for.
        codes: each row's episode, or -1 for a row that belongs to none.

    Raises:
        UsageError: if many rows with other values share their times.
    """
    rows = np.flatnonzero((codes >= 0) & ~np.isnan(times.values))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    if _share_rising(times.values[rows], codes[rows]) < 1 - _MOSTLY:
        rows = rows[::-1]
    episodes = np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)
    runs = [run for episode in episodes for run in _untangle(episode, times.values, values)]
    rows = np.concatenate(runs)
    is_last = np.concatenate([np.append(np.diff(times.values[run]) != 0, True) for run in runs])
    repeats, later = rows[~is_last], rows[1:][~is_last[:-1]]
    differ = _conflicts(values[repeats], values[later])
    if 10 * differ.sum() > len(rows):
        what = (
            f"Many rows have the time of the next, and other values, first {table.rows(repeats[differ][:1])}"
        )
        raise UsageError(
            f"{what}. If runs take turns there, name the column of their labels with the option episode. If "
            f"the clock is only coarse, give the option time the value {NO_TIME!r}."
        )
    if len(repeats):
        # A logger may write each sensor on a row of its own.
        for repeat, row in zip(repeats, later, strict=True):
            np.copyto(values[row], values[repeat], where=np.isnan(values[row]))
        warnings.warn(
            f"A later row has the same time as {table.rows(repeats)}, and replaces it.", stacklevel=2
        )
    kept = np.split(is_last, np.cumsum(list(map(len, runs)))[:-1])
    return [run[is_kept] for run, is_kept in zip(runs, kept, strict=True)]


def is_coarse(times: Array, values: Array) -> bool:
    """Whether rows share their times because the clock is coarse. Neighbours are then most alike.

    Where runs take turns, a row is more like that of the next time than like the next row.
    """
    changes = np.diff(times)
    ties = changes == 0
    if (changes < 0).sum() > (changes > 0).sum() or 10 * _conflicts(
        values[1:][ties], values[:-1][ties]
    ).sum() <= len(times):
        return False
    n_shared = max(round(len(times) / (np.count_nonzero(changes) + 1)), 2)
    near, far = (np.nansum(abs(values[lag:] - values[:-lag]), axis=0) for lag in (1, n_shared))
    return bool((near < 0.85 * far).any() and (near <= 1.1 * far).all())


def _conflicts(one: Array, other: Array) -> Any:
    return (abs(one - other) > 0).any(axis=1)


def _untangle(rows: IntArray, times: Array, values: Array) -> list[IntArray]:
    """Sort an episode's rows. Where time goes back over the same span again, start a new run instead."""
    changes = np.diff(times[rows])
    if not (changes < 0).any():
        return [rows]
    ordered = rows[np.argsort(times[rows], kind="stable")]
    steps = np.diff(times[ordered])
    is_shuffled = (changes < 0).mean() > 1 - _MOSTLY and np.mean(changes > 0) < 0.6
    usual = np.median(changes[changes > 0]) if (changes > 0).any() else 0
    crowded = (steps < usual / 2) & _conflicts(values[ordered[1:]], values[ordered[:-1]])
    if is_shuffled or crowded.sum() <= ((changes > 0) & (changes < usual / 2)).sum():
        return [ordered]
    return np.split(rows, np.flatnonzero(changes < 0) + 1)
