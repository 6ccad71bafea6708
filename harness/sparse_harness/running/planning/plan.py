"""What a command asks for: its runs, checked before any starts, and the records that they become."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

from sparse_envs.arguments import check_count, check_number
from sparse_harness.errors import UsageError
from sparse_harness.records import SCHEMA_VERSION, Record, RunId
from sparse_harness.references import ORACLE, OUTSIDE, SUPERVISED
from sparse_harness.running.learners.finding import Learner, find_learner
from sparse_harness.running.learners.sources import relative_path, source_label, text_hash
from sparse_harness.running.planning.arguments import check_label, json_settings, parse_shard
from sparse_harness.running.planning.job import Job, Result
from sparse_harness.running.planning.provenance import (
    learner_commit,
    machine_fields,
    public_settings,
    public_text,
)
from sparse_harness.running.planning.tasks import check_tasks, choose_tasks, env_path, env_sources
from sparse_harness.suites import shipped_tasks
from sparse_harness.tasks import MAX_RUNS, MAX_WORLDS, Task
from sparse_harness.tracks.metric import SCORE_REVISION
from sparse_harness.tracks.registry import TRACKS

# A record lists all the planned tasks only if their names, as JSON, take at most this many characters.
MAX_LISTED_LENGTH = 1000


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
        measured = {"steps": 0, "wall_time_s": 0.0, "cpu_time_s": 0.0, **machine_fields(), **result.fields}
        if result.status != "ok":
            measured |= TRACKS[task.track].failed_scores
            if "reason" in TRACKS[task.track].metrics:
                measured["reason"] = f"{result.status}: {error}"
        found = {source_label(path): hash for path, hash in self.found_files(job, result).items()}
        measured["dependencies"] = measured["dependencies"] | dict(sorted(result.used.packages.items()))
        lacked = result.used.lacked and public_text(result.used.lacked, self.settings)
        lists_all = sum(len(name) + 3 for name in self.tasks) <= MAX_LISTED_LENGTH
        return Record(
            **job.run._asdict(),
            **measured,
            schema_version=SCHEMA_VERSION,
            score_revision=SCORE_REVISION,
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
) -> Plan:
    """Return the plan for these arguments, which are those of `evaluate`.

    Raises:
        UsageError: for a bad argument, a learner or suite that is not found, or a task that cannot be built.
    """
    found = learner if isinstance(learner, Learner) else find_learner(learner)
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
        shard=parse_shard(shard),
        env_sources={env: env_sources(env) for env in {task.env for task in chosen.tasks.values()}},
        save_models=bool(save_models),
    )
    check_tasks(plan.tasks, plan.key)
    return plan


def _limits(time_limit_s: float | None, memory_limit_mb: int | None) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    if time_limit_s is not None:
        limits["time_limit_s"] = check_number("the time limit", time_limit_s, 0.001, 10**9)
    if memory_limit_mb is not None:
        limits["memory_limit_mb"] = check_count("the memory limit", memory_limit_mb, 1, 10**9)
    return limits
