"""The commands that read a results file: `report` and `show`."""

from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli.options import FormatOption, MetricOption


def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Results files, or shards of them.")],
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
        Path | None, typer.Option(metavar="PICTURE", help="Also draw the ladders: .png, .pdf, .svg or .jpg.")
    ] = None,
) -> None:
    """Print the scores in results files, with 95% intervals."""
    from sparse_harness.reporting.reports import print_report

    options = {"metric": metric, "against": against, "tasks": task, "worlds": worlds, "published": published}
    print_report(files, format=format, plot=plot, **options)


def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A results file.")],
    task: Annotated[str, typer.Option(metavar="T", help="The run's task.")],
    out: Annotated[Path, typer.Option(metavar="PICTURE", help="Where to save it: .png, .pdf, .svg or .jpg.")],
    world: Annotated[int | None, typer.Option(metavar="N", help="By default, the first in the file.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Which of the world's repeats.")] = 0,
) -> None:
    """Draw one run: its graphs, its matrices beside the truth, and its training curves."""
    from sparse_harness.reporting.show import save_picture

    record = save_picture(file, out, task=task, world=world, repeat=repeat)
    typer.echo(f"Drew world {record.world} in {out}.")
