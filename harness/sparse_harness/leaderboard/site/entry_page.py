"""What the page of an entry shows. Its defaults are read from the pinned commit, of which nothing is run."""

import ast
from typing import Any, NamedTuple

from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.entries import (
    OUR_OWN,
    OUTSIDE_PACKAGE,
    THIS_REPOSITORY,
    Card,
    Entry,
    parse_source,
)
from sparse_harness.leaderboard.reproducing import shell_script
from sparse_harness.leaderboard.site import places
from sparse_harness.leaderboard.site.grids import plain_grid, remarked_grid
from sparse_harness.reporting.statistics.standings import Standing
from sparse_harness.reporting.tables import layout
from sparse_harness.running.provenance import git_output
from sparse_harness.text import printable

_MAX_IMPORTS = 5


class _Signature(NamedTuple):
    """Where a learner is defined, and the source text of each default.

    Attributes:
        is_complete: it takes no settings beyond those that it names.
    """

    path: str
    defaults: dict[str, str]
    is_complete: bool


def entry_facts(each: SuiteBoard, row: Standing, repository_url: str | None) -> dict[str, Any]:
    """Return the variables of the template of an entry's page."""
    entry = each.entries[row.result.name]
    records = row.result.records
    packages = {("sparse-envs", record.version) for record in records}
    packages.update(pair for record in records for pair in record.dependencies.items())
    others = {f"{name} {version}" for record in records for name, version in record.interpreter.items()}
    scores = remarked_grid(layout.learner_table(row))
    for line, task in zip(scores.rows, row.result.tasks, strict=False):  # The mean comes last.
        line.cells[0].link = places.task_page(task)
    if each.lower:
        del scores.rows[len(row.result.tasks) :]
    occasional = layout.occasional_table([row])
    signature = _pinned_signature(entry)
    changed = records[0].settings
    defaults = signature.defaults if signature else {}
    return {
        "each": each,
        "row": row,
        "entry": entry,
        "link": repository_url if entry.card.link == THIS_REPOSITORY else entry.card.link,
        "authorship": authorship(entry.card),
        "scores": scores,
        "occasional": occasional and plain_grid(occasional),
        "commands": shell_script(entry, repository_url),
        "signature": signature,
        "changed": [printable(f"{name}={value!r}") for name, value in changed.items()],
        "defaults": [f"{name}={text}" for name, text in defaults.items() if name not in changed],
        "hardware": sorted({record.hardware for record in records}),
        "other_packages": sorted(others),
        "packages": [" ".join(pair) for pair in sorted(packages)],
    }


def authorship(card: Card) -> str:
    """Say in a sentence who wrote an entry's code."""
    if card.kind is None:
        return "The entry does not say whether the method's authors wrote its code."
    if card.kind == OUR_OWN:
        return "This project devised the method, and wrote its code."
    if card.kind == OUTSIDE_PACKAGE:
        adapter = ", which a short adapter of ours calls" if card.install.startswith(THIS_REPOSITORY) else ""
        return f"This is the code of the method's own authors{adapter}."
    whose = "our" if card.install.startswith(THIS_REPOSITORY) else "a"
    return f"This is {whose} reimplementation, and not the code of the method's authors."


def _pinned_signature(entry: Entry) -> _Signature | None:
    """Return the signature of the entry's learner, or None unless the entries' repository has its commit."""
    pin = parse_source(entry.card.install)
    if isinstance(pin, str) or pin.url is not None:
        return None
    paths = git_output(entry.folder, "ls-tree", "-r", "-z", "--name-only", "--full-tree", pin.commit).split(
        "\0"
    )
    module, _, name = entry.card.entry_point.rpartition(":")
    for _ in range(_MAX_IMPORTS):
        stem = module.replace(".", "/")
        ends = (f"/{module}",) if module.endswith(".py") else (f"/{stem}.py", f"/{stem}/__init__.py")
        found = [path for path in paths if f"/{path}".endswith(ends)]
        if len(found) != 1:
            return None
        match _definition(git_output(entry.folder, "cat-file", "blob", f"{pin.commit}:{found[0]}"), name):
            case ast.arguments() as arguments:
                return _Signature(found[0], _defaults(arguments), arguments.kwarg is None)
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
