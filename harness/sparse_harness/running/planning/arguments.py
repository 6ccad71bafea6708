"""Checks the arguments that users type: names, settings and shards."""

import json
import os
import re
from typing import Any

import numpy as np

from sparse_harness.errors import UsageError

MAX_NAME_LENGTH = 200
# A record with much deeper settings could be written, but not read again.
MAX_SETTING_DEPTH = 100
TOO_DEEP = (
    f"A setting may nest its lists and tables at most {MAX_SETTING_DEPTH} deep. Pass a file's path instead."
)


def check_label(what: str, text: str) -> str:
    """Return `text`, or raise a `UsageError` that calls it `what` unless it is one short printable line."""
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise UsageError(f"The {what} {text!r:.60} must be one line of 1 to {MAX_NAME_LENGTH} characters.")
    return text


def json_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's settings as JSON values. Paths and NumPy's scalars are converted.

    Raises:
        UsageError: for any other value that JSON lacks, or one nested deeper than `MAX_SETTING_DEPTH`.
    """
    try:
        text = json.dumps(dict(settings), allow_nan=False, default=_plain, ensure_ascii=False)
        values = json.loads(text.encode())
    except RecursionError:
        raise UsageError(TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Settings go in the record, so each must be a finite JSON value: {error}."
        ) from None
    if _nests_deeper(values, MAX_SETTING_DEPTH + 1):
        raise UsageError(TOO_DEEP)
    return values


def parse_shard(text: str | None) -> tuple[int, int]:
    """Return I and N of `"I/N"`, or raise `UsageError`. None stands for the whole, `"1/1"`."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else str(text))
    if match is None or int(match[1]) > int(match[2]) or int(match[2]) == 0:
        raise UsageError(f"The shard {text!r} is not I/N, with I from 1 to N or from 0 to N - 1.")
    return int(match[1]), int(match[2])


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | os.PathLike):
        return value.item() if isinstance(value, np.generic) else os.fspath(value)
    raise TypeError(f"{type(value).__name__} is not one")


def _nests_deeper(value: Any, n_levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return n_levels == 0 or any(_nests_deeper(item, n_levels - 1) for item in items)
