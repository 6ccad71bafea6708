"""The suites that the installed tracks can run, and the choice and the check of a command's tasks."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sparse_harness.errors import MissingExtra, UsageError, unknown
from sparse_harness.files import user_path
from sparse_harness.tasks.real_recordings import REAL_STEPS
from sparse_harness.tasks.recordings import RecordedSteps
from sparse_harness.tasks.suite_files import SHIPPED_FILES, read_suite
from sparse_harness.tasks.task import PUBLIC_KEY, Suite, Task, run_seeds
from sparse_harness.tracks.registry import TRACKS, track_of

# The axes of a sweep that change a task.
BUDGET = "budget"
ENV_PREFIX = "env."
# A world's screen depends on these, so without `keep_dynamics` each value could draw other matrices.
_SCREENED = {"horizon", "initial_deviation", "process_noise"}


@cache
def shipped_suites() -> dict[str, Suite]:
    """Return the suites that have a leaderboard, by name: ours, and then any that installed tracks bring."""
    files = [*SHIPPED_FILES, *(file for track in TRACKS.values() for file in track.suite_files)]
    suites: dict[str, Suite] = {}
    for file in files:
        suite = _read(file, {task.name: task for each in suites.values() for task in each.tasks}, REAL_STEPS)
        suites[suite.name] = suite
    return suites


def shipped_tasks() -> dict[str, Task]:
    """Return the tasks of all the shipped suites, by name."""
    return {task.name: task for suite in shipped_suites().values() for task in suite.tasks}


def lower_suite(suite: Suite) -> Suite | None:
    """Return the shipped suite whose ladders this one continues, if it has only upper rungs.

    Such a suite may grow, so it has no mean, and an entry may lack its newer tasks.
    """
    ladders = {task.ladder for task in suite.tasks}
    for other in shipped_suites().values():
        if ladders <= {task.ladder for task in other.tasks if task.rung == 1}:
            return None if other.name == suite.name or any(t.rung == 1 for t in suite.tasks) else other
    return None


def find_task(name: str) -> Task:
    """Return a shipped task."""
    if name not in shipped_tasks():
        raise unknown("task", name, shipped_tasks())
    return shipped_tasks()[name]


def load_suite(source: str | PathLike[str]) -> Suite:
    """Return a shipped suite by its name, or a user's by the path of its TOML file."""
    if isinstance(source, str) and source in shipped_suites():
        return shipped_suites()[source]
    path = user_path(source)
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise UsageError(f"There is no suite file {path}.")
        raise unknown("suite", str(source), shipped_suites(), "Your own suite is the path of its TOML file.")
    suite = _read(path, shipped_tasks(), {})
    shipped = {task.hash for task in shipped_tasks().values()}
    # One world of each task is built now, so that a wrong setting is found while its file can be named.
    for task in suite.tasks:
        if task.hash not in shipped:
            # A missing extra is no fault of the file, whose other tasks can still run.
            with _naming(path), suppress(MissingExtra):
                check_task(task, PUBLIC_KEY)
    return suite


def check_task(task: Task, key: str) -> None:
    """Build the task's first world on `key`, or raise `UsageError`. Any warning gets the task's name."""
    with warnings.catch_warnings(record=True) as caught:
        TRACKS[task.track].check_task(task, run_seeds(key, task.name, 0))
    for warning in caught:
        warnings.warn(f"In the task {task.name!r}: {warning.message}", warning.category, stacklevel=2)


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


def task_at(task: Task, point: Mapping[str, Any]) -> Task:
    """Return a task at a point of a sweep. It keeps its name, and so its worlds' seeds."""
    arguments = {axis.removeprefix(ENV_PREFIX): point[axis] for axis in point if axis.startswith(ENV_PREFIX)}
    changed = task.model_copy(
        update={BUDGET: point.get(BUDGET, task.budget), "settings": task.settings | arguments}
    )
    if _SCREENED.isdisjoint(arguments):
        return changed
    try:
        check_tasks({task.name: _with_default(task, keep_dynamics=False)}, PUBLIC_KEY)
    except UsageError:  # An environment without that argument has no use for it.
        return changed
    return _with_default(changed, keep_dynamics=True)


def _with_default(task: Task, **settings: Any) -> Task:
    return task.model_copy(update={"settings": settings | task.settings})


def _read(path: Path, known: dict[str, Task], recordings: Mapping[str, RecordedSteps]) -> Suite:
    """Read a suite file. Its tasks name what it ranks by only where that is not the track's own."""
    suite = read_suite(path, {name: track.options for name, track in TRACKS.items()}, known, recordings)
    rank_by = suite.tasks[0].rank_by
    if all(task.recording for task in suite.tasks):
        rank_by = rank_by or TRACKS[suite.track].recordings_rank_by
    with _naming(path):
        is_own = track_of(suite.track, rank_by) is TRACKS[suite.track]
    tasks = tuple(task.model_copy(update={"rank_by": None if is_own else rank_by}) for task in suite.tasks)
    return suite.model_copy(update={"tasks": tasks})


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
