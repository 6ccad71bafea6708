"""Resolves a user's learner to a value that can be sent to any process. None of its code runs here."""

import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import user_path
from sparse_harness.running.learners.interpreter import Interpreter, find_interpreter
from sparse_harness.running.learners.pickling import pack
from sparse_harness.running.learners.sources import Source, gather, loaded_at_once, locate, source_hash
from sparse_harness.tracks.registry import SUPERVISED_MODULE
from sparse_harness.tracks.trial import ORACLE, REFERENCES, SUPERVISED

# Slow to import and safe to fork, so a learner that uses them finds them loaded.
_PRELOADED: tuple[str, ...] = ("scipy", "sklearn", "torch", "stable_baselines3")
_PRELOADED += ("cebra", "deeptime", "picard", "PSID", "pydmd", "pysindy")


@dataclass(frozen=True, kw_only=True)
class Learner:
    """All that another process needs to load a learner.

    Attributes:
        name: its default name in records.
        entry_point: how records name it, without any folder.
        source_hash: stands for `sources`, and for the function's name or fingerprint.
        module, function, file: where it is defined.
        payload: its pickle, if no other process could import it.
        sources: the text of its module and of the local ones that this imports, by name.
        search_path: the folders from which it imports.
        libraries: the modules of installed packages that it imports.
        preload: those of them that are slow to load, and that it imports as it is imported itself.
        on_demand: the other slow ones, which it imports inside functions and may never need.
        interpreter: the other Python that it runs under, if any.
    """

    name: str
    entry_point: str
    source_hash: str
    module: str = ""
    function: str = ""
    file: str | None = None
    payload: bytes | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    search_path: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    on_demand: tuple[str, ...] = ()
    interpreter: Interpreter | None = None


def listed_learners() -> dict[str, str]:
    """Map the name of every installed learner to its entry point."""
    return {name: name for name in REFERENCES} | {
        e.name: e.value for e in entry_points(group="sparse_envs.learners") if e.name not in REFERENCES
    }


def find_learner(learner: str | Callable[..., Any], python: str | os.PathLike[str] | None = None) -> Learner:
    """Resolve a listed name, `module:function`, `path.py:function`, or a function itself.

    Args:
        python: another interpreter to run it under. It must then be in a file.

    Raises:
        UsageError: if there is no such name, module, file or interpreter, or the function cannot be pickled.
    """
    if python is not None:
        return _under(find_interpreter(python), learner)
    if callable(learner):
        return _from_callable(learner)
    if not isinstance(learner, str):
        raise UsageError(f"A learner is a name or a function, not {type(learner).__name__}.")
    if learner == ORACLE:
        return Learner(name=ORACLE, entry_point=ORACLE, source_hash=ORACLE)
    if learner == SUPERVISED:
        return _supervised()
    listed = listed_learners()
    if learner in listed:
        module, _, function = listed[learner].partition(":")
        return _from_module(module, function, learner, _search_path())
    place, _, function = (f"{learner}:learn" if learner.endswith(".py") else learner).rpartition(":")
    if not place or not function:
        raise unknown("learner", learner, listed, "Your own is path.py:function or module:function.")
    if place.endswith(".py") or not all(part.isidentifier() for part in place.split(".")):
        return _from_file(user_path(place), function)
    return _from_module(place, function, _name(place, function), _search_path(Path.cwd()))


