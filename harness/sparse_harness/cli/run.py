"""`sparse-envs run`."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli.notices import plain_warnings
from sparse_harness.cli.options import (
    LearnerArgument,
    SettingsOption,
    SuiteOption,
    TasksOption,
    parse_settings,
)
from sparse_harness.cli.progress import RunProgress, print_failures
from sparse_harness.paths import user_path
from sparse_harness.records import load_records, slug
from sparse_harness.reporting.reports import print_report
from sparse_harness.running.evaluate import run_plan
from sparse_harness.running.planning.plan import Plan, make_plan
from sparse_harness.seeds import PUBLIC_KEY, digest


class Rerun(StrEnum):
    """The values of `--rerun`."""

    failed = "failed"
    all = "all"


def run(
    learner: LearnerArgument,
    suite: SuiteOption = None,
    task: TasksOption = None,
    worlds: Annotated[int | None, typer.Option(help="Worlds of each task; by default the suite's.")] = None,
    repeats: Annotated[int, typer.Option(help="Runs on each world, with different learner seeds.")] = 1,
    out: Annotated[Path | None, typer.Option(help="The results file; by default one under results/.")] = None,
    name: Annotated[str | None, typer.Option(help="The learner's name in records and tables.")] = None,
    settings: SettingsOption = None,
    jobs: Annotated[int, typer.Option(help="Runs at a time, each on one core.")] = 1,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Makes runs unranked.")] = None,
    memory_limit: Annotated[int | None, typer.Option(metavar="MB", help="Makes runs unranked.")] = None,
    key: Annotated[str, typer.Option(help="Picks the worlds. Tune on dev.")] = PUBLIC_KEY,
    rerun: Annotated[Rerun | None, typer.Option(help="Do finished runs again.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do one of N parts of the runs.")] = None,
) -> None:
    """Score a learner, by default on the quick suite. Repeat the command to resume it.

    Exits with 1 if any run failed.
    """
    with plain_warnings():
        plan = make_plan(
            learner,
            suite=suite,
            tasks=task,
            worlds=worlds,
            repeats=repeats,
            name=name,
            settings=parse_settings(settings),
            key=key,
            time_limit_s=time_limit,
            memory_limit_mb=memory_limit,
            shard=shard,
        )
        path = _default_out(plan) if out is None else user_path(out)
        _run_with_progress(plan, path, jobs, rerun, cluster)
    raise typer.Exit(_summarise(plan, path))


def _run_with_progress(plan: Plan, path: Path, jobs: int, rerun: str | None, cluster: str | None) -> None:
    progress = RunProgress(plan.name)
    if cluster is not None:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for faults that get a line of their own.
    try:
        run_plan(
            plan,
            path,
            jobs=jobs,
            rerun=rerun,
            cluster=cluster,
            on_start=progress.start,
            on_record=progress.advance,
        )
    except KeyboardInterrupt:
        print(
            f"\nInterrupted. The finished runs are in {path}; repeat the command to resume.", file=sys.stderr
        )
        raise typer.Exit(130) from None
    finally:
        progress.stop()


def _default_out(plan: Plan) -> Path:
    index, n_shards = plan.shard
    tasks = next(iter(plan.tasks)) if len(plan.tasks) == 1 else f"tasks-{digest(sorted(plan.tasks))[:8]}"
    folder = slug(plan.suite or tasks)
    if plan.key != PUBLIC_KEY:  # Files of different keys cannot be reported together.
        folder += f".{slug(plan.key)}"
    shard = f".{index}-of-{n_shards}" if n_shards > 1 else ""
    return Path("results", folder, f"{slug(plan.name)}{shard}.jsonl")


def _summarise(plan: Plan, path: Path) -> int:
    """Print the table and the failures, and return the exit code."""
    if not path.exists():
        print("This shard has no runs.", file=sys.stderr)
        return 0
    records = load_records(path)
    planned = set(plan.runs())
    if plan.shard[1] == 1:
        print_report(records)
    print(f"The records are in {path}.", file=sys.stderr)
    failures = [record for record in records if record.failed and record.run in planned]
    if failures:
        print_failures(failures, len(planned), path)
    return 1 if failures else 0
