"""Writes files so that a kill or a full disk leaves each one as it was, or whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is written and on disk, or raise `OSError`.

    The draft has a fixed name, so the next try reuses what a killed command left.
    """
    if Path(path).exists() and not Path(path).is_file():  # Such as /dev/stdout, which holds nothing to lose.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:200]}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Give the file `path` this content, or raise `OSError` and leave it as it was."""
    with replacing(path) as file:
        file.write(content)
