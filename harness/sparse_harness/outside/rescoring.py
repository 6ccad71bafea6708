"""Scores the features that outside code wrote into an export."""

import os
import warnings
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.spec import as_rows
from sparse_harness.contract.windows import flat_rows
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.files import write_whole
from sparse_harness.numeric import finite_array
from sparse_harness.outside import FEATURES, TEST
from sparse_harness.outside.exporting import OUTSIDE_CODE, key_hash, quiet_trial, read_manifest, run_folder
from sparse_harness.outside.questions import (
    MAX_TWIN_DIFFERENCE,
    first_places,
    judge_rows,
    table_decoder,
    twin_difference,
    unsteady_feature,
)
from sparse_harness.records.record import RunId
from sparse_harness.records.results_file import load_records, runs_folder
from sparse_harness.running.job import Result
from sparse_harness.running.plan import Plan, make_plan
from sparse_harness.running.provenance import machine_fields
from sparse_harness.running.resuming import open_stores
from sparse_harness.running.worker.main import npz_bytes
from sparse_harness.tasks.task import DEV_KEY, PUBLIC_KEY
from sparse_harness.tracks.trial import OUTSIDE

# Beside a results file, it says which features were scored. The records name no folder.
_ORIGIN = "features.txt"
_FROM_PANDAS = "From pandas, that is to_csv(path, header=False, index=False)."


def default_name(features: str) -> str:
    """Return the learner's name for the files called `features`, so that each method has its own results.

    >>> default_name("features.npy"), default_name("vae.csv")
    ('outside', 'outside-vae')

    Raises:
        UsageError: if that is no name of a file of features.
    """
    path = Path(features)
    if path.name != features or path.suffix.lower() not in (".npy", ".csv"):
        raise UsageError("--features is a file's name in each run's folder, and ends in .npy or .csv.")
    return OUTSIDE if path.stem == Path(FEATURES).stem else f"{OUTSIDE}-{path.stem}"


def plan_export(folder: Path, *, name: str, suite: str | None, key: str | None) -> Plan:
    """Return the runs of the export in `folder`, as those of a learner called `name`.

    Args:
        suite: the file that declares its tasks, if that is no longer where the manifest says.
        key: the export's, unless it is the public one or `dev`.

    Raises:
        UsageError: if the key or a task's definition is not that of the export.
    """
    manifest = read_manifest(folder)
    candidates = [key] if key else [PUBLIC_KEY, DEV_KEY]
    keys = [each for each in candidates if key_hash(each) == manifest.key_hash]
    if not keys:
        raise UsageError(f"{folder} was exported with another key. Give the same --key.")
    suite, tasks = suite or manifest.suite, list(manifest.tasks)
    plan = make_plan(OUTSIDE_CODE, name=name, key=keys[0], suite=suite, tasks=tasks, worlds=manifest.worlds)
    for task in plan.tasks.values():
        if task.hash != manifest.tasks[task.name]:
            raise UsageError(f"The task {task.name!r} has changed since {folder} was exported. Export again.")
    return plan


def score_export(folder: Path, plan: Plan, features: str, out: Path, *, is_named: bool) -> None:
    """Score each run whose folder has the file `features`, and set the earlier records in `out` aside.

    Args:
        is_named: whether the user gave the plan's name, and so asks to replace any scores of that name.

    Raises:
        UsageError: if no run has that file, any such file is unfit, or `out` holds the scores of other
            features. Nothing is written then.
    """
    origin = _origin(folder / "*" / features, out)
    if out.is_file():
        _check_earlier(out, plan, None if is_named else origin)
    paths = {run: run_folder(folder, run.task, run.world) / features for run in plan.runs()}
    results = {run: score_run(plan, run, path) for run, path in paths.items() if path.is_file()}
    if not results:
        raise UsageError(
            f"No run has features yet, such as {next(iter(paths.values()))}. If your files have another "
            "name, give it with --features."
        )
    with open_stores({out: plan}, "all", out) as (store,):
        try:
            write_whole(runs_folder(out) / _ORIGIN, os.fsencode(origin))
        except OSError as error:
            raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
        for run, result in results.items():
            store.append(plan.record(plan.job(run), result), result, ())