@contextmanager
def with_sources_on_disk(learner: Learner) -> Iterator[Learner]:
    """Yield the learner. If this machine lacks its files, they are in a temporary folder meanwhile."""
    if not learner.sources or (learner.payload is None and Path(learner.file or "").is_file()):
        yield learner
        return
    with tempfile.TemporaryDirectory(prefix="sparse-envs-", ignore_cleanup_errors=True) as folder:
        for name, source in learner.sources.items():
            path = Path(folder, *name.split("."), *["__init__"] * source.is_package).with_suffix(".py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.text)
        installed = [] if learner.interpreter else sys.path
        # Last, so that a package which is installed here is found with its data files.
        yield replace(learner, search_path=(*learner.search_path, *installed, folder))


def _under(interpreter: Interpreter, learner: Any) -> Learner:
    if not isinstance(learner, str) or not (learner.endswith(".py") or ".py:" in learner):
        raise UsageError(
            "With --python, give the learner as path.py:function, whose function is learn(data)."
        )
    found = find_learner(learner)
    root = Path(found.file or "").parents[found.module.count(".") + found.sources[found.module].is_package]
    return replace(
        found,
        source_hash=source_hash(found.sources, f"{found.function}(data)".encode()),
        search_path=tuple(dict.fromkeys(map(str, [root, Path(found.file or "").parent, Path.cwd()]))),
        libraries=(),
        preload=(),
        on_demand=(),
        interpreter=interpreter,
    )


def _supervised() -> Learner:
    """Its code is the harness's own, which `gather` passes over, so its folder is read here."""
    file = Path(__file__).parents[3].joinpath(*SUPERVISED_MODULE.split(".")).with_suffix(".py")
    package = SUPERVISED_MODULE.rpartition(".")[0]
    paths = sorted(file.parent.glob("[a-z]*.py"))
    sources = {f"{package}.{path.stem}": Source(path, path.read_bytes()) for path in paths}
    where = {"module": SUPERVISED_MODULE, "function": "learn", "file": str(file)}
    search_path = _search_path()
    return _learner(
        SUPERVISED, SUPERVISED, b"", sources, gather(sources, [], search_path), search_path, **where
    )


def _from_module(module: str, function: str, name: str, search_path: list[str]) -> Learner:
    spec = locate(module, search_path)
    if spec is None:
        raise UsageError(
            f"There is no module {module!r}. Install it, or give its file as path.py:{function}."
        )
    sources: dict[str, Source] = {}
    outside = gather(sources, [module], search_path, module.partition(".")[0])
    where = {"module": module, "function": function, "file": spec.origin}
    return _learner(name, f"{module}:{function}", function.encode(), sources, outside, search_path, **where)


def _from_file(path: Path, function: str) -> Learner:
    if not path.is_file():
        raise unknown("learner file", str(path), map(str, path.parent.glob("*.py")))
    path = path.absolute()
    root = path.parent
    parts = [] if path.stem == "__init__" else [path.stem.replace(".", "_")]
    while (root / "__init__.py").is_file() and root.name.isidentifier():  # For its relative imports.
        parts.insert(0, root.name)
        root = root.parent
    module = ".".join(parts)
    search_path = _search_path(root, path.parent, Path.cwd())
    if parts[0] in (*sys.stdlib_module_names, "__main__", "numpy", "gymnasium", *_PRELOADED):
        module = f"_{path.stem.replace('.', '_')}_learner"
    sources = {module: Source(path, path.read_bytes())}
    outside = gather(sources, [module.rpartition(".")[0]], search_path)
    where = {"module": module, "function": function, "file": str(path)}
    name = _name(path.stem, function)
    entry_point = f"{path.name}:{function}"
    return _learner(name, entry_point, function.encode(), sources, outside, search_path, **where)


def _from_callable(learner: Callable[..., Any]) -> Learner:
    inner = getattr(learner, "func", learner)  # Looks through a functools.partial.
    name = getattr(inner, "__name__", type(inner).__name__)
    module = str(getattr(inner, "__module__", ""))
    search_path = _search_path()
    home = sys.modules.get(module)
    spec = locate(module, search_path)
    file = getattr(home, "__file__", None)
    importable = spec is not None and spec.origin == file
    if importable and inspect.isfunction(learner) and getattr(home, name, None) is learner:
        listed = {value: key for key, value in listed_learners().items()}
        return _from_module(module, name, listed.get(f"{module}:{name}", _name(module, name)), search_path)
    payload, fingerprint, modules = pack(learner, "__main__" if importable else module)
    sources: dict[str, Source] = {}
    outside = gather(sources, modules, search_path)
    return _learner(
        name, f"__main__:{name}", fingerprint, sources, outside, search_path, payload=payload, file=file
    )


def _learner(
    name: str,
    entry_point: str,
    extra: bytes,
    sources: dict[str, Source],
    outside: set[str],
    search_path: list[str],
    **where: Any,
) -> Learner:
    slow = {name for name in outside if name.partition(".")[0] in _PRELOADED}
    at_once = loaded_at_once(sources, where["module"]) if "module" in where else slow
    return Learner(
        name=name,
        entry_point=entry_point,
        source_hash=source_hash(sources, extra),
        sources=sources,
        search_path=tuple(search_path),
        libraries=tuple(sorted(outside)),
        preload=tuple(sorted(slow & at_once)),
        on_demand=tuple(sorted(slow - at_once)),
        **where,
    )


def _name(module: str, function: str) -> str:
    return module if function == "learn" else f"{module}:{function}"


def _search_path(*first: Path) -> list[str]:
    return list(dict.fromkeys(map(os.path.abspath, [*map(str, first), *sys.path])))
