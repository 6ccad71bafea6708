"""What a command asks for: its runs, checked before any starts, and the records that they become."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count, check_number
from sparse_harness.errors import UsageError
from sparse_harness.records.record import SCHEMA_VERSION, Record, RunId
from sparse_harness.running.job import Job, Result
from sparse_harness.running.learners.finding import Learner, find_learner
from sparse_harness.running.learners.sources import Source, gather, relative_path, source_label, text_hash
from sparse_harness.running.provenance import learner_commit, machine_fields, public_settings, public_text
from sparse_harness.tasks.task import MAX_RUNS, MAX_WORLDS, Task
from sparse_harness.text import check_label
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import check_tasks, choose_tasks, shipped_tasks
from sparse_harness.tracks.trial import ORACLE, OUTSIDE, SUPERVISED

# A record lists all the planned tasks only if their names, as JSON, take at most this many characters.
MAX_LISTED_LENGTH = 1000
# A record with much deeper settings could be written, but not read again.
MAX_SETTING_DEPTH = 100
TOO_DEEP = (
    f"A setting may nest its lists and tables at most {MAX_SETTING_DEPTH} deep. Pass a file's path instead."
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One learner on some tasks.

    Attributes:
        name, settings, commit, key, suite: as in the records.
        tasks: by name, with the limits that they declare.
        limits: the fields of `Task` that the command replaces.
        shard: which part of the runs to do, and the number of parts.
        env_sources: for each `env` of the tasks, the hashes of the local files that define it.
        save_models: whether to keep each run's model.
        point: in a sweep, the values that `settings` and `tasks` were given.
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
    env_sources: dict[str, dict[str, str]]
    save_models: bool = False
    point: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def learner_folder(self) -> Path:
        """The folder of the learner's file, or the working directory if it has none."""
        return (Path(self.learner.file).parent if self.learner.file else Path.cwd()).resolve()

    @property
    def shard_suffix(self) -> str:
        """What sets the file of its shard apart from the others', or nothing for the whole."""
        index, n_shards = self.shard
        return f".{index}-of-{n_shards}" if n_shards > 1 else ""

    def runs(self) -> Iterator[RunId]:
        """Yield this shard's runs. Shards take turns, so each gets its part of every task."""
        index, n_shards = self.shard
        every = product(self.tasks, range(self.n_worlds), range(self.n_repeats))
        return map(RunId._make, islice(every, (index - 1) % n_shards, None, n_shards))

    def limited(self, task: str) -> Task:
        """Return the task of this name, with the limits that apply to its runs."""
        return self.tasks[task].model_copy(update=self.limits)

    def job(self, run: RunId, plan_number: int = 0) -> Job:
        """Return what a worker needs to do `run`."""
        task = self.limited(run.task)
        return Job(
            run=run,
            task=task,
            learner=self.learner,
            settings=self.settings,
            key=self.key,
            folder=os.getcwd(),
            env_path=env_path(task.env),
            save_model=self.save_models,
            plan_number=plan_number,
        )

    @cached_property
    def sent_files(self) -> dict[str, str]:
        """The hash of each file that goes along with every run, by its label in records."""
        sources = sorted(self.learner.sources.items())
        return {source_label(f"{name}/{each.path.name}"): text_hash(each.text) for name, each in sources}

    def found_files(self, job: Job, result: Result) -> dict[str, str]:
        """Return the hash of each other file of the user's that a run used, by relative path."""
        files = self.env_sources[job.task.env] | result.used.files
        return {relative_path(file, self.learner_folder): files[file] for file in sorted(files)}

    def record(self, job: Job, result: Result) -> Record:
        """Return the record of a `job` that ended in `result`, without folders or secrets."""
        task = job.task
        error = result.error and public_text(result.error, self.settings)
        official = shipped_tasks().get(task.name, self.tasks[task.name])
        is_unchanged = task.hash == official.hash and task.limits == official.limits
        track = TRACKS[task.track]
        measured: dict[str, Any] = dict.fromkeys(track.metrics) | {
            "steps": 0,
            "wall_time_s": 0.0,
            "cpu_time_s": 0.0,
        }
        measured |= machine_fields() | result.fields
        if result.status != "ok":
            measured |= track.failed_scores
            if "reason" in track.metrics:
                measured["reason"] = f"{result.status}: {error}"
        found = {source_label(path): hash for path, hash in self.found_files(job, result).items()}
        packages = dict(sorted(result.used.packages.items()))
        if self.learner.interpreter is None:
            measured["dependencies"] = measured["dependencies"] | packages
        else:
            measured["interpreter"] = {"python": self.learner.interpreter.version} | packages
        lacked = result.used.lacked and public_text(result.used.lacked, self.settings)
        lists_all = sum(len(name) + 3 for name in self.tasks) <= MAX_LISTED_LENGTH
        return Record(
            **job.run._asdict(),
            **measured,
            schema_version=SCHEMA_VERSION,
            score_revision=track.revision,
            learner=self.name,
            status=result.status,
            track=task.track,
            error=error,
            entry_point=self.learner.entry_point,
            settings=public_settings(self.settings),
            source_hash=self.learner.source_hash,
            sources=self.sent_files | found,
            lacked=lacked,
            key=self.key,
            task_hash=task.hash,
            budget=task.budget,
            time_limit_s=task.time_limit_s,
            memory_limit_mb=task.memory_limit_mb,
            ranked=is_unchanged and not lacked and self.learner.entry_point != OUTSIDE,
            suite=self.suite,
            point=public_settings(self.point),
            ladder=task.ladder,
            rung=task.rung,
            rank_by=task.rank_by,
            planned_tasks=list(self.tasks) if lists_all else [task.name],
            n_planned_tasks=None if lists_all else len(self.tasks),
            planned_worlds=self.n_worlds,
            planned_repeats=self.n_repeats,
            learner_commit=self.commit,
        )


