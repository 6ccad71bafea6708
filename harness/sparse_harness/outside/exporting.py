"""Writes an export: a manifest, and for each run its training steps and its held-out observations.

Nothing in it tells the truth or the key.
"""

import json
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from sparse_harness.contract.spec import as_shown
from sparse_harness.contract.windows import from_flat_rows
from sparse_harness.errors import UsageError
from sparse_harness.files import DRAFT_PREFIX, replacing, write_whole
from sparse_harness.outside import TEST, TRAIN
from sparse_harness.outside.questions import questions
from sparse_harness.records.results_file import slug
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.plan import make_plan
from sparse_harness.tasks.task import Task, run_seeds
from sparse_harness.text import digest
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites, working_directory_on_path
from sparse_harness.tracks.trial import OUTSIDE, Trial

MANIFEST = "export.json"
FACTS = "problem.json"
OUTSIDE_CODE = Learner(name=OUTSIDE, entry_point=OUTSIDE, source_hash=OUTSIDE)


class Manifest(BaseModel):
    """What was exported.

    Attributes:
        suite: as the command named it: a shipped one, the path of a file, or None for single tasks.
        tasks: the hash of each, by name.
        key_hash: from `key_hash`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    schema_version: Literal[1] = 1
    suite: str | None
    tasks: dict[str, str]
    worlds: int
    key_hash: str


def key_hash(key: str) -> str:
    """Return what stands for a key in a manifest."""
    return digest("export", key)


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of the export in `folder`, or raise `UsageError`."""
    if not (path := folder / MANIFEST).is_file():
        raise UsageError(f"{folder} has no {MANIFEST}. Name the folder that `sparse-envs export` wrote.")
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UsageError(
            f"{path} is damaged, or from a later release ({error.errors()[0]['msg']}). Export again."
        ) from None


def run_folder(folder: Path, task: str, world: int) -> Path:
    """Return where the files of one world of a task lie."""
    return folder / f"{slug(task)}-w{world}"


def export_runs(
    folder: Path, *, suite: str | None, tasks: Sequence[str] | None, worlds: int | None, key: str
) -> Iterator[Path]:
    """Write an export, and yield each run's folder when it is done. The options are those of `evaluate`.

    Raises:
        UsageError: for a bad option, a folder that holds anything but this same export, or a failed write.
    """
    plan = make_plan(OUTSIDE_CODE, suite=suite, tasks=tasks, worlds=worlds, key=key)
    manifest = Manifest(
        suite=plan.suite if suite is None or suite in shipped_suites() else suite,
        tasks={name: task.hash for name, task in plan.tasks.items()},
        worlds=plan.n_worlds,
        key_hash=key_hash(key),
    )
    is_same = (folder / MANIFEST).is_file() and read_manifest(folder) == manifest
    # A killed export may have left a draft of its manifest.
    is_empty = folder.is_dir() and all(path.name.startswith(DRAFT_PREFIX) for path in folder.iterdir())
    if folder.exists() and not is_same and not is_empty:
        raise UsageError(f"{folder} holds other files, or another export. Choose a new --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / MANIFEST, f"{manifest.model_dump_json(indent=1)}\n".encode())
        for task, world in product(plan.tasks.values(), range(plan.n_worlds)):
            place = run_folder(folder, task.name, world)
            _write_run(place, task, world, key)
            yield place
    except OSError as error:
        raise UsageError(f"Cannot write the export in {folder}: {error.strerror or error}.") from None


def quiet_trial(task: Task, world: int, key: str) -> Trial:
    """Open the trial of a run. The task's warnings were shown when it was planned."""
    with warnings.catch_warnings(action="ignore"), working_directory_on_path():
        return open_trial(task, run_seeds(key, task.name, world))


def _write_run(place: Path, task: Task, world: int, key: str) -> None:
    trial = quiet_trial(task, world, key)
    problem = trial.problem()
    place.mkdir(exist_ok=True)
    write_whole(place / FACTS, f"{json.dumps(problem._facts())}\n".encode())
    problem.collect().save(place / TRAIN)
    rows = questions(trial, np.random.default_rng([run_seeds(key, task.name, world).probes, 3]))
    arrays: dict[str, Any] = {"observations": rows}
    if problem.window > 1:
        arrays["observations"], arrays["inputs"] = from_flat_rows(rows, problem.window, problem.n_inputs)
    arrays["observations"] = as_shown(arrays["observations"], problem.observation_shape)
    with replacing(place / TEST) as file:
        np.savez_compressed(file, **arrays)
