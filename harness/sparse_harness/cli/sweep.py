"""`sparse-envs sweep`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli import options
from sparse_harness.cli.notices import plain_warnings
from sparse_harness.cli.progress import print_failures, watched
from sparse_harness.cli.run import default_folder
from sparse_harness.paths import user_path
from sparse_harness.records import load_records, slug
from sparse_harness.reporting.reports import check_format, show_report
from sparse_harness.seeds import DEV_KEY
from sparse_harness.sweeps.folder import folder_records
from sparse_harness.sweeps.grid import Grid, plan_grid
from sparse_harness.sweeps.summary import Sweep


def sweep(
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
    suite: options.SuiteOption = None,
    task: options.TasksOption = None,
    worlds: options.WorldsOption = None,
    repeats: options.RepeatsOption = 1,
    name: options.NameOption = None,
    settings: options.SettingsOption = None,
    jobs: options.JobsOption = 1,
    time_limit: options.TimeLimitOption = None,
    memory_limit: options.MemoryLimitOption = None,
    key: options.KeyOption = DEV_KEY,
    rerun: options.RerunOption = None,
    cluster: options.ClusterOption = None,
    shard: options.ShardOption = None,
    save_models: options.SaveModelsOption = False,
) -> None:
    """Score learners on a grid of values, and name the best. Repeat the command to resume it.

    Exits with 1 if any run failed.
    """
    check_format(format)
    axes = options.parse_axes(vary)
    chosen = {"suite": suite, "tasks": task, "worlds": worlds, "repeats": repeats, "key": key, "shard": shard}
    limits = {"time_limit_s": time_limit, "memory_limit_mb": memory_limit}
    own = {"name": name, "settings": options.parse_settings(settings), "save_models": save_models}
    with plain_warnings():
        grid = plan_grid(learners, axes, metric, plot, **chosen, **limits, **own)
        first = grid.learners[0]
        folder = user_path(out or default_folder(first) / f"sweep-{slug('-'.join(sorted(axes)))}")
        with watched(
            ", ".join(base.name for base in grid.learners), folder, jobs, rerun, cluster
        ) as execution:
            grid.run(folder, execution)
    if first.shard[1] == 1:
        show_report(Sweep(folder_records(folder), metric=metric, axes=list(axes)), format, plot)
    print(f"The records are in {folder}.", file=sys.stderr)
    raise typer.Exit(_summarise_failures(grid, folder))


def _summarise_failures(grid: Grid, folder: Path) -> int:
    """Print the failures among the grid's runs, and return the exit code."""
    failures = []
    paths = {}
    n_planned = 0
    for base in grid.learners:
        for path, plan in grid.files(base, folder).items():
            planned = set(plan.runs())
            n_planned += len(planned)
            for record in load_records(path) if path.exists() else ():
                if record.failed and record.run in planned:
                    failures.append(record)
                    paths[record.label] = path
    if failures:
        print_failures(failures, n_planned, lambda record: paths[record.label])
    return 1 if failures else 0
