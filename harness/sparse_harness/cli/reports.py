"""The commands that read a results file: `report` and `show`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Results files, or shards of them.")],
    format: Annotated[str, typer.Option(metavar="table|md|csv|latex", help="How to write it.")] = "table",
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add each learner's paired difference from this one.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Also draw the ladders: .png, .pdf, .svg or .jpg.")
    ] = None,
) -> None:
    """Print the scores in results files, with 95% intervals."""
    from sparse_harness.records import load_records
    from sparse_harness.reporting.tables import print_report

    records = [record for file in files for record in load_records(file)]
    print_report(records, format=format, against=against, plot=plot)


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
