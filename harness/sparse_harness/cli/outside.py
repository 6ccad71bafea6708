"""The commands for code that runs elsewhere: `export` and `score`."""

from pathlib import Path
from typing import Annotated

import typer

from sparse_harness.cli import options
from sparse_harness.cli.progress import plain_warnings
from sparse_harness.cli.run import default_out
from sparse_harness.files import user_path
from sparse_harness.outside import FEATURES, TEST, TRAIN
from sparse_harness.reporting.reports import print_report
from sparse_harness.tasks.task import PUBLIC_KEY


def export(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder for the files.")] = Path("export"),
    suite: options.SuiteOption = None,
    task: options.TasksOption = None,
    worlds: options.WorldsOption = None,
    key: options.KeyOption = PUBLIC_KEY,
) -> None:
    """Write a suite's training steps and held-out observations as files, for code that runs elsewhere."""
    from sparse_harness.outside.exporting import export_runs

    folder = user_path(out)
    with plain_warnings():
        for place in export_runs(folder, suite=suite, tasks=task, worlds=worlds, key=key):
            typer.echo(f"Wrote {place}.", err=True)
    typer.echo(
        f"In each folder, train on {TRAIN}, and save the features of every observation in {TEST} as "
        f"{FEATURES}. Then score them with `sparse-envs score`."
    )


def score(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="An export, with your features in it.")],
    features: Annotated[
        str, typer.Option(metavar="NAME", help="The file in each run's folder: .npy or .csv.")
    ] = FEATURES,
    name: options.NameOption = None,
    out: Annotated[Path | None, typer.Option(help="The results file; by default one under results/.")] = None,
    suite: Annotated[str | None, typer.Option(help="Your own suite's file, if it has moved.")] = None,
    key: Annotated[str | None, typer.Option(help="The export's key, unless it is public or dev.")] = None,
) -> None:
    """Score the features that outside code wrote for an export. Such runs are unranked."""
    from sparse_harness.outside.rescoring import default_name, plan_export, score_export

    fallback = default_name(features)
    with plain_warnings():
        plan = plan_export(user_path(folder), name=fallback if name is None else name, suite=suite, key=key)
        path = user_path(out or default_out(plan))
        score_export(user_path(folder), plan, features, path, is_named=name is not None)
    print_report([path])
    typer.echo(f"The records are in {path}.", err=True)
