"""Reads a file or a data frame as a table, and finds the named columns."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from sparse_envs.arrays import IntArray
from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import user_path
from sparse_harness.text import printable

MAX_BYTES = 500_000_000
# A workbook is compressed, and is read whole.
MAX_WORKBOOK_BYTES = 50_000_000
MAX_CELLS = 30_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t| "
# The header must lie within this many rows of the start.
_HEAD_ROWS = 100
_MAX_LINE = 100_000
# Before 3.1, pandas may get the last digit wrong unless it is told not to, which would change a task's hash.
_EXACT: Any = "round_trip" if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else None
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_POSITION = re.compile(r"(?:column )?([1-9]\d{0,5})")
_MAX_LISTED = 200


@dataclass(frozen=True)
class Table:
    """The rows of a log.

    Attributes:
        frame: the cells, whose columns are numbered from 0. A data frame's index stands after them.
        titles: of those columns. One without a title has an empty one.
        positions: of each name that was asked for, as the user gave it.
        row_numbers: what messages call each row: its number in a spreadsheet, or its position in a frame.
        source: names the file in messages, where there are several.
    """

    frame: pd.DataFrame
    titles: list[str]
    positions: dict[Any, int]
    row_numbers: IntArray
    source: str = ""

    def cells(self, name: Any) -> "pd.Series[Any]":
        """Return the column of a name."""
        return self.frame.iloc[:, self.positions[name]]

    def place(self, name: Any, row: int) -> str:
        """Say where a cell is, such as "row 12 of the column 'speed'"."""
        return f"row {self.row_numbers[row]} of the column {name!r:.60}{self.source}"

    def rows(self, rows: IntArray) -> str:
        """Name some rows, such as "rows 3, 8, 9, 12, 20 and 4 more"."""
        listed = ", ".join(map(str, self.row_numbers[rows[:5]]))
        more = f" and {len(rows) - 5:,} more" * (len(rows) > 5)
        return f"row{'s' * (len(rows) > 1)} {listed}{more}{self.source}"


class _Header(NamedTuple):
    """The number of rows above the samples, the columns' titles, and the names' positions among them."""

    n_rows: int
    titles: list[str]
    positions: dict[Any, int]


def read_table(table: Any, names: Sequence[Any], *, texts: Sequence[Any], decimal: str | None) -> Table:
    """Read a file, or anything that `pandas.DataFrame` takes, or raise a `UsageError`.

    Args:
        texts: those of the names whose cells stay as they are written.
    """
    if not isinstance(table, str | PathLike):
        return _of_frame(table, names)
    path = user_path(table)
    if not path.is_file():
        raise UsageError(f"There is no file {str(path)!r}.")
    kind = path.suffix.lower()
    most = MAX_WORKBOOK_BYTES if kind in WORKBOOKS else MAX_BYTES
    if (size := path.stat().st_size) > most:
        raise UsageError(f"The file has {size:,} bytes, and the limit is {most:,}. Use a part of it.")
    if kind in (".parquet", ".pq"):
        return _of_frame(_read_parquet(path), names)
    frame, header = (
        _read_workbook(path, names) if kind in WORKBOOKS else _read_text(path, names, texts, decimal)
    )
    kept = np.flatnonzero(frame.notna().any(axis=1))
    return Table(frame.iloc[kept].infer_objects(), header.titles, header.positions, kept + header.n_rows + 1)


def plain_name(name: Any) -> str:
    """Return a name without the differences of case and spacing that spreadsheets and people bring in."""
    text = unicodedata.normalize("NFKC", str(name)).replace("\N{ZERO WIDTH SPACE}", "")
    return " ".join(text.replace("_", " ").split()).casefold()


def _of_frame(table: Any, names: Sequence[Any]) -> Table:
    if not isinstance(table, pd.DataFrame) and hasattr(table, "columns"):  # Another library's frame.
        table = {title: table[title].to_numpy() for title in table.columns}
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Expected a data frame or the path of a file, but got a {type(table).__name__} ({error})."
        ) from None
    levels = ["" if name is None or name in frame.columns else name for name in frame.index.names]
    titles = [*frame.columns, *levels]
    parts = frame.reset_index(drop=True), frame.index.to_frame(index=False, name=range(len(levels)))
    cells = pd.concat(parts, axis=1, ignore_index=True)
    return Table(cells, list(map(str, titles)), _find_columns(names, titles), np.arange(len(frame)))


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        size = parquet.read_metadata(path)
        _check_cells(size.num_rows, size.num_columns)
        return pd.read_parquet(path)
    except (ArrowException, OSError) as error:
        raise UsageError(f"The file is damaged, or is no Parquet file ({error}).") from None


def _read_workbook(path: Path, names: Sequence[Any]) -> tuple[pd.DataFrame, _Header]:
    """Read the first of the sheets that hold most of the names."""
    from python_calamine import CalamineError

    try:
        options: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False}
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of pandas' own call.
            sheets = pd.read_excel(path, sheet_name=None, engine="calamine", na_values=[""], **options)
    except CalamineError as error:
        raise UsageError(f"The file is damaged, or is no workbook ({error}).") from None
    heads = {
        name: sheet.head(_HEAD_ROWS).fillna("").map(str).to_numpy().tolist() for name, sheet in sheets.items()
    }
    merits = {name: _merit(rows, names) for name, rows in heads.items()}
    chosen = max(merits, key=lambda name: (merits[name][0], merits[name][1] > 0))
    header = _find_header(heads[chosen], names)
    if sum(merit[0] == len(names) for merit in merits.values()) > 1:
        warnings.warn(f"Several sheets have these columns. The first, {chosen!r:.60}, is read.", stacklevel=2)
    return sheets[chosen].iloc[header.n_rows :], header


def _read_text(
    path: Path, names: Sequence[Any], texts: Sequence[Any], decimal: str | None
) -> tuple[pd.DataFrame, _Header]:
    fitting = [
        each.encoding for each in charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=10)
    ]
    if not fitting:
        raise UsageError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    encoding = min(fitting, key=_ENCODINGS.index).replace("utf_8", "utf_8_sig")
    with path.open(encoding=encoding) as file:
        lines = [file.readline(_MAX_LINE) for _ in range(_HEAD_ROWS)]
        heads = {separator: list(_split(lines, separator)) for separator in _SEPARATORS}
        separator = max(heads, key=lambda each: _merit([cells for cells, _ in heads[each]], names))
        header = _find_header([cells for cells, _ in heads[separator]], names)
        n_lines = heads[separator][header.n_rows - 1][1] if header.n_rows else 0
        file.seek(0)
        _check_cells(sum(1 for _ in file) - n_lines, len(header.titles))
        options = {"decimal": decimal or ".", "dtype": {header.positions[name]: str for name in texts}}
        return _read_rows(file, header, n_lines, separator, options), header


def _split(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the number of lines up to its end. A `#` may stand before a header."""
    tidy = [line.removeprefix("# ") for line in lines if line]
    if separator == " ":
        tidy = [" ".join(line.split()) for line in tidy]
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((cells, reader.line_num) for cells in reader)
    except csv.Error:  # A cell that is too long for a header.
        return


