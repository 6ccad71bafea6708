"""`sparse-envs run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli import options
from sparse_harness.cli.notices import plain_warnings
from sparse_harness.cli.progress import print_failures, watched
from sparse_harness.paths import user_path
from sparse_harness.records import load_records, slug
from sparse_harness.reporting.reports import print_report
from sparse_harness.running.evaluate import run_plan
from sparse_harness.running.planning.plan import Plan, make_plan
from sparse_harness.seeds import PUBLIC_KEY, digest


def run(
    learner: options.LearnerArgument,
    suite: options.SuiteOption = None,
    task: options.TasksOption = None,
    worlds: options.WorldsOption = None,
    repeats: options.RepeatsOption = 1,
    out: Annotated[Path | None, typer.Option(help="The results file; by default one under results/.")] = None,
    name: options.NameOption = None,
    settings: options.SettingsOption = None,
    jobs: options.JobsOption = 1,
    time_limit: options.TimeLimitOption = None,
    memory_limit: options.MemoryLimitOption = None,
    key: options.KeyOption = PUBLIC_KEY,
    rerun: options.RerunOption = None,
    cluster: options.ClusterOption = None,
    shard: options.ShardOption = None,
    save_models: options.SaveModelsOption = False,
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
            settings=options.parse_settings(settings),
            key=key,
            time_limit_s=time_limit,
            memory_limit_mb=memory_limit,
            shard=shard,
            save_models=save_models,
        )
        path = default_out(plan) if out is None else user_path(out)
        with watched(plan.name, path, jobs, rerun, cluster) as execution:
            run_plan(plan, path, execution)
    raise typer.Exit(_summarise(plan, path))


def default_out(plan: Plan) -> Path:
    """Return the results file of a plan for which no other is named."""
    return default_folder(plan) / f"{slug(plan.name)}{plan.shard_suffix}.jsonl"


def default_folder(plan: Plan) -> Path:
    """Return the folder under results/ for the plan's tasks and key."""
    tasks = next(iter(plan.tasks)) if len(plan.tasks) == 1 else f"tasks-{digest(sorted(plan.tasks))[:8]}"
    folder = slug(plan.suite or tasks)
    if plan.key != PUBLIC_KEY:  # Files of different keys cannot be reported together.
        folder += f".{slug(plan.key)}"
    return Path("results", folder)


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
        print_failures(failures, len(planned), lambda record: path)
    return 1 if failures else 0
