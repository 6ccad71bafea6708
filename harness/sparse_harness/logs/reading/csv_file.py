"""Reads the named columns of a CSV file. The header is the row that holds those names."""

import csv
import io
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from sparse_harness.errors import UsageError
from sparse_harness.logs.reading.columns import Columns, find_columns, plain_name
from sparse_harness.logs.reading.order import warn_if_newest_first

MAX_BYTES = 500_000_000
MAX_CELLS = 30_000_000
SEPARATORS = ",;\t|"
# The header must lie within this many rows and characters of the start.
_HEAD_ROWS = 100
_HEAD_LENGTH = 100_000
# Before 3.1, pandas may get the last digit wrong unless it is told not to, which would change a task's hash.
_EXACT: Any = "round_trip" if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else None


class _Header(NamedTuple):
    row: int
    separator: str
    titles: list[str]


def file_columns(path: Path, names: Sequence[Any], decimal: str | None) -> Columns:
    """Return the cells below the header, with rows numbered as in a spreadsheet. Empty rows are left out.

    Raises:
        UsageError: for a file that is missing, too large, not UTF-8 text, or lacks a column.
    """
    if not path.is_file():
        raise UsageError(f"There is no file {str(path)!r}.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UsageError(f"The file has {size:,} bytes, and the limit is {MAX_BYTES:,}. Use a part of it.")
    # Bytes that are not UTF-8 do no harm in a title, or in a column that nobody asked for.
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        header = _find_header(file.read(_HEAD_LENGTH), names)
        positions = find_columns(names, header.titles)
        frame = _read(file, header, decimal)
    warn_if_newest_first(frame, positions.values())
    kept = np.flatnonzero(frame.notna().any(axis=1))
    row_numbers = kept + header.row + 2
    if len(skips := np.flatnonzero(np.diff(kept) > 1)):
        warnings.warn(
            f"Empty rows between the samples are skipped, first row {row_numbers[skips[0]] + 1}. If samples "
            "are missing there, write NaN in such a row, and no step will cross it.",
            stacklevel=4,
        )
    return Columns({name: frame.iloc[kept, position] for name, position in positions.items()}, row_numbers)


def _find_header(head: str, names: Sequence[Any]) -> _Header:
    """Return the first row that holds the most of the names or, if none holds any, the most cells."""
    if not head.strip():
        raise UsageError("The file is empty.")
    wanted = set(map(plain_name, names))
    if "\0" in head:
        raise UsageError(
            "The file is not UTF-8 text, but perhaps UTF-16 or a workbook. Save it as CSV UTF-8."
        )
    candidates = [
        _Header(row, separator, titles)
        for separator in SEPARATORS
        for row, titles in enumerate(
            islice(csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True), _HEAD_ROWS)
        )
    ]

    def merit(header: _Header) -> tuple[int, int]:
        words = [title for title in header.titles if title.strip()[:1].isalpha()]
        return len(wanted.intersection(map(plain_name, header.titles))), len(words)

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
    except pd.errors.ParserWarning:
        cause = f"Row {header.row + 2} has more cells than the header"
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
    raise UsageError(
        f"The file's rows do not fit its header. {cause}. Put a cell that holds {header.separator!r} in "
        "quotes, and close every quote."
    )
