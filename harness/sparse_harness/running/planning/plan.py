"""What a command asks for: its runs, checked before any starts, and the records that they become."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count, check_number
from sparse_harness.errors import UsageError, unknown
from sparse_harness.records import Record, RunId
from sparse_harness.running.learners.finding import Learner, find_learner
from sparse_harness.running.planning.job import Job, Result
from sparse_harness.running.planning.provenance import learner_commit, public_settings, public_text
from sparse_harness.suites import load_suite, shipped_suites, shipped_tasks
from sparse_harness.tasks import MAX_WORLDS, Suite, Task
from sparse_harness.tracks.registry import TRACKS

MAX_RUNS = 1_000_000
MAX_NAME_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One learner on some tasks.

    Attributes:
        name, settings, commit, key, suite: as in the records.
        tasks: by name, with the limits that they declare.
        limits: the fields of `Task` that the command replaces.
        shard: which part of the runs to do, and the number of parts.
    """

    learner: Learner
    name: str
    settings: dict[str, Any]
    commit: str | None
    key: str
    suite: str | None
    tasks: dict[str, Task]
    limits: dict[str, Any]
    n_worlds: int
    n_repeats: int
    shard: tuple[int, int]

    def runs(self) -> Iterator[RunId]:
        """Yield this shard's runs. Shards take turns, so each gets its part of every task."""
        index, n_shards = self.shard
        every = product(self.tasks, range(self.n_worlds), range(self.n_repeats))
        return map(RunId._make, islice(every, (index - 1) % n_shards, None, n_shards))

    def limited(self, task: str) -> Task:
        """Return the task of this name, with the limits that apply to its runs."""
        return self.tasks[task].model_copy(update=self.limits)

    def job(self, run: RunId) -> Job:
        """Return what a worker needs to do `run`."""
        task = self.limited(run.task)
        return Job(
            run=run, task=task, learner=self.learner, settings=self.settings, key=self.key, folder=os.getcwd()
        )

    def record(self, job: Job, result: Result) -> Record:
        """Return the record of a `job` that ended in `result`, without folders or secrets."""
        task = job.task
        error = result.error and public_text(result.error, self.settings)
        official = shipped_tasks().get(task.name, self.tasks[task.name])
        measured = {"steps": 0, "wall_time_s": 0.0, "cpu_time_s": 0.0, **result.fields}
        if result.status != "ok":
            measured |= TRACKS[task.track].failed_scores
            if "reason" in TRACKS[task.track].metrics:
                measured["reason"] = f"{result.status}: {error}"
        return Record(
            **job.run._asdict(),
            **measured,
            learner=self.name,
            status=result.status,
            track=task.track,
            error=error,
            entry_point=self.learner.entry_point,
            settings=public_settings(self.settings),
            source_hash=self.learner.source_hash,
            key=self.key,
            task_hash=task.hash,
            budget=task.budget,
            time_limit_s=task.time_limit_s,
            memory_limit_mb=task.memory_limit_mb,
            ranked=task.hash == official.hash and task.limits == official.limits,
            suite=self.suite,
            planned_tasks=list(self.tasks),
            planned_worlds=self.n_worlds,
            planned_repeats=self.n_repeats,
            learner_commit=self.commit,
        )


def make_plan(
    learner: str | Callable[..., Any],
    *,
    suite: str | os.PathLike[str] | None,
    tasks: Sequence[str] | None,
    worlds: int | None,
    repeats: int,
    name: str | None,
    settings: dict[str, Any] | None,
    key: str,
    time_limit_s: float | None,
    memory_limit_mb: int | None,
    shard: str | None,
) -> Plan:
    """Return the plan for these arguments, which are those of `evaluate`.

    Raises:
        UsageError: for a bad argument, or a learner or suite that cannot be found.
    """
    found = find_learner(learner)
    chosen, tasks_by_name, default_worlds = choose_tasks(suite, tasks)
    limits: dict[str, Any] = {}
    try:
        n_worlds = check_count("worlds", default_worlds if worlds is None else worlds, 1, MAX_WORLDS)
        n_runs = len(tasks_by_name) * n_worlds * check_count("repeats", repeats, 1)
        check_count("the number of runs", n_runs, 1, MAX_RUNS)
        if time_limit_s is not None:
            limits["time_limit_s"] = check_number("the time limit", time_limit_s, 0.001, 10**9)
        if memory_limit_mb is not None:
            limits["memory_limit_mb"] = check_count("the memory limit", memory_limit_mb, 1, 10**9)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return Plan(
        learner=found,
        name=_label("name", found.name if name is None else name),
        settings=_json_settings(settings or {}),
        commit=learner_commit(found),
        key=_label("key", key),
        suite=chosen.name if chosen else None,
        tasks=tasks_by_name,
        limits=limits,
        n_worlds=n_worlds,
        n_repeats=int(repeats),
        shard=_shard(shard),
    )


def choose_tasks(
    suite: str | os.PathLike[str] | None, names: Sequence[str] | None
) -> tuple[Suite | None, dict[str, Task], int]:
    """Return the suite if there is one, the chosen tasks, and their default number of worlds.

    Args:
        suite: a shipped suite's name or a TOML file; `quick` if there are no `names` either.
        names: tasks of that suite or of any shipped one; by default all of that suite's.

    Raises:
        UsageError: for a bad suite, an unknown task, or tasks of different tracks.
    """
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
        return chosen, tasks, chosen.n_worlds
    suites = [next(s for s in shipped_suites().values() if task in s.tasks) for task in tasks.values()]
    return None, tasks, min(each.n_worlds for each in suites)


def _label(what: str, text: str) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise UsageError(f"The {what} {text!r:.60} must be one line of 1 to {MAX_NAME_LENGTH} characters.")
    return text


def _json_settings(settings: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | os.PathLike):
            return value.item() if isinstance(value, np.generic) else os.fspath(value)
        raise TypeError(f"{type(value).__name__} is not one")

    try:
        return json.loads(
            json.dumps(dict(settings), allow_nan=False, default=plain, ensure_ascii=False).encode()
        )
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Settings go in the record, so each must be a finite JSON value: {error}."
        ) from None


def _shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else str(text))
    if match is None or int(match[1]) > int(match[2]) or int(match[2]) == 0:
        raise UsageError(f"The shard {text!r} is not I/N, with I from 1 to N or from 0 to N - 1.")
    return int(match[1]), int(match[2])
