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
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.files import user_path
from sparse_harness.running.learners.finding import find_learner
from sparse_harness.running.learners.loading import call, load, own_traceback, seed_globals
from sparse_harness.running.learners.snapshot import install_snapshot
from sparse_harness.tracks.trial import REFERENCES

MAX_COLUMNS = 100
_MAX_SEED = 2**31


def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file with a row for each sample.")],
    observations: Annotated[list[str], typer.Option(metavar="A,B", help="The columns that were measured.")],
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="C,D", help="The columns that drove them.")
    ] = None,
    episode: Annotated[
        str | None, typer.Option(metavar="E", help="A column that labels separate runs.")
    ] = None,
    every: Annotated[int, typer.Option(metavar="N", min=1, help="The rows that one step spans.")] = 1,
    delay: Annotated[int, typer.Option(metavar="N", min=0, help="The rows that an input takes to act.")] = 0,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark, if in doubt.")] = None,
    learner: Annotated[
        str, typer.Option(metavar="NAME", help="Listed, or path.py:function.")
    ] = "basis-search",
    settings: SettingsOption = None,
    n_latents: Annotated[int | None, typer.Option(metavar="N", min=1, help="By default it chooses.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=_MAX_SEED, help="Of the learner.")] = 0,
    graph: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Also draw the graph there.")] = None,
    features: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write the features there.")
    ] = None,
) -> None:
    """Find sparse equations in your own log, and test them on its last 30%."""
    # pandas and matplotlib are slow to import.
    from sparse_harness.logs.analysis import analyse
    from sparse_harness.logs.output import check_outputs, save_features, save_graph, summary
    from sparse_harness.logs.steps import table_steps

    seen = _names("--observations", observations)
    driving = _names("--inputs", inputs or [])
    if (n_columns := len(seen) + len(driving)) > MAX_COLUMNS:
        raise UsageError(f"{n_columns} columns are named, and fit takes at most {MAX_COLUMNS}.")
    if n_latents and n_latents > len(seen):
        raise UsageError(f"--n-latents is {n_latents}, but {len(seen)} observations show at most as many.")
    graph, features = (path and user_path(path) for path in (graph, features))
    check_outputs(user_path(file), graph, features)
    name, learn = _learner(learner, parse_settings(settings), seed)
    with plain_warnings():
        steps = table_steps(file, seen, driving, episode=episode, every=every, delay=delay, decimal=decimal)
        try:
            analysis = analyse(Transitions(**steps.arguments), learn, n_latents=n_latents, seed=seed)
        except Unsupported as error:
            raise UsageError(f"{name} declines this log: {error} Choose another --learner.") from None
        except InvalidModel as error:
            raise UsageError(f"The model of {name} cannot be used. {error}") from None
        print(summary(analysis, name))
        if graph:
            save_graph(analysis, graph)
            print(f"Drew the graph in {graph}.")
        if features:
            save_features(analysis.basis, steps.states, steps.row_numbers, features)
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


def _learner(given: str, settings: dict[str, Any], seed: int) -> tuple[str, Callable[[Problem], Model]]:
    """Return a learner's name, and a function that runs it in this process and exits with 1 if it raises."""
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

    return found.name, learn
