"""Writes a learner's settings, and says how two sets of them differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

_MAX_KEYS = 10
_MAX_VALUE = 40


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


def _changes(one: Mapping[str, Any], other: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key in sorted(one.keys() | other.keys()):
        if isinstance(one.get(key), dict) and isinstance(other.get(key), dict):
            yield from _changes(one[key], other[key], f"{prefix}{key}.")
            continue
        values = [json.dumps(side[key], sort_keys=True) if key in side else "unset" for side in (one, other)]
        if values[0] != values[1]:
            brief = (value if len(value) <= _MAX_VALUE else f"{value[:_MAX_VALUE]}..." for value in values)
            yield f"{prefix}{key}: {' against '.join(brief)}"
