"""Reads the default settings of an entry's learner from its pinned commit, without running any of it."""

import ast
import subprocess
from pathlib import Path
from typing import NamedTuple

from sparse_harness.leaderboard.entries import Entry
from sparse_harness.leaderboard.sources import parse_source

_MAX_IMPORTS = 5


class Signature(NamedTuple):
    """Where a learner is defined, and the source text of each default.

    Attributes:
        is_complete: it takes no settings beyond those that it names.
    """

    path: str
    defaults: dict[str, str]
    is_complete: bool


def pinned_signature(entry: Entry) -> Signature | None:
    """Return the signature of the entry's learner, or None unless the entries' repository has its commit."""
    pin = parse_source(entry.card.install)
    if isinstance(pin, str) or pin.url is not None:
        return None
    paths = _git(entry.folder, "ls-tree", "-r", "-z", "--name-only", "--full-tree", pin.commit).split("\0")
    module, _, name = entry.card.entry_point.rpartition(":")
    for _ in range(_MAX_IMPORTS):
        stem = module.replace(".", "/")
        ends = (f"/{module}",) if module.endswith(".py") else (f"/{stem}.py", f"/{stem}/__init__.py")
        found = [path for path in paths if f"/{path}".endswith(ends)]
        if len(found) != 1:
            return None
        match _definition(_git(entry.folder, "cat-file", "blob", f"{pin.commit}:{found[0]}"), name):
            case ast.arguments() as arguments:
                return Signature(found[0], _defaults(arguments), arguments.kwarg is None)
            case (str(module), str(name)):
                continue
        break
    return None


def _definition(source: str, name: str) -> ast.arguments | tuple[str, str] | None:
    """Return the arguments of the function `name`, or the module and the name that it is imported from."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return None
    for statement in reversed(statements):
        if isinstance(statement, ast.FunctionDef) and statement.name == name:
            return statement.args
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                if (alias.asname or alias.name) == name:
                    return statement.module, alias.name
    return None


def _defaults(arguments: ast.arguments) -> dict[str, str]:
    positional = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
    pairs = [*reversed(list(positional)), *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]
    return {argument.arg: ast.unparse(value) for argument, value in pairs if value is not None}


def _git(folder: Path, *arguments: str) -> str:
    """Return what git prints, or "" without git, a repository or the commit."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.decode(errors="replace")
