"""Finds the columns of a table by their names."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sparse_envs.arrays import IntArray
from sparse_harness.errors import UsageError, unknown
from sparse_harness.text import printable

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


def plain_name(name: Any) -> str:
    """Return a name without the differences of case and spacing that spreadsheets and people bring in."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").split()).casefold()


def find_columns(names: Sequence[Any], header: Sequence[Any]) -> dict[Any, int]:
    """Return the position of each name in `header`: of the very name, or else of one with its `plain_name`.

    Raises:
        UsageError: if a name fits no column or several, or two names fit one column.
    """
    plain = [plain_name(title) for title in header]
    positions: dict[Any, int] = {}
    for name in names:
        exact = [index for index, title in enumerate(header) if title == name]
        wanted = plain_name(name)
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


def frame_columns(table: Any, names: Sequence[Any]) -> Columns:
    """Pick columns of a data frame, or of anything else that `pandas.DataFrame` takes. Rows count from 0.

    Raises:
        UsageError: if it is no table, or as `find_columns` does.
    """
    if not isinstance(table, pd.DataFrame) and hasattr(table, "columns"):  # Another library's frame.
        table = {title: table[title].to_numpy() for title in table.columns}
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Expected a data frame or the path of a CSV file, but got a {type(table).__name__} ({error})."
        ) from None
    positions = find_columns(names, list(frame.columns))
    cells = {name: frame.iloc[:, position] for name, position in positions.items()}
    return Columns(cells, pd.RangeIndex(len(frame)).to_numpy())
