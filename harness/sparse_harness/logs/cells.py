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
from sparse_harness.logs.tables import Table, plain_name

_WORDS = dict.fromkeys(("true", "yes", "on", "open", "opened"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "off", "closed", "shut"), 0.0)
# Thousands that a space or an apostrophe separates. The apostrophe before a cell marks it as text.
_SPACED = re.compile(r"[-+]?\d{1,3}([\s'\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+([.,]\d*)?")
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


def numbers(table: Table, names: Sequence[Any], decimal: str | None) -> Array:
    """Return `(n_rows, len(names))` values, with NaN for each gap or bad cell.

    Args:
        decimal: `"."` or `","`. By default the one that the cells use.

    Raises:
        UsageError: for commas that might separate thousands.
    """
    decimal = decimal or _decimal_mark(table, names)
    values = np.empty((len(table.row_numbers), len(names)), order="F")
    for name, column in zip(names, values.T, strict=True):
        column[:] = column_numbers(table.cells(name), decimal)
    return values


def column_numbers(cells: "pd.Series[Any]", decimal: str) -> Array:
    """Return the values of one column, with NaN for each cell that holds no finite number."""
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        pairs = zip(cells.to_numpy(object), _texts(cells), strict=True)
        values = np.array([_number(text, decimal if isinstance(cell, str) else ".") for cell, text in pairs])
    return np.where(np.isfinite(values), values, np.nan)


def labels(table: Table, name: Any) -> IntArray:
    """Return a code from 0 for each distinct text of a column, and -1 for each gap.

    Labels that differ in case or spacing alone are one, unless each has an unbroken stretch of rows.
    """
    codes, texts = pd.factorize(table.cells(name))
    if np.count_nonzero(np.diff(codes[codes >= 0])) < len(texts):
        return codes
    return np.append(pd.factorize(np.array(list(map(plain_name, texts)), dtype=object))[0], -1)[codes]


def _texts(cells: "pd.Series[Any]") -> Iterator[str]:
    for cell in cells.to_numpy(object):
        text = str(cell).strip().strip("'\"").replace("\N{MINUS SIGN}", "-")
        yield re.sub(r"[^\d.,+-]", "", text) if _SPACED.fullmatch(text) else text


def _number(text: str, decimal: str) -> float:
    separator, grouped = _THOUSANDS[decimal]
    if separator in text:
        if not grouped.fullmatch(text):
            return math.nan
        text = text.replace(separator, "")
    try:
        return float(text.replace(decimal, ".").replace("_", " "))  # Python would read 1_0 as 10.
    except ValueError:
        return _WORDS.get(text.lower(), math.nan)


def _decimal_mark(table: Table, names: Sequence[Any]) -> str:
    """Return a comma if some cell's can only be a decimal one, and no cell has a decimal point."""

    def commas() -> Iterator[tuple[Any, int, str]]:
        for name in names:
            if table.cells(name).dtype.kind == "O":
                for row, text in enumerate(_texts(table.cells(name))):
                    if _ENDS_AFTER_COMMA.fullmatch(text):
                        yield name, row, text

    if (first := next(commas(), None)) is None:
        return "."
    is_sure = any(math.isnan(_number(text, ".")) for _, _, text in commas())
    if is_sure and not any(_has_point(table.cells(name)) for name in names):
        return ","
    name, row, text = first
    doubt = "other cells have a decimal point" if is_sure else "its comma might also separate thousands"
    raise UsageError(
        f"The cell in {table.place(name, row)} holds {text!r:.40}, but {doubt}. Say which the decimal mark "
        "is, with the option decimal: ',' or '.'."
    )


def _has_point(cells: "pd.Series[Any]") -> bool:
    if cells.dtype.kind == "f":
        return bool((cells % 1 > 0).any())
    texts = map(str, cells.to_numpy(object))
    return any("." in text and math.isfinite(_number(text.strip(), ".")) for text in texts)


def report_gaps(table: Table, name: Any, is_bad: BoolArray, wanted: str) -> None:
    """Warn of the cells of a column that hold no `wanted`, or raise `UsageError` if that is all of them."""
    if not len(rows := np.flatnonzero(is_bad)):
        return
    cell = table.cells(name).iloc[rows[:1]]
    content = "is empty or marked as missing" if cell.isna().all() else f"holds {str(cell.iloc[0])!r:.40}"
    fault = f"The cell in {table.place(name, rows[0])} {content}"
    advice = _unit_advice(str(cell.iloc[0]))
    if is_bad.all():
        advice = advice or " Mend it, or choose another."
        raise UsageError(f"{fault}, and no other cell there is a {wanted}.{advice}")
    also = f" The same goes for {table.rows(rows[1:])}." if len(rows) > 1 else ""
    warnings.warn(f"{fault}. It has no {wanted}, so its row is set aside.{also}{advice}", stacklevel=2)


def _unit_advice(text: str) -> str:
    """Explain a number with a unit. Dropping the unit would be wrong in a column that mixes mV and V."""
    found = _WITH_UNIT.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-")[:100])
    if found is None or not (unit := found["before"] or found["after"]):
        return ""
    return f" A cell must hold its number alone. If {unit!r} is a unit, remove it from the column's cells."
