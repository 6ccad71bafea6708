"""The errors that learners raise and users meet."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

# The audit event of a `MissingExtraWarning`, which no filter of warnings can hide.
MISSING_EXTRA_EVENT = "sparse_harness.missing_extra"


class UsageError(ValueError):
    """Raised for a bad argument or file. The command line prints its message, and no traceback."""


class MissingExtra(UsageError):
    """A task needs an optional dependency that is not installed."""


class MissingExtraWarning(UserWarning):
    """Given by a learner that goes on without an optional dependency.

    The command line shows it. The run is not ranked, and repeating the command does it again.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        sys.audit(MISSING_EXTRA_EVENT, str(self) or "The learner lacks a package.")


class InvalidModel(ValueError):
    """Raised for a model that cannot be scored, such as one with a wrong shape. A run then is an `error`."""


class BudgetExhausted(RuntimeError):
    """Raised when a step or a reset would go past the budget. A learner may catch it and return its model."""


class Unsupported(RuntimeError):
    """Raised by a learner, with the reason, on a problem that it cannot do."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> UsageError:
    """Return the error for a name that is not among the `known` ones, with near matches if it has any."""
    names = sorted(known)
    folded = {each.casefold(): each for each in names}
    # A column's title often adds a unit to the name that people know it by.
    longer = [each for each in folded if each.startswith(f"{name.casefold()} ")]
    near = [folded[each] for each in longer[:3] or get_close_matches(name.casefold(), folded)]
    hint = (
        f"Did you mean {' or '.join(map(repr, near))}?" if near else f"Known: {', '.join(names) or 'none'}."
    )
    return UsageError(f"There is no {kind} {name!r}. {hint} {advice}".rstrip())


def version_fault(field: str, value: object, newest: int) -> str | None:
    """Say why a file whose version `field` holds `value` cannot be read, or return None if it can.

    >>> version_fault("schema_version", "1", newest=2)
    "schema_version is the text '1'. Write the number without quotes"
    """
    if isinstance(value, str):
        return f"{field} is the text {value!r:.40}. Write the number without quotes"
    if type(value) is not int or value < 1:
        return f"{field} is {value!r:.40}. Write a whole number from 1, such as {newest}"
    if value > newest:
        return f"{field} is {value}, and this release reads up to {newest}. Upgrade sparse-envs"
    return None
