"""Users' text: checks their labels, keeps it harmless where it is shown, and writes and hashes settings."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from sparse_harness.errors import UsageError

MAX_NAME_LENGTH = 200
_MAX_KEYS = 10
_MAX_VALUE = 40


def printable(text: str) -> str:
    """Return `text` with line breaks, terminal codes and other invisible characters spelled out.

    >>> printable("two\\nlines")
    'two\\\\nlines'
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def value_text(value: Any) -> str:
    """Write a JSON value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def settings_text(settings: Mapping[str, Any]) -> str:
    """Write JSON values with their names.

    >>> settings_text({"prior": "laplace", "sizes": [8, 8], "hashed": True})
    'prior=laplace, sizes=[8,8], hashed=true'
    """
    return ", ".join(f"{name}={value_text(value)}" for name, value in settings.items())


def setting_changes(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """Name the keys whose JSON values differ, each with its value in `one` and in `other`.

    >>> setting_changes({"rate": 0.1, "net": {"depth": 2}}, {"rate": 0.1, "net": {"depth": 3}, "cap": 5})
    'cap: unset against 5; net.depth: 2 against 3'
    """
    changes = list(_changes(one, other, ""))
    if len(changes) > _MAX_KEYS:
        changes[_MAX_KEYS:] = [f"and {len(changes) - _MAX_KEYS} more"]
    return "; ".join(changes)


def check_label(what: str, text: str) -> str:
    """Return `text`, or raise a `UsageError` that calls it `what` unless it is one short printable line."""
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise UsageError(f"The {what} {text!r:.60} must be one line of 1 to {MAX_NAME_LENGTH} characters.")
    return text


def digest(*parts: Any) -> str:
    """Return 16 hexadecimal digits that stand for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _changes(one: Mapping[str, Any], other: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key in sorted(one.keys() | other.keys()):
        if isinstance(one.get(key), dict) and isinstance(other.get(key), dict):
            yield from _changes(one[key], other[key], f"{prefix}{key}.")
            continue
        values = [json.dumps(side[key], sort_keys=True) if key in side else "unset" for side in (one, other)]
        if values[0] != values[1]:
            brief = (value if len(value) <= _MAX_VALUE else f"{value[:_MAX_VALUE]}..." for value in values)
            yield f"{prefix}{key}: {' against '.join(brief)}"