def make_plan(
    learner: str | Callable[..., Any] | Learner,
    *,
    suite: str | os.PathLike[str] | None = None,
    tasks: Sequence[str] | None = None,
    worlds: int | None = None,
    repeats: int = 1,
    name: str | None = None,
    settings: dict[str, Any] | None = None,
    key: str,
    time_limit_s: float | None = None,
    memory_limit_mb: int | None = None,
    shard: str | None = None,
    save_models: bool = False,
    python: str | os.PathLike[str] | None = None,
) -> Plan:
    """Return the plan for these arguments, which are those of `evaluate`.

    Raises:
        UsageError: for a bad argument, a learner or suite that is not found, or a task that cannot be built.
    """
    found = learner if isinstance(learner, Learner) else find_learner(learner, python)
    if save_models and found.interpreter:
        raise UsageError("A model of another interpreter cannot be saved. Leave out --save-models.")
    if settings and found.entry_point == SUPERVISED:
        raise UsageError(f"{SUPERVISED} has no settings. Leave out {', '.join(map(repr, settings))}.")
    if save_models and found.entry_point == ORACLE:
        raise UsageError(f"{ORACLE} has no model to save. ground_truth(task_env(...)) gives what it reads.")
    chosen = choose_tasks(suite, tasks)
    try:
        n_worlds = check_count("worlds", chosen.n_worlds if worlds is None else worlds, 1, MAX_WORLDS)
        n_runs = len(chosen.tasks) * n_worlds * check_count("repeats", repeats, 1)
        check_count("the number of runs", n_runs, 1, MAX_RUNS)
        limits = _limits(time_limit_s, memory_limit_mb)
    except ValueError as error:
        raise UsageError(str(error)) from None
    plan = Plan(
        learner=found,
        name=check_label("name", found.name if name is None else name),
        settings=json_settings(settings or {}),
        commit=learner_commit(found),
        key=check_label("key", key),
        suite=chosen.suite,
        tasks=chosen.tasks,
        limits=limits,
        n_worlds=n_worlds,
        n_repeats=int(repeats),
        shard=_parse_shard(shard),
        env_sources={env: env_sources(env) for env in {task.env for task in chosen.tasks.values()}},
        save_models=bool(save_models),
    )
    check_tasks(plan.tasks, plan.key)
    return plan


def json_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's settings as JSON values. Paths and NumPy's scalars are converted.

    Raises:
        UsageError: for any other value that JSON lacks, or one nested deeper than `MAX_SETTING_DEPTH`.
    """
    try:
        text = json.dumps(dict(settings), allow_nan=False, default=_plain, ensure_ascii=False)
        values = json.loads(text.encode())
    except RecursionError:
        raise UsageError(TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"Settings go in the record, so each must be a finite JSON value: {error}."
        ) from None
    if _nests_deeper(values, MAX_SETTING_DEPTH + 1):
        raise UsageError(TOO_DEEP)
    return values


def env_path(env: str) -> tuple[str, ...]:
    """Return the folders in which to find the module of an `env` that is `module:Id`, or else none."""
    return tuple(map(os.path.abspath, [*sys.path, os.getcwd()])) if ":" in env else ()


def env_sources(env: str) -> dict[str, str]:
    """Return the hash of each local file that defines an `env` that is `module:Id`, by absolute path."""
    sources: dict[str, Source] = {}
    gather(sources, [env.rpartition(":")[0]], list(env_path(env)))
    return {os.path.realpath(source.path): text_hash(source.text) for source in sources.values()}


def _limits(time_limit_s: float | None, memory_limit_mb: int | None) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    if time_limit_s is not None:
        limits["time_limit_s"] = check_number("the time limit", time_limit_s, 0.001, 10**9)
    if memory_limit_mb is not None:
        limits["memory_limit_mb"] = check_count("the memory limit", memory_limit_mb, 1, 10**9)
    return limits


def _parse_shard(text: str | None) -> tuple[int, int]:
    """Return I and N of `"I/N"`, or raise `UsageError`. None stands for the whole, `"1/1"`."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else str(text))
    if match is None or int(match[1]) > int(match[2]) or int(match[2]) == 0:
        raise UsageError(f"The shard {text!r} is not I/N, with I from 1 to N or from 0 to N - 1.")
    return int(match[1]), int(match[2])


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | os.PathLike):
        return value.item() if isinstance(value, np.generic) else os.fspath(value)
    raise TypeError(f"{type(value).__name__} is not one")


def _nests_deeper(value: Any, n_levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return n_levels == 0 or any(_nests_deeper(item, n_levels - 1) for item in items)