def _read_rows(
    file: TextIO, header: _Header, n_lines: int, separator: str, options: dict[str, Any]
) -> pd.DataFrame:
    """Read the rows below the header. Quotes that would swallow rows, as ditto marks do, are plain text."""
    fault = ""
    ways: list[Any] = [(csv.QUOTE_MINIMAL, header.n_rows), (csv.QUOTE_NONE, n_lines)]
    for quoting, n_skipped in ways:
        file.seek(0)
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                frame: pd.DataFrame = pd.read_csv(
                    file,
                    sep=r"\s+" if separator == " " else separator,
                    names=list(range(len(header.titles))),
                    skiprows=n_skipped,
                    index_col=False,
                    quoting=quoting,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values=[""],
                    float_precision=_EXACT,
                    low_memory=False,
                    **options,
                )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            fault = fault or str(error).strip()
            continue
        if not _has_swallowed_rows(frame, separator):
            return _without_short_rows(frame) if separator == " " else frame
    raise UsageError(
        f"The file's rows do not fit its header ({fault or 'a quote spans rows'}). Put a cell "
        f"that holds {separator!r} in quotes, and close every quote."
    )


def _has_swallowed_rows(frame: pd.DataFrame, separator: str) -> bool:
    """Whether a cell of several lines has as many separators as a row does."""
    texts = (
        cell for _, cells in frame.items() if cells.dtype.kind == "O" for cell in cells.dropna().tolist()
    )
    return any("\n" in text and text.count(separator) >= frame.shape[1] - 1 for text in map(str, texts))


