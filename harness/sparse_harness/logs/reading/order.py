"""Notices a log that was saved with its newest row first."""

import re
import warnings
from collections.abc import Collection

import pandas as pd

from sparse_harness.logs.reading.columns import plain_name

_TIME_TITLE = re.compile(r"^t$|\b(time|timestamp|date|datetime)\b")
_N_ROWS_READ = 1000


def warn_if_newest_first(frame: pd.DataFrame, used: Collection[int]) -> None:
    """Warn if a column that is named like a time mostly falls, unless its position is among `used`."""
    for position, (title, cells) in enumerate(frame.head(_N_ROWS_READ).items()):
        if position not in used and _TIME_TITLE.search(plain_name(title)) and _mostly_falls(cells):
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
