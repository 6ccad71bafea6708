"""Checks on learners' settings, which may arrive as any value that a user typed."""

from math import inf
from numbers import Real


def check_positive(name: str, value: object) -> None:
    """Raise a `ValueError` that names the setting, unless `value` is a finite number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < inf:
        raise ValueError(f"{name}={value!r} is out of range. Use a number above 0.")


def check_flag(name: str, value: object) -> None:
    """Raise a `ValueError` that names the setting, unless `value` is true or false."""
    if value not in (True, False):
        raise ValueError(f"{name}={value!r} is not a flag. Use true or false.")
