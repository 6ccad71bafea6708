"""Makes a learner's modules load as they stood when the command started, whatever has been edited since."""

import sys
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.sources import locate


def install_snapshot(learner: Learner) -> set[str]:
    """Make this process find the learner's modules, and import their text from `learner.sources`.

    Returns:
        The files that this text stands in for.
    """
    sys.path[:] = dict.fromkeys([*learner.search_path, *sys.path])
    PathFinder.invalidate_caches()
    finder = _SnapshotFinder(learner)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    return set(finder.files.values())


class _SnapshotFinder:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.files = {name: file for name in learner.sources if (file := self._file_here(name))}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self.files.get(name)
        if file is None:
            return None
        found = None if file == self._learner.file else PathFinder.find_spec(name, path)
        if (
            found is not None
            and found.origin is not None
            and Path(found.origin).resolve() != Path(file).resolve()
        ):
            return None  # The learner has changed `sys.path`, and means another module of this name.
        return spec_from_file_location(
            name, file, loader=_SnapshotLoader(name, file, self._learner.sources[name].text)
        )

    def _file_here(self, name: str) -> str | None:
        learner = self._learner
        if name == learner.module and learner.file is not None and Path(learner.file).is_file():
            return learner.file
        spec = locate(name, sys.path)
        return None if spec is None else spec.origin


class _SnapshotLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType | None:
        # Cached bytecode is matched by size and whole seconds, so it cannot be trusted on a fresh edit.
        file = Path(self.path)
        if file.read_bytes() == self._text and time.time() - file.stat().st_mtime > 5:
            return super().get_code(fullname)
        return self.source_to_code(self._text, self.path)
