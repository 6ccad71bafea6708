"""The commands that do runs and keep their records: `run` and `sweep`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli import options
from sparse_harness.cli.progress import plain_warnings, print_failures, watched
from sparse_harness.files import user_path
from sparse_harness.records.results_file import load_records, slug
from sparse_harness.reporting.reports import check_format, print_report, show_report
from sparse_harness.running.evaluate import run_plan
from sparse_harness.running.plan import Plan, make_plan
from sparse_harness.sweeps.grid import plan_grid
from sparse_harness.sweeps.points import folder_records
from sparse_harness.sweeps.summary import Sweep
from sparse_harness.tasks.task import DEV_KEY, PUBLIC_KEY
from sparse_harness.text import digest


@options.with_run_options
def run(
    shared: options.RunOptions,
    learner: options.LearnerArgument,
    out: Annotated[Path | None, typer.Option(help="The results file; by default one under results/.")] = None,
    key: options.KeyOption = PUBLIC_KEY,
) -> None:
    """Score a learner, by default on the quick suite. Repeat the command to resume it.

    Exits with 1 if any run failed.
    """
    with plain_warnings():
        plan = make_plan(learner, key=key, **shared.for_plan())
        path = default_out(plan) if out is None else user_path(out)
        with watched(plan.name, path, shared.jobs, shared.rerun, shared.cluster) as execution:
            run_plan(plan, path, execution)
    if not path.exists():
        print("This shard has no runs.", file=sys.stderr)
        return
    if plan.shard[1] == 1:
        print_report(load_records(path))
    print(f"The records are in {path}.", file=sys.stderr)
    _exit_on_failures({path: plan})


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


@options.with_run_options
def sweep(
    shared: options.RunOptions,
    learners: Annotated[list[str], typer.Argument(metavar="LEARNER...", help="As for run; one or several.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=V1,V2", help="A setting, budget or env.ARGUMENT. Several make a grid."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Learners that share it share the table and the plot."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Draw the curves: .png, .pdf, .svg or .jpg.")
    ] = None,
    metric: options.MetricOption = None,
    format: options.FormatOption = "table",
    key: options.KeyOption = DEV_KEY,
) -> None:
    """Score learners on a grid of values, and name the best. Repeat the command to resume it.

    Exits with 1 if any run failed.
    """
    check_format(format)
    axes = options.parse_axes(vary)
    with plain_warnings():
        grid = plan_grid(learners, axes, metric, plot, key=key, **shared.for_plan())
        first = grid.learners[0]
        folder = user_path(out or default_folder(first) / f"sweep-{slug('-'.join(sorted(axes)))}")
        with watched(
            ", ".join(base.name for base in grid.learners), folder, shared.jobs, shared.rerun, shared.cluster
        ) as execution:
            grid.run(folder, execution)
    if first.shard[1] == 1:
        show_report(Sweep(folder_records(folder), metric=metric, axes=list(axes)), format, plot)
    print(f"The records are in {folder}.", file=sys.stderr)
    _exit_on_failures(
        {path: plan for base in grid.learners for path, plan in grid.files(base, folder).items()}
    )


def _exit_on_failures(plans: dict[Path, Plan]) -> None:
    """If any of the runs that these results files were to get has failed, print why and exit with 1."""
    failures = []
    paths = {}
    n_planned = 0
    for path, plan in plans.items():
        planned = set(plan.runs())
        n_planned += len(planned)
        for record in load_records(path) if path.exists() else ():
            if record.failed and record.run in planned:
                failures.append(record)
                paths[record.label] = path
    if failures:
        print_failures(failures, n_planned, lambda record: paths[record.label])
        raise typer.Exit(1)
