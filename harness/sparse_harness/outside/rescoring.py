"""Scores the features that outside code wrote into an export."""

import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.images import as_rows
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.numeric import finite_array
from sparse_harness.outside import files
from sparse_harness.outside.exporting import OUTSIDE_CODE, quiet_trial
from sparse_harness.outside.questions import MAX_TWIN_DIFFERENCE, first_places, table_decoder, twin_difference
from sparse_harness.records import RunId, load_records
from sparse_harness.references import OUTSIDE
from sparse_harness.running.planning.job import Result
from sparse_harness.running.planning.plan import Plan, make_plan
from sparse_harness.running.planning.provenance import machine_fields
from sparse_harness.running.store import open_stores
from sparse_harness.running.worker.supervisor import npz_bytes
from sparse_harness.seeds import DEV_KEY, PUBLIC_KEY

_SUFFIXES = (".npy", ".csv")


def plan_export(folder: Path, *, name: str | None, suite: str | None, key: str | None) -> Plan:
    """Return the runs of the export in `folder`, as those of a learner called `name`.

    Args:
        suite: the file that declares its tasks, if that is no longer where the manifest says.
        key: the export's, unless it is the public one or `dev`.

    Raises:
        UsageError: if the key or a task's definition is not that of the export.
    """
    manifest = files.read_manifest(folder)
    keys = [
        each
        for each in ([key] if key else [PUBLIC_KEY, DEV_KEY])
        if files.key_hash(each) == manifest.key_hash
    ]
    if not keys:
        raise UsageError(f"{folder} was exported with another key. Give the same --key.")
    chosen = {"suite": suite or manifest.suite, "tasks": list(manifest.tasks), "worlds": manifest.worlds}
    plan = make_plan(OUTSIDE_CODE, name=name, key=keys[0], **chosen)  # type: ignore[arg-type]
    for task in plan.tasks.values():
        if task.hash != manifest.tasks[task.name]:
            raise UsageError(f"The task {task.name!r} has changed since {folder} was exported. Export again.")
    return plan


def score_export(folder: Path, plan: Plan, features: str, out: Path) -> None:
    """Score each run whose folder has the file `features`, and write the records in place of those in `out`.

    Raises:
        UsageError: if no run has that file, or any such file is unfit. Nothing is written then.
    """
    if Path(features).name != features or Path(features).suffix.lower() not in _SUFFIXES:
        raise UsageError(
            f"--features is a file's name in each run's folder, and ends in {' or '.join(_SUFFIXES)}."
        )
    if out.is_file() and any(record.entry_point != OUTSIDE for record in load_records(out)):
        raise UsageError(f"{out} holds the runs of a learner. Use another --out or --name.")
    paths = {run: files.run_folder(folder, run.task, run.world) / features for run in plan.runs()}
    results = {run: _score_run(plan, run, path) for run, path in paths.items() if path.is_file()}
    if not results:
        raise UsageError(
            f"No run has features yet, such as {next(iter(paths.values()))}. If your files have another "
            "name, give it with --features."
        )
    with open_stores({out: plan}, "all", out) as (store,):
        for run, result in results.items():
            store.append(plan.record(plan.job(run), result), result, ())


def _score_run(plan: Plan, run: RunId, path: Path) -> Result:
    test = path.with_name(files.TEST)
    rows = _read_rows(test)
    features = _read_features(path)
    if len(features) != len(rows):
        raise UsageError(
            f"{path} has {len(features):,} rows, but {test} has {len(rows):,} observations. Write one row of "
            "features for each observation of this world, in their order, with no header."
        )
    firsts = first_places(rows)
    if twin_difference(features, firsts) > MAX_TWIN_DIFFERENCE:
        raise UsageError(
            f"{path} gives equal observations of {test} unrelated features, so it is for another world, or "
            "in another order. If the encoder samples, write its posterior mean."
        )
    trial = quiet_trial(plan.tasks[run.task], run.world, plan.key)
    steps = len(trial.problem().collect())
    stale = UsageError(f"{test} does not hold the observations of this world. Export again.")
    try:
        outcome = trial.judge(Model(table_decoder(rows, features[firsts], stale)))
    except InvalidModel as error:
        raise UsageError(f"{path} cannot be scored. {error}") from None
    fields = outcome.scores | {"steps": steps} | machine_fields()
    return Result(status="ok", fields=fields, arrays=npz_bytes(outcome.arrays))


def _read_rows(test: Path) -> Array:
    try:
        with test.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return as_rows(archive["observations"])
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
            "numbers and commas with no header."
        ) from None
    return finite_array(str(path), values, 2, UsageError)