def score_run(plan: Plan, run: RunId, path: Path) -> Result:
    """Score the features in the file `path`, or raise a `UsageError`."""
    test = path.with_name(TEST)
    rows = _read_rows(test)
    features = _read_features(path)
    if len(features) != len(rows):
        raise UsageError(
            f"{path} has {len(features):,} rows, but {test} has {len(rows):,} observations. Write one row of "
            "features for each observation of this world, in their order, with no header."
        )
    firsts = first_places(rows)
    _check_twins(path, features, firsts)
    trial = quiet_trial(plan.tasks[run.task], run.world, plan.key)
    steps = len(trial.problem().collect())
    stale = UsageError(f"{test} does not hold the observations of this world. Export again.")
    try:
        outcome = judge_rows(trial, table_decoder(rows, features[firsts], stale))
    except InvalidModel as error:
        raise UsageError(f"{path} cannot be scored. {error}") from None
    fields = outcome.scores | {"steps": steps} | machine_fields()
    return Result(status="ok", fields=fields, arrays=npz_bytes(outcome.arrays))


def _origin(pattern: Path, out: Path) -> str:
    """Return the path of the features from the results' folder, which holds when both move together."""
    path = pattern.resolve()
    with suppress(ValueError):  # No relative path leads to another drive.
        path = Path(os.path.relpath(path, out.resolve().parent))
    return path.as_posix()


def _check_earlier(out: Path, plan: Plan, origin: str | None) -> None:
    """Refuse a file with a learner's runs or, given an `origin`, with the scores of other features."""
    records = load_records(out)
    if any(record.entry_point != OUTSIDE for record in records):
        raise UsageError(f"{out} holds the runs of a learner. Use another --out or --name.")
    note = runs_folder(out) / _ORIGIN
    if origin is None or not (note.is_file() and any(record.learner == plan.name for record in records)):
        return
    if (earlier := os.fsdecode(note.read_bytes())) != origin:
        raise UsageError(
            f"{out} holds the scores of other features, {os.path.normpath(out.parent / earlier)}. Give these "
            f"a --name and a results file of their own, or --name {plan.name!r} to replace those."
        )


def _check_twins(path: Path, features: Array, firsts: IntArray) -> None:
    """Refuse features that are no function of the observation, as a run refuses such a decoder."""
    if (feature := unsteady_feature(features, firsts)) is None:
        return
    if np.array_equal(features[1:, feature], features[:-1, feature] + 1):
        raise UsageError(
            f"Feature {feature} in {path} counts the rows, as a data frame's index does, and so is no "
            f"feature of an observation. Write the features alone. {_FROM_PANDAS}"
        )
    if twin_difference(features, firsts) > MAX_TWIN_DIFFERENCE:
        raise UsageError(
            f"{path} gives equal observations of {TEST} unrelated features, so it is for another "
            "world, or in another order. If the encoder samples, write its posterior mean."
        )
    raise UsageError(
        f"Feature {feature} in {path} changes where one observation stands twice in {TEST}. If the "
        "encoder samples, write its posterior mean. It must act row by row, keep no state, and return no "
        "feature that is only rounding noise."
    )


def _read_rows(test: Path) -> Array:
    try:
        with test.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            frames = archive["observations"]
            if "inputs" not in archive:
                return as_rows(frames)
            rows = as_rows(frames.reshape(-1, *frames.shape[2:]))
            return flat_rows(rows.reshape(*frames.shape[:2], -1), archive["inputs"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{test} is missing or damaged. Repeat the export, which keeps your files."
        ) from None


def _read_features(path: Path) -> Array:
    try:
        if path.suffix.lower() == ".csv":
            with warnings.catch_warnings(action="ignore"):  # An empty file gets the error of a short one.
                values = np.loadtxt(path, delimiter=",", quotechar='"', ndmin=2, encoding="utf-8-sig")
        else:
            with path.open("rb") as file:
                values = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise UsageError(
            f"{path} cannot be read ({error!s:.200}). Write an array with numpy.save, or a .csv file of "
            f"numbers and commas with no header. {_FROM_PANDAS}"
        ) from None
    return finite_array(str(path), values, 2, UsageError)
