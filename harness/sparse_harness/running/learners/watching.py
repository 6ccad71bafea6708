"""Keeps the account of what a run uses, in the learner's own process: its files and its packages."""

import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sparse_harness.errors import MISSING_EXTRA_EVENT
from sparse_harness.running.learners.interpreter import USES_EVENT
from sparse_harness.running.learners.packages import is_built_in, name_of, owner, version_of
from sparse_harness.running.learners.sources import file_hash

# More would swell every record, and a learner that reads so many is reading a data set.
MAX_DATA_FILES = 100
_EVENTS = {"exec", "open", "os.rename", "os.remove", "subprocess.Popen", MISSING_EXTRA_EVENT}


class Used(BaseModel):
    """What a run has used, beside the files that were sent along with it.

    Attributes:
        files: the hash of each of its user's own files, by absolute path.
        packages: the version of each package, by name.
        folders: those that the packages are installed in.
        libraries: those of the modules that the learner names which it has loaded.
        lacked: what the learner said of a package that it needed and did not find.
    """

    files: dict[str, str] = {}
    packages: dict[str, str] = {}
    folders: set[str] = set()
    libraries: list[str] = []
    lacked: str | None = None


class Watch:
    """Notes what this process, and a fork of it, uses from now on. The harness's libraries came earlier.

    Attributes:
        used: the account so far.
    """

    def __init__(self) -> None:
        self.used = Used()
        self._reported = Used()
        self._events = _EVENTS
        self._modules = set(sys.modules)
        self._libraries: list[str] = []
        self._passed: set[str] = set()
        self._package_folders: tuple[str, ...] = ()
        self._data_folders: list[Path] = []
        self._n_data_files = 0
        self._thread = threading.local()

    def start(self, sent: Iterable[str], libraries: Iterable[str], folders: Iterable[str]) -> None:
        """Follow a learner's every import, and every file that it opens.

        Args:
            sent: the files that came with the run, whose hashes are known.
            libraries: the modules that those import, which count even if the harness has loaded them.
            folders: where the files that it reads are its own. Those in hidden folders are caches.
        """
        self._passed |= set(map(os.path.realpath, sent))
        self._libraries = list(libraries)
        self._modules -= set(self._libraries)
        self._data_folders = [Path(folder).resolve() for folder in folders]
        sys.addaudithook(self._audit)

    def start_elsewhere(self, folders: Iterable[str]) -> None:
        """Follow a learner under another interpreter instead. What this process uses does not count."""
        self._events = {USES_EVENT, MISSING_EXTRA_EVENT}
        self.start((), (), folders)

    def note_modules(self) -> None:
        """Note the modules that are new. That finds the compiled ones, and those loaded before `start`."""
        if len(self._modules) == len(sys.modules) or USES_EVENT in self._events:
            return
        self._thread.is_noting = True
        modules = dict(sys.modules)
        for name in sorted(modules.keys() - self._modules):
            with suppress(TypeError, KeyError, OSError, ValueError):  # Not every module has a file.
                if name.partition(".")[0] not in sys.stdlib_module_names:
                    self._note_code(os.fspath(vars(modules[name])["__file__"]))
        self._modules = set(modules)
        self._thread.is_noting = False

    def news(self) -> Used | None:
        """Return the whole account, if it has changed since the last call."""
        self.note_modules()
        self.used.libraries = [name for name in self._libraries if name in sys.modules]
        if self.used == self._reported:
            return None
        self._reported = self.used.model_copy(deep=True)
        return self._reported

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in self._events or getattr(self._thread, "is_noting", False):
            return
        self._thread.is_noting = True
        try:
            # A file may be a descriptor or no valid path, and code may bear the name of no real file.
            with suppress(TypeError, OSError, ValueError):
                self._note(event, arguments)
        finally:
            self._thread.is_noting = False

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            if (name := getattr(arguments[0], "co_filename", "")).endswith(".py"):
                self._note_code(name)
        elif event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._note_read(arguments[0])
        elif event == "subprocess.Popen":
            for word in arguments[1]:
                if os.fsdecode(word).endswith((".py", ".sh", ".R", ".jl")):
                    self._note_read(word)
        elif event == USES_EVENT:
            # A module has no flags. Modules come first, so that their packages' other files are passed over.
            for name, flags in sorted(arguments[0], key=lambda use: (use[1] is not None, use[0])):
                with suppress(OSError, ValueError):
                    self._note_code(name) if flags is None else self._note("open", (name, None, flags))
        elif event == MISSING_EXTRA_EVENT:
            self.used.lacked = arguments[0]
        else:
            self._note_written(arguments[1] if event == "os.rename" else arguments[0])

    def _note_code(self, name: str) -> None:
        if name.startswith(self._package_folders):
            return
        file = os.path.realpath(name)
        if file in self._passed or is_built_in(Path(file)):
            return
        self._passed.add(file)
        if (package := owner(Path(name))) is None:
            self.used.files[file] = file_hash(Path(file))
            return
        if os.path.basename(name) == "__init__.py":
            self._package_folders += (os.path.dirname(name) + os.sep,)
        if (label := name_of(package)) not in (*self.used.packages, "sparse-envs"):
            self.used.packages[label] = version_of(package)
            self.used.folders.add(os.path.abspath(str(package.locate_file(""))))

    def _note_read(self, name: Any) -> None:
        name = os.fsdecode(name)
        if self._n_data_files >= MAX_DATA_FILES or name.startswith(self._package_folders):
            return
        file = Path(name).resolve()
        ways = (file.relative_to(folder).parts for folder in self._data_folders if folder in file.parents)
        is_near = any(not any(map(_is_cache, parts)) for parts in ways)
        if is_near and str(file) not in self._passed and file.is_file():
            self._note_code(name)
            self._n_data_files += str(file) in self.used.files

    def _note_written(self, name: Any) -> None:
        """What a run writes may rightly differ from run to run. Code that it has run already still counts."""
        file = os.path.realpath(os.fsdecode(name))
        self._passed.add(file)
        if not file.endswith(".py"):
            self.used.files.pop(file, None)


def _is_cache(part: str) -> bool:
    """Whether a part of a path names what tools keep for themselves."""
    return part.startswith(".") or part == "__pycache__" or part.endswith((".dist-info", ".egg-info"))
