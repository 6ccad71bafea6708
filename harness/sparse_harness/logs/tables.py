"""Finds the named columns of a CSV file or a data frame. A file's header is the row that holds the names."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from sparse_envs.arrays import IntArray
from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import user_path
from sparse_harness.text import printable

MAX_BYTES = 500_000_000
MAX_CELLS = 30_000_000
_SEPARATORS = ",;\t|"
# The header must lie within this many rows and characters of the start.
_HEAD_ROWS = 100
_HEAD_LENGTH = 100_000
# Before 3.1, pandas may get the last digit wrong unless it is told not to, which would change a task's hash.
_EXACT: Any = "round_trip" if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else None
_TIME_TITLE = re.compile(r"^t$|\b(time|timestamp|date|datetime)\b")
_N_ROWS_READ = 1000
_MAX_LISTED = 200


@dataclass(frozen=True)
class Columns:
    """The cells of the columns that were asked for.

    Attributes:
        cells: a series for each name, as the user gave it.
        row_numbers: what messages call each row: its number in a spreadsheet, or its position in a frame.
    """

    cells: dict[Any, "pd.Series[Any]"]
    row_numbers: IntArray

    def place(self, name: Any, row: int) -> str:
        """Say where a cell is, such as "row 12 of the column 'speed'"."""
        return f"row {self.row_numbers[row]} of the column {name!r:.60}"


class _Header(NamedTuple):
    row: int
    separator: str
    titles: list[str]


def read_columns(table: Any, names: Sequence[Any], decimal: str | None) -> Columns:
    """Pick columns of a CSV file, or of anything that `pandas.DataFrame` takes, or raise a `UsageError`."""
    if isinstance(table, str | PathLike):
        return _file_columns(user_path(table), names, decimal)
    if not isinstance(table, pd.DataFrame) and hasattr(table, "columns"):  # Another library's frame.
        table = {title: table[title].to_numpy() for title in table.columns}
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Expected a data frame or the path of a CSV file, but got a {type(table).__name__} ({error})."
        ) from None
    positions = _find_columns(names, list(frame.columns))
    cells = {name: frame.iloc[:, position] for name, position in positions.items()}
    return Columns(cells, pd.RangeIndex(len(frame)).to_numpy())


def _file_columns(path: Path, names: Sequence[Any], decimal: str | None) -> Columns:
    """Return the cells below the header, with rows numbered as in a spreadsheet. Empty rows are left out."""
    if not path.is_file():
        raise UsageError(f"There is no file {str(path)!r}.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UsageError(f"The file has {size:,} bytes, and the limit is {MAX_BYTES:,}. Use a part of it.")
    # Bytes that are not UTF-8 do no harm in a title, or in a column that nobody asked for.
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        header = _find_header(file.read(_HEAD_LENGTH), names)
        positions = _find_columns(names, header.titles)
        frame = _read(file, header, decimal)
    _warn_if_newest_first(frame, positions.values())
    kept = np.flatnonzero(frame.notna().any(axis=1))
    row_numbers = kept + header.row + 2
    if len(skips := np.flatnonzero(np.diff(kept) > 1)):
        warnings.warn(
            f"Empty rows between the samples are skipped, first row {row_numbers[skips[0]] + 1}. If samples "
            "are missing there, write NaN in such a row, and no step will cross it.",
            stacklevel=4,
        )
    return Columns({name: frame.iloc[kept, position] for name, position in positions.items()}, row_numbers)


def _plain_name(name: Any) -> str:
    """Return a name without the differences of case and spacing that spreadsheets and people bring in."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split()).casefold()


def _find_columns(names: Sequence[Any], header: Sequence[Any]) -> dict[Any, int]:
    """Return the position of each name in `header`: of the very name, or else of a like one."""
    plain = [_plain_name(title) for title in header]
    positions: dict[Any, int] = {}
    for name in names:
        exact = [index for index, title in enumerate(header) if title == name]
        wanted = _plain_name(name)
        found = exact or [index for index, title in enumerate(plain) if title == wanted]
        if not found:
            titles = [printable(str(title).strip())[:60] for title in header[:_MAX_LISTED]]
            raise unknown("column", str(name), filter(None, titles))
        if len(found) > 1:
            raise UsageError(
                f"The name {name!r:.60} fits the columns {found[0] + 1} and {found[1] + 1}. Rename one."
            )
        if found[0] in positions.values():
            raise UsageError(f"The column {name!r:.60} is asked for twice. Give each column one role.")
        positions[name] = found[0]
    return positions


def _find_header(head: str, names: Sequence[Any]) -> _Header:
    """Return the first row that holds the most of the names or, if none holds any, the most cells."""
    if not head.strip():
        raise UsageError("The file is empty.")
    wanted = set(map(_plain_name, names))
    if "\0" in head:
        raise UsageError(
            "The file is not UTF-8 text, but perhaps UTF-16 or a workbook. Save it as CSV UTF-8."
        )
    candidates = [
        _Header(row, separator, titles)
        for separator in _SEPARATORS
        for row, titles in enumerate(
            islice(csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True), _HEAD_ROWS)
        )
    ]

    def merit(header: _Header) -> tuple[int, int]:
        words = [title for title in header.titles if title.strip()[:1].isalpha()]
        return len(wanted.intersection(map(_plain_name, header.titles))), len(words)

    header = max(candidates, key=merit)
    if merit(header)[0] < len(wanted) and any("\\x" in title for title in header.titles):
        raise UsageError("The names in the file's header are not UTF-8 text. Save it as CSV UTF-8.")
    if not any(merit(header)):
        raise UsageError(f"None of the file's first {_HEAD_ROWS} rows names its columns. Add a header.")
    return header


def _read(file: TextIO, header: _Header, decimal: str | None) -> pd.DataFrame:
    file.seek(0)
    max_rows = MAX_CELLS // len(header.titles)
    if next(islice(file, header.row + 1 + max_rows, None), None) is not None:
        raise UsageError(
            f"The file has over {max_rows:,} rows of {len(header.titles)} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use a part of it."
        )
    file.seek(0)
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            return pd.read_csv(
                file,
                sep=header.separator,
                decimal=decimal or ".",
                skiprows=header.row,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                float_precision=_EXACT,
                low_memory=False,
            )
    except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
        raise UsageError(
            f"The file's rows do not fit its header ({str(error).strip()}). Put a cell that holds "
            f"{header.separator!r} in quotes, and close every quote."
        ) from None


def _warn_if_newest_first(frame: pd.DataFrame, used: Collection[int]) -> None:
    """Warn if a column that is named like a time mostly falls, unless its position is among `used`."""
    for position, (title, cells) in enumerate(frame.head(_N_ROWS_READ).items()):
        if position not in used and _TIME_TITLE.search(_plain_name(title)) and _mostly_falls(cells):
            warnings.warn(
                f"The column {title!r:.60} falls from row to row. If the newest row comes first, reverse "
                "the rows, or the steps run backwards in time.",
                stacklevel=5,
            )
            return


def _mostly_falls(cells: "pd.Series[str]") -> bool:
    text = cells.dropna().astype(str)
    times: pd.Series = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if times.isna().all():
        times = pd.to_datetime(text, errors="coerce", format="mixed", utc=True)
    before = times.shift()
    # A few steps go the other way where an episode starts, or where a day is read as a month.
    return bool((times < before).sum() > 9 * ((times > before).sum() + 1))
