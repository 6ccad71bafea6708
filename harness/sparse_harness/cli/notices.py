"""Shows Python's warnings to users of the command line."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sparse_harness.text import printable

_DECORATION = re.compile(r"\x1b\[[\d;]*m|WARN: ")  # Gymnasium colours and labels its warnings.


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Meanwhile, print each distinct warning once, as one line without a place in the code."""
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        line = printable(" ".join(_DECORATION.sub("", str(message)).split()))
        if line not in shown:
            shown.add(line)
            print(f"Warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
