"""Finds the source of a learner, and of the local modules that it imports, without running any of it."""

import ast
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from sparse_harness.running.learners.packages import is_own
from sparse_harness.text import digest

_OURS = ("sparse_envs", "sparse_harness")
_MAX_HASHED_BYTES = 2**24


class Source(NamedTuple):
    """A module's text when the command started. Runs use it even if the file is edited meanwhile."""

    path: Path
    text: bytes

    @property
    def is_package(self) -> bool:
        """Whether the file is an `__init__.py`."""
        return self.path.name == "__init__.py"


def locate(name: str, search_path: list[str]) -> ModuleSpec | None:
    """Find the module `name` in the folders `search_path`, or return None. Nothing is imported."""
    top, *rest = name.split(".")
    spec = PathFinder.find_spec(top, search_path)
    if spec is None and top.isidentifier() and top != "__main__":
        try:
            spec = importlib.util.find_spec(top)  # Editable installs can have finders of their own.
        except ValueError:
            return None
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        # Asked for by its last part alone, since a full name makes the finder import the parent.
        spec = PathFinder.find_spec(part, _locations(spec))
    return spec


def gather(
    sources: dict[str, Source], wanted: Iterable[str], search_path: list[str], package: str = ""
) -> set[str]:
    """Add to `sources` the `wanted` modules and all they import, if they are local or in `package`.

    Args:
        sources: the modules found so far, by name. Their imports are followed too.
        wanted: names of modules. Those that cannot be found are passed over.
        search_path: the folders to look in.
        package: a top-level package whose modules count although it is installed.

    Returns:
        The names that they import from anywhere else.
    """
    pending = list(wanted)
    seen = set(sources)
    outside = set()
    for name, source in sources.items():
        pending += _imports(name, source)
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if name in seen or not name or top in _OURS or (top in sys.stdlib_module_names and top != package):
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        spec = locate(name, search_path)
        if spec is None or spec.origin is None:
            continue
        path = Path(spec.origin)
        if path.suffix != ".py" or (top != package and not is_own(path)):
            outside.add(name)
            continue
        sources[name] = Source(path, path.read_bytes())
        pending += _imports(name, sources[name])
    return outside


def loaded_at_once(sources: dict[str, Source], module: str) -> set[str]:
    """Return the modules that importing `module` loads, as far as `sources` tell: none from in a function."""
    found: set[str] = set()
    pending = [module]
    while pending:
        if (name := pending.pop()) and name not in found:
            found.add(name)
            pending.append(name.rpartition(".")[0])
            pending += _imports(name, sources[name], in_functions=False) if name in sources else ()
    return found


def source_hash(sources: dict[str, Source], extra: bytes) -> str:
    """Hash `sources` and `extra` to 16 digits. Line ends do not count, so a Windows checkout agrees."""
    total = hashlib.sha256(extra)
    for name in sorted(sources):
        total.update(
            name.encode(errors="replace")
            + hashlib.sha256(sources[name].text.replace(b"\r\n", b"\n")).digest()
        )
    return total.hexdigest()[:16]


def text_hash(text: bytes) -> str:
    """Hash one file's text to 12 digits, whatever its line ends."""
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:12]


def file_hash(path: Path) -> str:
    """Return the `text_hash` of a file. Of a large one, only its size and its first 16 MB count."""
    size = path.stat().st_size
    with path.open("rb") as file:
        return text_hash(file.read(_MAX_HASHED_BYTES) + (b"%d" % size if size > _MAX_HASHED_BYTES else b""))


def relative_path(file: str | Path, folder: Path) -> str:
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


def _locations(spec: ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or ())


@lru_cache(maxsize=1024)
def _import_statements(text: bytes) -> list[tuple[ast.stmt, bool]]:
    """Return a module's import statements, each with whether it lies in a function."""
    try:
        pending: list[tuple[ast.AST, bool]] = [(ast.parse(text), False)]
    except (SyntaxError, ValueError):
        return []  # Loading the learner reports this, with its line.
    found: list[tuple[ast.stmt, bool]] = []
    for node, is_inside in pending:
        if isinstance(node, ast.Import | ast.ImportFrom):
            found.append((node, is_inside))
        is_inside |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        pending += (
            (each, is_inside) for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)
        )
    return found


def _imports(name: str, source: Source, *, in_functions: bool = True) -> Iterator[str]:
    parts = name.split(".") if source.is_package else name.split(".")[:-1]
    for node in (
        node for node, is_inside in _import_statements(source.text) if in_functions or not is_inside
    ):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = parts[: len(parts) + 1 - node.level] if node.level else []
            base = [*base, node.module] if node.module else base
            yield from (".".join([*base, alias.name]) for alias in node.names)
