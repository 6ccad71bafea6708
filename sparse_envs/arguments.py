"""Checks of the arguments of environments and learners, each with an error that names the way out."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np


def check_count(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return the `value` of the setting `name` as an `int`.

    Raises:
        ValueError: unless it is a whole number from `low` to `high`. A boolean is not one.
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name}={value!r} is not allowed. Use a whole number {_span(low, high)}.")
    return int(value)


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Return the `value` of the setting `name` as a `float`.

    Raises:
        ValueError: unless it is a number from `low` to `high`. A boolean is not one.
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ValueError(f"{name}={value!r} is not allowed. Use a number {_span(low, high)}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    """Raise a `ValueError` if the `value` of the setting `name` is none of `choices`."""
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not known. Use one of {', '.join(map(repr, choices))}.")


def check_flag(name: str, value: Any) -> bool:
    """Return the `value` of the setting `name` as a `bool`. Raise a `ValueError` unless it is one."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r} is not allowed. Use True or False.")
    return bool(value)


def check_names(given: Iterable[str], known: Sequence[str]) -> None:
    """Raise a `ValueError` that suggests the nearest `known` argument, if a `given` one is not among them."""
    for name in given:
        if name not in known:
            near = get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It takes {', '.join(known)}."
            raise ValueError(f"This environment has no argument {name!r}. {hint}")


def refuse_chosen_state(options: dict[str, Any] | None, subject: str) -> None:
    """Raise a `ValueError` about `subject`, such as "A game", if the `options` of a reset name a state."""
    if (options or {}).get("state") is not None:
        raise ValueError(f"{subject} cannot start from a chosen state. Leave 'state' out of the options.")


def keyword_names(function: Callable[..., Any]) -> list[str]:
    """Return the names of the keyword-only arguments of a function or a class."""
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def arguments_for(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Return those of `arguments` that `function` takes by keyword only."""
    return {name: arguments[name] for name in keyword_names(function) if name in arguments}


def _span(low: float, high: float) -> str:
    return f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
