"""Runs a learner on tasks, from Python or for the command line."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sparse_envs.arguments import check_choice, check_count
from sparse_harness.errors import UsageError
from sparse_harness.paths import user_path
from sparse_harness.records import Record, changed_source, load_records
from sparse_harness.running.dispatch.cluster import run_on_cluster
from sparse_harness.running.dispatch.local import run_locally
from sparse_harness.running.planning.job import Job, Result
from sparse_harness.running.planning.plan import Plan, make_plan
from sparse_harness.running.store import open_store
from sparse_harness.seeds import PUBLIC_KEY

MAX_JOBS = 1024


def evaluate(
    learner: str | Callable[..., Any],
    *,
    suite: str | PathLike[str] | None = None,
    tasks: Sequence[str] | None = None,
    worlds: int | None = None,
    repeats: int = 1,
    out: str | PathLike[str] | None = None,
    name: str | None = None,
    settings: dict[str, Any] | None = None,
    jobs: int = 1,
    key: str = PUBLIC_KEY,
    time_limit_s: float | None = None,
    memory_limit_mb: int | None = None,
    rerun: Literal["failed", "all"] | None = None,
    cluster: str | None = None,
    shard: str | None = None,
) -> list[Record]:
    """Do what `sparse-envs run` does, and return the records by task, world and repeat.

    A run that fails is a record with its `status` and `error`, and raises nothing.

    Args:
        learner: a listed name, `module:function`, `path.py:function`, or a function, a notebook's too.
        suite: a shipped suite's name or a TOML file; `quick` if there are no `tasks` either.
        tasks: names from any suite.
        worlds: how many of each task; by default the suite's number.
        repeats: runs on each world, which differ in `problem.seed` alone.
        out: the results file, which is resumed if it exists. Without one, nothing is written.
        name: the learner's name in records and tables.
        settings: keyword arguments for the learner, as JSON values.
        jobs: how many runs at a time, each on one core.
        key: picks the worlds. Tune on `"dev"`.
        time_limit_s, memory_limit_mb: replace the tasks' own limits, and make the runs unranked.
        rerun: which of the file's finished runs to do again.
        cluster: the address of a Dask scheduler.
        shard: `"I/N"`, to do one of N equal parts.

    Raises:
        UsageError: for a bad argument, a learner that cannot be loaded, or a file that cannot be resumed.
    """
    plan = make_plan(
        learner,
        suite=suite,
        tasks=tasks,
        worlds=worlds,
        repeats=repeats,
        name=name,
        settings=settings,
        key=key,
        time_limit_s=time_limit_s,
        memory_limit_mb=memory_limit_mb,
        shard=shard,
    )
    new: list[Record] = []
    path = None if out is None else user_path(out)
    run_plan(plan, path, jobs=jobs, rerun=rerun, cluster=cluster, on_record=new.append)
    records = {record.run: record for record in (load_records(path) if path and path.exists() else new)}
    return [records[run] for run in plan.runs()]


def run_plan(
    plan: Plan,
    out: Path | None,
    *,
    jobs: int,
    rerun: str | None,
    cluster: str | None,
    on_record: Callable[[Record], None],
    on_start: Callable[[int, int], None] = lambda n_finished, n_planned: None,
) -> None:
    """Do the runs of a plan that `out` does not hold yet.

    Args:
        plan: from `make_plan`.
        out: the results file, or None to write nothing.
        jobs, rerun, cluster: as in `evaluate`.
        on_record: gets each new record, once it is on disk.
        on_start: gets the number of the plan's runs that `out` already holds, and the number in all.

    Raises:
        UsageError: as `evaluate` does.
    """
    try:
        jobs = check_count("jobs", jobs, 1, MAX_JOBS)
        check_choice("rerun", rerun, (None, "failed", "all"))
    except ValueError as error:
        raise UsageError(str(error)) from None
    with nullcontext() if out is None else open_store(out, plan, rerun) as store:
        finished = set() if store is None else store.finished
        hashes = {} if store is None else store.extra_sources
        pending = [run for run in plan.runs() if run not in finished]
        n_planned = sum(1 for _ in plan.runs())
        on_start(n_planned - len(pending), n_planned)

        def keep(job: Job, result: Result) -> None:
            record = plan.record(job, result)
            if file := changed_source(record, hashes):
                raise UsageError(
                    f"{file!r} has changed since the earlier runs, which are kept. Undo the change, use "
                    "another --out, or add --rerun all to start again."
                )
            hashes.update(record.extra_sources)
            if store is not None:
                store.append(record, result, plan.extra_sources(job, result))
            on_record(record)

        if pending and cluster is not None:
            run_on_cluster(map(plan.job, pending), keep, cluster)
        elif pending:
            run_locally(map(plan.job, pending), keep, min(jobs, len(pending)))
