"""The commands that read a results file: `report` and `show`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sparse_harness.cli.options import FormatOption, MetricOption
from sparse_harness.errors import UsageError


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Results files, or sweeps' folders.")
    ],
    format: FormatOption = "table",
    metric: MetricOption = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add each learner's paired difference from this one.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(help="Only this task. May be repeated.")] = None,
    worlds: Annotated[int | None, typer.Option(metavar="N", help="Only the first N worlds.")] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Add the leaderboards' entries, on the same worlds.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Also draw the ladders, or any curves.")
    ] = None,
) -> None:
    """Print the scores in results files, with deviations and 95% intervals."""
    from sparse_harness.reporting.reports import print_report, show_report
    from sparse_harness.sweeps.points import folder_records
    from sparse_harness.sweeps.summary import Sweep

    narrowing: dict[str, Any] = {"metric": metric, "tasks": task, "worlds": worlds}
    if not all(file.is_dir() for file in files):
        print_report(files, format=format, plot=plot, against=against, published=published, **narrowing)
        return
    if against is not None or published:
        raise UsageError("--against and --published take results files. Name those of the sweep's points.")
    show_report(Sweep([r for folder in files for r in folder_records(folder)], **narrowing), format, plot)


def show(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="A results file, or several of the transfer track."),
    ],
    out: Annotated[Path, typer.Option(metavar="PICTURE", help="Where to save it: .png, .pdf, .svg or .jpg.")],
    task: Annotated[str | None, typer.Option(metavar="T", help="Needed if the file has several.")] = None,
    world: Annotated[int | None, typer.Option(metavar="N", help="By default, the first in the file.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Which of the world's repeats.")] = 0,
) -> None:
    """Draw one run: its graphs, its matrices beside the truth, and its training curves."""
    from sparse_harness.reporting.curves import save_runs_together
    from sparse_harness.reporting.plots import save_picture

    if len(files) == 1:
        record = save_picture(files[0], out, task=task, world=world, repeat=repeat)
    else:
        record = save_runs_together(files, out, task=task, world=world, repeat=repeat)
    typer.echo(f"Drew world {record.world} in {out}.")
