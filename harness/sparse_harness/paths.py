"""Checks the paths that users give."""

import os
from contextlib import suppress
from pathlib import Path

from sparse_harness.errors import UsageError


def user_path(given: str | os.PathLike[str]) -> Path:
    """Return a path with a leading `~` expanded. It need not exist, but can safely be asked whether it does.

    Raises:
        UsageError: if it names the home of no user, is too long, runs in a loop, or may not be looked at.
    """
    shown = f"{os.fspath(given)!r:.80}"
    try:
        path = Path(given).expanduser()
    except RuntimeError:
        raise UsageError(
            f"The path {shown} starts with the home folder of an unknown user. Write the folder out."
        ) from None
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"The path {shown} cannot be used: {cause}. Choose another.") from None
    return path
