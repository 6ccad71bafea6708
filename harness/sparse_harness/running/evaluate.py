"""Runs a learner on tasks, from Python or for the command line."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sparse_harness.errors import UsageError
from sparse_harness.paths import user_path
from sparse_harness.records import Record, load_records
from sparse_harness.running.execution import Execution
from sparse_harness.running.planning.plan import Plan, make_plan
from sparse_harness.running.store import open_stores
from sparse_harness.seeds import PUBLIC_KEY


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
    save_models: bool = False,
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
        save_models: keep each run's model beside `out`, for `load_model`.

    Raises:
        UsageError: for a bad argument, a learner that cannot be loaded, or a file that cannot be resumed.
    """
    if save_models and out is None:
        raise UsageError("Models are saved beside a results file. Give save_models an out as well.")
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
        save_models=save_models,
    )
    new: list[Record] = []
    path = None if out is None else user_path(out)
    run_plan(plan, path, Execution(jobs=jobs, rerun=rerun, cluster=cluster, on_record=new.append))
    records = {record.run: record for record in (load_records(path) if path and path.exists() else new)}
    return [records[run] for run in plan.runs()]


def run_plan(plan: Plan, out: Path | None, execution: Execution) -> None:
    """Do the runs of a plan that the results file `out` does not hold yet. With None, nothing is written.

    Raises:
        UsageError: as `evaluate` does.
    """
    if out is None:
        execution.finish([plan], [None])
        return
    with open_stores({out: plan}, execution.rerun, out, runs_here=execution.cluster is None) as stores:
        execution.finish([plan], stores)
