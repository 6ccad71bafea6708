"""`sparse-envs fit`."""

import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sparse_harness.cli.options import SettingsOption, parse_settings
from sparse_harness.cli.progress import plain_warnings
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.files import user_path
from sparse_harness.running.learners.finding import find_learner
from sparse_harness.running.learners.guest import seed_globals
from sparse_harness.running.learners.loading import call, load, own_traceback
from sparse_harness.running.learners.snapshot import install_snapshot
from sparse_harness.tracks.trial import REFERENCES

_MAX_SEED = 2**31


def fit(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables with a row for each sample.")
    ],
    observations: Annotated[list[str], typer.Option(metavar="A,B", help="The columns that were measured.")],
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="C,D", help="The columns that drove them.")
    ] = None,
    episode: Annotated[
        str | None, typer.Option(metavar="E", help="A column that labels separate runs.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="T", help="The column of times, if in doubt, or none.")
    ] = None,
    every: Annotated[int, typer.Option(metavar="N", min=1, help="The rows that one step spans.")] = 1,
    delay: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The rows that inputs take to act. By default found."),
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark, if in doubt.")] = None,
    learner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Listed, or path.py:function. By default basis-search.")
    ] = None,
    settings: SettingsOption = None,
    n_latents: Annotated[int | None, typer.Option(metavar="N", min=1, help="By default it chooses.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=_MAX_SEED, help="Of the learner.")] = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Also write the matrices there.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="Also draw measured and simulated values there.")
    ] = None,
    graph: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Also draw the graph there.")] = None,
    features: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write the features there.")
    ] = None,
) -> None:
    """Find sparse equations in your own log, and test them on its last 30%."""
    # pandas and matplotlib are slow to import.
    from sparse_harness.logs.fitting import DEFAULT_LEARNER, fit_log
    from sparse_harness.logs.output import check_outputs
    from sparse_harness.reporting.plots import save_figure

    save, plot, graph, features = (path and user_path(path) for path in (save, plot, graph, features))
    check_outputs(
        list(map(user_path, files)), {"graph": graph, "features": features, "plot": plot, "model": save}
    )
    with plain_warnings():
        model = fit_log(
            files,
            _names("--observations", observations),
            _names("--inputs", inputs or []),
            episode=episode,
            time=time,
            every=every,
            delay=delay,
            decimal=decimal,
            learner=_learner(learner or DEFAULT_LEARNER, parse_settings(settings), seed)
            if learner or settings
            else None,
            n_latents=n_latents,
            seed=seed,
        )
        print(model)
        if save:
            model.save(save)
            print(f"Saved the model in {save}.")
        if plot:
            save_figure(model.figure(), plot, "fit")
            print(f"Drew the free run in {plot}.")
        if graph:
            save_figure(model.graph(), graph, "fit")
            print(f"Drew the graph in {graph}.")
        if features:
            model.save_features(features)
            print(f"Wrote the features to {features}.")


def _names(option: str, values: list[str]) -> list[str]:
    """Split at commas as in a CSV file, so that a name with one can be given in double quotes."""
    try:
        rows = [next(csv.reader([value], skipinitialspace=True)) for value in values]
    except csv.Error:
        raise UsageError(
            f"{option} has a line break. Put that name in double quotes, or use a space."
        ) from None
    return [name.strip() for row in rows for name in row if name.strip()]


def _learner(given: str, settings: dict[str, Any], seed: int) -> Callable[[Problem], Model]:
    """Return a function of the learner's name, which runs it here and exits with 1 if it raises."""
    found = find_learner(given)
    if found.entry_point in REFERENCES:
        raise UsageError(f"{found.name} needs the true latents, which a log does not have. Choose another.")
    install_snapshot(found)
    function = load(found, settings, seed)

    def learn(problem: Problem) -> Model:
        seed_globals(problem.seed)
        try:
            return call(function, problem, settings, found.name)
        except (UsageError, Unsupported, InvalidModel):
            raise
        except Exception as error:
            print(own_traceback(error), end="", file=sys.stderr)
            raise typer.Exit(1) from None

    learn.__name__ = found.name
    return learn
