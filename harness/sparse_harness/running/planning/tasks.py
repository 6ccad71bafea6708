"""Chooses a command's tasks, checks them, and finds the modules of users' own environments."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sparse_harness.errors import UsageError, unknown
from sparse_harness.running.learners.sources import Source, gather, text_hash
from sparse_harness.suites import check_task, load_suite, shipped_suites, shipped_tasks
from sparse_harness.tasks import Task


class Choice(NamedTuple):
    """The suite's name if there is a suite, the tasks by name, and their default number of worlds."""

    suite: str | None
    tasks: dict[str, Task]
    n_worlds: int


def choose_tasks(suite: str | os.PathLike[str] | None, names: Sequence[str] | None) -> Choice:
    """Return the tasks that `--suite` and `--task` ask for.

    Args:
        suite: a shipped suite's name or a TOML file; `quick` if there are no `names` either.
        names: tasks of that suite or of any shipped one; by default all of that suite's.

    Raises:
        UsageError: for a bad suite, an unknown task, or tasks of different tracks.
    """
    with working_directory_on_path():
        chosen = load_suite(suite or "quick") if suite or not names else None
    own = {task.name: task for task in chosen.tasks} if chosen else {}
    known = shipped_tasks() | own
    tasks = {}
    for name in [names] if isinstance(names, str) else names or own:
        if name not in known:
            raise unknown("task", name, known)
        tasks[name] = known[name]
    if len({task.track for task in tasks.values()}) > 1:
        raise UsageError(
            "These tasks are on different tracks, whose scores do not mix. Run each track apart."
        )
    if chosen is not None:
        return Choice(chosen.name, tasks, chosen.n_worlds)
    suites = [next(s for s in shipped_suites().values() if task in s.tasks) for task in tasks.values()]
    return Choice(None, tasks, min(each.n_worlds for each in suites))


def check_tasks(tasks: dict[str, Task], key: str) -> None:
    """Raise `UsageError` now, and not hours in, if a task's first world on `key` cannot be built."""
    with working_directory_on_path():
        for task in tasks.values():
            check_task(task, key)


def env_path(env: str) -> tuple[str, ...]:
    """Return the folders in which to find the module of an `env` that is `module:Id`, or else none."""
    return tuple(map(os.path.abspath, [*sys.path, os.getcwd()])) if ":" in env else ()


def env_sources(env: str) -> dict[str, str]:
    """Return the hash of each local file that defines an `env` that is `module:Id`, by absolute path."""
    sources: dict[str, Source] = {}
    gather(sources, [env.rpartition(":")[0]], list(env_path(env)))
    return {os.path.realpath(source.path): text_hash(source.text) for source in sources.values()}


@contextmanager
def working_directory_on_path() -> Iterator[None]:
    """Meanwhile, let modules load from there. It goes last, so that a stray file hides no installed one."""
    folder = os.getcwd()
    is_new = folder not in sys.path
    if is_new:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if is_new and folder in sys.path:
            sys.path.remove(folder)
