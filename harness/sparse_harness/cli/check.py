"""The commands for a first look: `list` and `check`."""

import ast
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import typer
from rich.console import Console
from rich.table import Table

from sparse_harness.cli.options import (
    LearnerArgument,
    PythonOption,
    SettingsOption,
    SuiteOption,
    TasksOption,
    parse_settings,
)
from sparse_harness.cli.progress import plain_warnings
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.running.learners.finding import find_learner, listed_learners
from sparse_harness.running.learners.guest import seed_globals
from sparse_harness.running.learners.interpreter import GuestError
from sparse_harness.running.learners.loading import call, load, own_traceback
from sparse_harness.running.learners.snapshot import install_snapshot
from sparse_harness.tasks.task import DEV_KEY, Task, run_seeds
from sparse_harness.tracks.registry import TRACKS, open_trial
from sparse_harness.tracks.suites import check_tasks, choose_tasks, shipped_suites, shipped_tasks
from sparse_harness.tracks.trial import ORACLE, REFERENCES


def check(
    learner: LearnerArgument,
    suite: SuiteOption = None,
    task: TasksOption = None,
    settings: SettingsOption = None,
    python: PythonOption = None,
) -> None:
    """Try a learner on one dev world of increment-5, or of the given tasks, and say what is wrong.

    It runs in this process, without limits or records, so debuggers work.
    """
    found = find_learner(learner, python)
    values = parse_settings(settings)
    if found.entry_point in REFERENCES:
        raise UsageError(
            f"{found.name!r} is part of the harness. See its scores with: sparse-envs run {found.name}."
        )
    with plain_warnings():
        tasks = choose_tasks(suite, task or (None if suite else ["increment-5"])).tasks
        check_tasks(tasks, DEV_KEY)
    if python is None:
        install_snapshot(found)
    try:
        function = load(found, values, run_seeds(DEV_KEY, next(iter(tasks)), 0).learner)
    except GuestError as error:
        raise UsageError(f"{found.entry_point} cannot be loaded. {error}") from None
    passed = [
        _try(function, values, found.name, chosen, reseed=n > 0) for n, chosen in enumerate(tasks.values())
    ]
    if not (all(passed) or suite or task):
        print("That is the default task. If the learner needs a window, say, name another with --task.")
    raise typer.Exit(0 if all(passed) else 1)


def list_all() -> None:
    """List the suites, their tasks, and the installed learners."""
    suites = Table("suite", "track", "worlds", "tasks", box=None, pad_edge=False)
    for suite in shipped_suites().values():
        suites.add_row(
            suite.name, suite.track, str(suite.n_worlds), " ".join(task.name for task in suite.tasks)
        )
    tasks = Table("task", "steps", "what it is", box=None, pad_edge=False)
    for task in shipped_tasks().values():
        tasks.add_row(task.name, f"{task.budget:,}", task.description)
    learners = Table("learner", "what it does", box=None, pad_edge=False)
    for name in listed_learners():
        learners.add_row(name, _summary(name))
    console = Console(markup=False, emoji=False, highlight=False)
    for table in (suites, tasks, learners):
        table.columns[0].no_wrap = True
        console.print(table, "")


def _try(
    function: Callable[..., Any], settings: dict[str, Any], name: str, task: Task, *, reseed: bool
) -> bool:
    """Do one run, print what came of it, and return whether the learner was without fault."""
    start = time.monotonic()
    with warnings.catch_warnings(action="ignore"):  # They were shown when the task was checked.
        trial = open_trial(task, run_seeds(DEV_KEY, task.name, 0))
    if reseed:
        seed_globals(trial.spec.seed)
    try:
        scores = trial.judge(call(function, trial.problem(), settings, name)).scores
    except Unsupported as error:
        print(f"{task.name}: the learner declines this task: {error}")
        return True
    except UsageError:
        raise
    except InvalidModel as error:
        print(f"{task.name}: the model cannot be scored. {error}")
        return False
    except (Exception, SystemExit) as error:
        print(own_traceback(error), end="", file=sys.stderr)
        cause = "failed." if isinstance(error, GuestError) else f"raised {type(error).__name__}:"
        print(f"{task.name}: the learner {cause} {error}")
        return False
    verdict = _verdict(task.track, scores)
    print(f"{task.name}: the model is well formed ({time.monotonic() - start:.1f} s). {verdict}")
    return True


def _verdict(track: str, scores: dict[str, Any]) -> str:
    verdict = TRACKS[track].verdict(scores)
    return f"{verdict[0].upper()}{verdict[1:]}.\n  {', '.join(TRACKS[track].figures(scores))}"


def _summary(name: str) -> str:
    """Return the first line of a learner's docstring, read from its source so that torch need not load."""
    if name == ORACLE:
        return "Reads the world, to show that a task can be solved. Never ranked."
    try:
        learner = find_learner(name)
        for module in sorted(learner.sources, key=lambda module: module != learner.module):
            for node in ast.parse(learner.sources[module].text).body:
                if isinstance(node, ast.FunctionDef) and node.name == learner.function:
                    return (ast.get_docstring(node) or "").partition("\n")[0]
    except (UsageError, SyntaxError) as error:
        return f"Cannot be loaded: {error}"
    return ""
