"""Tracks the local Python files that a run uses, but that its source hash misses.

That hash comes from reading import statements. It cannot see a module that is found after a change to
`sys.path`, imported by a computed name, or loaded by its path. So each run reports the files that it ran.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import sparse_envs
from sparse_harness.running.learners.sources import is_installed, text_hash
from sparse_harness.seeds import digest

_OURS = (Path(sparse_envs.__file__).parent, Path(__file__).parents[2])


class SourceWatch:
    """Notes each local file whose code this process runs from now on, unless the process wrote it itself.

    Args:
        known: the files to pass over, because the source hash covers them.
    """

    def __init__(self, known: Iterable[str]) -> None:
        self._seen = set(map(os.path.realpath, known))
        self._new: list[tuple[str, str]] = []
        sys.addaudithook(self._audit)

    def take(self) -> dict[str, str]:
        """Return the hash of each file that has been noted since the last call, by its absolute path."""
        return dict(self._new.pop() for _ in range(len(self._new)))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._note_run(getattr(arguments[0], "co_filename", ""))
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._note_written(arguments[0])
        elif event == "os.rename":
            self._note_written(arguments[1])

    def _note_run(self, name: str) -> None:
        if not name.endswith(".py") or not is_local(Path(name)):
            return
        with suppress(OSError, ValueError):  # Code can be compiled under the name of no real file.
            file = os.path.realpath(name)
            if file not in self._seen:
                self._seen.add(file)
                self._new.append((file, text_hash(Path(file).read_bytes())))

    def _note_written(self, file: Any) -> None:
        """Generated code may rightly differ from run to run."""
        with suppress(TypeError, OSError, ValueError):  # It may be a descriptor, or no valid path.
            if os.fsdecode(file).endswith(".py"):
                self._seen.add(os.path.realpath(os.fsdecode(file)))


def relative_path(file: str, folder: Path) -> str:
    """Return the way from the learner's `folder` to a `file`, which is the same in any copy of a project."""
    with suppress(ValueError):  # On Windows, none leads to another drive.
        file = os.path.relpath(file, folder)
    return Path(file).as_posix()


def source_label(path: str) -> str:
    """Return how records name the file at a `relative_path`, without any folder.

    >>> source_label("../src/method.py").partition("#")[0]
    'method.py'
    """
    name = PurePosixPath(path).name.encode(errors="replace").decode()
    return f"{name}#{digest(path)[:6]}"


def is_local(file: Path) -> bool:
    """Whether a file is a user's own: in no library, and no part of the environments or the harness."""
    in_a_library = is_installed(file) or {"site-packages", "dist-packages"} & set(file.parts)
    return not in_a_library and not any(map(file.is_relative_to, _OURS))
