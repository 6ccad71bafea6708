"""Imports a learner in the process that will run it, and checks its settings against it."""

import importlib
import inspect
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from sparse_harness.errors import UsageError, unknown
from sparse_harness.running.learners.finding import Learner

_EXTRAS = {"torch": "torch", "pyspiel": "games", "pettingzoo": "games", "distributed": "cluster"}
# Tracebacks leave out the frames of files that start like this.
_HARNESS_FILES = (str(Path(__file__).parents[2]), "<frozen ", str(Path(importlib.__file__).parent))


def load(learner: Learner, settings: dict[str, Any]) -> Callable[..., Any]:
    """Return the learner's function, as its source stood when the command started.

    This changes `sys.path` and `sys.meta_path` for the rest of the process.

    Args:
        learner: from `find_learner`.
        settings: are checked against the function's signature.

    Raises:
        UsageError: if importing it fails, or it cannot be called with these settings.
    """
    sys.path[:] = dict.fromkeys([*learner.search_path, *sys.path])
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _SnapshotFinder(learner))
    importlib.invalidate_caches()
    try:
        found: Any = (
            importlib.import_module(learner.module)
            if learner.payload is None
            else pickle.loads(learner.payload)
        )
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            raise missing_extra(learner.name, error.name) from None
        raise UsageError(f"{learner.entry_point} cannot be loaded. {describe(error)}") from error
    for name in learner.function.split(".") if learner.payload is None else ():
        if not hasattr(found, name):
            functions = [key for key, value in vars(found).items() if inspect.isfunction(value)]
            raise unknown(f"function in {learner.entry_point.rpartition(':')[0]} called", name, functions)
        found = getattr(found, name)
    _check_call(found, learner, settings)
    return found


def missing_extra(user: str, module: str) -> UsageError:
    """Return the error that says which extra holds the `module` that `user`, a learner or flag, needs."""
    extra = _EXTRAS[module]
    return UsageError(f"{user} needs the {extra} extra: pip install '.[{extra}]' in a clone of sparse-envs.")


def out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. torch reports that as a `RuntimeError`."""
    words = ("can't allocate memory", "not enough memory", "Cannot allocate memory", "bad_alloc")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | OSError) and any(word in str(error) for word in words)
    )


def describe(error: BaseException) -> str:
    """Give an exception in one line, with the place in the learner's own code that it came through."""
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    frames = [frame for frame in _own_frames(summary) if "site-packages" not in frame.filename]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {summary}{place}"


def own_traceback(error: BaseException) -> str:
    """Format an exception's traceback without the harness's frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack = traceback.StackSummary.from_list(_own_frames(summary))
    return "".join(summary.format())


def _own_frames(summary: traceback.TracebackException) -> list[traceback.FrameSummary]:
    return [frame for frame in summary.stack if not frame.filename.startswith(_HARNESS_FILES)]


def _check_call(function: Any, learner: Learner, settings: dict[str, Any]) -> None:
    if not callable(function):
        raise UsageError(f"{learner.entry_point} is {type(function).__name__}, but must be a function.")
    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    parameters = list(signature.parameters.values())[1:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for name in settings.keys() - names:
            raise unknown(f"setting of {learner.name} called", name, names)
    try:
        signature.bind(None, **settings)
    except TypeError as error:
        raise UsageError(
            f"{learner.entry_point} cannot be called as learn(problem, **settings): {error}."
        ) from None


class _SnapshotFinder:
    """Makes imports of the learner's modules use their text in `learner.sources`."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        learner = self._learner
        if name not in learner.sources:
            return None
        if name == learner.module and learner.file is not None and Path(learner.file).is_file():
            origin = learner.file
        elif (spec := PathFinder.find_spec(name, path)) is not None and spec.origin is not None:
            origin = spec.origin
        else:
            return None
        return spec_from_file_location(
            name, origin, loader=_SnapshotLoader(name, origin, learner.sources[name].text)
        )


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