def _without_short_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Between spaces, nothing shows which cell of a short row is missing, so none of them can be trusted."""
    is_short = frame.iloc[:, -1].isna() & frame.iloc[:, 0].notna()
    if 2 * is_short.sum() > len(frame):
        raise UsageError(
            "Spaces separate the cells, and most rows have fewer than the header. Put a name that holds a "
            "space in quotes, or separate the cells by commas."
        )
    return (
        frame.astype(object).mask(is_short, "a row with too few cells", axis=0) if is_short.any() else frame
    )


def _check_cells(n_rows: int, width: int) -> None:
    if n_rows * width > MAX_CELLS:
        raise UsageError(
            f"The file has over {MAX_CELLS // width:,} rows of {width} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use a part of it."
        )


def _numbers_in(cells: list[str]) -> tuple[int, int]:
    """Return how many of a row's cells are numbers, and how many are other text."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    n_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
    return n_numbers, len(filled) - n_numbers


def _n_named(cells: list[str], names: Sequence[Any]) -> int:
    """Count the names in a row. Numbers alone are a header only if they count up, as a data frame's do."""
    plain = list(map(plain_name, cells))
    filled = list(filter(None, plain))
    counts_up = any(filled == list(map(str, range(first, first + len(filled)))) for first in (0, 1))
    n_numbers, n_texts = _numbers_in(cells)
    if n_numbers > n_texts and not counts_up and all(_POSITION.fullmatch(plain_name(name)) for name in names):
        return 0
    return len(set(map(plain_name, names)).intersection(plain))


def _merit(rows: list[list[str]], names: Sequence[Any]) -> tuple[int, int]:
    """Rate a way to read the first rows: by the names that one row holds, and then by the cells' numbers."""
    n_numbers, n_texts = np.sum([(0, 0), *map(_numbers_in, rows)], axis=0)
    return max((_n_named(cells, names) for cells in rows), default=0), int(2 * n_numbers - n_texts)


def _find_header(rows: list[list[str]], names: Sequence[Any]) -> _Header:
    """Return the first row that holds the most of the names or, if none holds any, that above the numbers."""
    counts = list(map(_numbers_in, rows))
    if not any(map(any, counts)):
        raise UsageError("The file is empty.")
    named = [_n_named(cells, names) for cells in rows]
    if any(named):
        row = named.index(max(named))
        return _Header(row + 1, rows[row], _find_columns(names, rows[row], by_position=True))
    usual = np.median([n_numbers for n_numbers, _ in counts if n_numbers] or [1])
    first = next((row for row, (n_numbers, _) in enumerate(counts) if 2 * n_numbers > usual), len(rows))
    width = max(map(len, rows[first:]), default=0)
    above = next((cells for cells in reversed(rows[:first]) if len(cells) >= width and any(cells)), [])
    if not above and not all(_POSITION.fullmatch(plain_name(name)) for name in names):
        raise UsageError(
            f"None of the file's first {_HEAD_ROWS} rows names its columns. Add a header, or give the "
            "columns' numbers, from 1."
        )
    titles = above or [f"column {number + 1}" for number in range(width)]
    return _Header(first, titles, _find_columns(names, titles, by_position=True))


def _find_columns(
    names: Sequence[Any], header: Sequence[Any], *, by_position: bool = False
) -> dict[Any, int]:
    """Return the position of each name in `header`: of the very name, of a like one, or else its number."""
    plain = [plain_name(title) for title in header]
    positions: dict[Any, int] = {}
    for name in names:
        exact = [index for index, title in enumerate(header) if title == name]
        wanted = plain_name(name)
        found = exact or [index for index, title in enumerate(plain) if title == wanted]
        if not found and by_position and (number := _POSITION.fullmatch(wanted)):
            found = [int(number[1]) - 1][: int(number[1]) <= len(header)]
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
