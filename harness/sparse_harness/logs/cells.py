"""Turns the cells of a table into numbers, and names those that hold none."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.errors import UsageError
from sparse_harness.logs.tables import Columns

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}
_ENDS_AFTER_COMMA = re.compile(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")
# For each decimal mark, the other one, and the numbers whose thousands that one separates.
_THOUSANDS = {
    ".": (",", re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")),
    ",": (".", re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")),
}
# A number with a unit before or after it, such as 64%, $5 or 21.5 °C, and not a date or a time.
_WITH_UNIT = re.compile(
    r"[-+]?(?P<before>[$€£¥])?\s*[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*(?P<after>[^\d\s.,:/+-][^\s:]{0,11})?"
)
_MAX_NAMED_ROWS = 5


def numbers(columns: Columns, names: Sequence[Any], decimal: str | None) -> Array:
    """Return `(n_rows, len(names))` values, with NaN for each gap or bad cell, of which it warns.

    Args:
        decimal: `"."` or `","`. By default the one that the cells use.

    Raises:
        UsageError: for a column without any number, or commas that might separate thousands.
    """
    decimal = decimal or _decimal_mark(columns, names)
    values = np.empty((len(columns.row_numbers), len(names)))
    for name, column in zip(names, values.T, strict=True):
        cells = columns.cells[name]
        if cells.dtype.kind in "biuf":
            column[:] = cells.to_numpy(float, na_value=np.nan)
        else:
            column[:] = [_number(text, decimal) for text in _texts(cells)]
        is_bad = ~np.isfinite(column)
        column[is_bad] = np.nan
        _report(columns, name, is_bad, "number")
    return values


def labels(columns: Columns, name: Any) -> IntArray:
    """Return a code from 0 for each distinct cell of a column, and -1 for each gap, of which it warns."""
    codes = pd.factorize(columns.cells[name])[0]
    _report(columns, name, codes < 0, "label")
    return codes


def _texts(cells: "pd.Series[Any]") -> Iterator[str]:
    return (str(cell).strip().replace("\N{MINUS SIGN}", "-") for cell in cells.to_numpy(object))


def _number(text: str, decimal: str) -> float:
    separator, grouped = _THOUSANDS[decimal]
    if separator in text:
        if not grouped.fullmatch(text):
            return math.nan
        text = text.replace(separator, "")
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return _WORDS.get(text.lower(), math.nan)


def _decimal_mark(columns: Columns, names: Sequence[Any]) -> str:
    """Return a comma if some cell's can only be a decimal one, and no cell has a decimal point."""

    def commas() -> Iterator[tuple[Any, int, str]]:
        for name in names:
            if columns.cells[name].dtype.kind == "O":
                for row, text in enumerate(_texts(columns.cells[name])):
                    if _ENDS_AFTER_COMMA.fullmatch(text):
                        yield name, row, text

    if (first := next(commas(), None)) is None:
        return "."
    is_sure = any(math.isnan(_number(text, ".")) for _, _, text in commas())
    if is_sure and not any(_has_point(columns.cells[name]) for name in names):
        return ","
    name, row, text = first
    doubt = "other cells have a decimal point" if is_sure else "its comma might also separate thousands"
    raise UsageError(
        f"The cell in {columns.place(name, row)} holds {text!r:.40}, but {doubt}. Say which the decimal mark "
        "is, with the option decimal: ',' or '.'."
    )


def _has_point(cells: "pd.Series[Any]") -> bool:
    if cells.dtype.kind == "f":
        return bool((cells % 1 > 0).any())
    texts = map(str, cells.to_numpy(object))
    return any("." in text and math.isfinite(_number(text.strip(), ".")) for text in texts)


def _report(columns: Columns, name: Any, is_bad: BoolArray, wanted: str) -> None:
    if not len(rows := np.flatnonzero(is_bad)):
        return
    cell = columns.cells[name].iloc[rows[:1]]
    content = "is empty" if cell.isna().all() else f"holds {str(cell.iloc[0])!r:.40}"
    fault = f"The cell in {columns.place(name, rows[0])} {content}"
    advice = _unit_advice(str(cell.iloc[0]))
    if is_bad.all():
        advice = advice or " Mend it, or choose another."
        raise UsageError(f"{fault}, and no other cell there is a {wanted}.{advice}")
    others = ", ".join(map(str, columns.row_numbers[rows[1:_MAX_NAMED_ROWS]]))
    if len(rows) > _MAX_NAMED_ROWS:
        others += f" and {len(rows) - _MAX_NAMED_ROWS:,} more"
    also = f" The same goes for row{'s' * (len(rows) > 2)} {others}." if others else ""
    warnings.warn(f"{fault}. It has no {wanted}, so no step crosses it.{also}{advice}", stacklevel=5)


def _unit_advice(text: str) -> str:
    """Explain a number with a unit. Dropping the unit would be wrong in a column that mixes mV and V."""
    found = _WITH_UNIT.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-")[:100])
    if found is None or not (unit := found["before"] or found["after"]):
        return ""
    return f" A cell must hold its number alone. If {unit!r} is a unit, remove it from the column's cells."
