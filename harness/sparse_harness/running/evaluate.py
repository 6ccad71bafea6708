"""Runs a learner on tasks, from Python or for the command line."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sparse_harness.contract.model import Model, checked_model
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import load_records
from sparse_harness.running.execution import Execution
from sparse_harness.running.plan import Plan, make_plan
from sparse_harness.running.resuming import open_stores
from sparse_harness.tasks.task import PUBLIC_KEY, Task, run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task
from sparse_harness.tracks.trial import CURVE_PREFIX, Outcome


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
    python: str | PathLike[str] | None = None,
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
        python: another interpreter, from 3.9 and with NumPy, under which `path.py:function` runs. That
            function is then `learn(data)`, and returns its decoder.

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
        python=python,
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


def run_here(
    learn: Callable[..., Model], task: Task | str, world: int = 0, key: str = "dev", **settings: Any
) -> Outcome:
    """Score `learn(problem, **settings)` on one world, without limits or a record. Errors pass through.

    Args:
        task: a task, or the name of a shipped one.
    """
    task = find_task(task) if isinstance(task, str) else task
    trial = open_trial(task, run_seeds(key, task.name, world))
    problem = trial.problem()
    outcome = trial.judge(checked_model(learn(problem, **settings)))
    curves = {CURVE_PREFIX + name: points for name, points in problem.curves.items()}
    return Outcome(outcome.scores, outcome.arrays | curves)
