"""Finds one run of a results file, and saves its picture."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError, unknown
from sparse_harness.records import Record, load_records, run_file
from sparse_harness.tracks.recovery.pictures import draw_recovery_run
from sparse_harness.tracks.value.pictures import draw_value_run

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def save_picture(results: Path, out: Path, *, task: str, world: int | None = None, repeat: int = 0) -> Record:
    """Draw a run, by default on the first world that the file has of the task, and return its record."""
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"Cannot tell the kind of picture from {out}. End its name with {', '.join(SUFFIXES)}."
        )
    record = _find_run(results, task, world, repeat)
    arrays = _load_arrays(results, record)
    # Without a value run's arrays, there are only the heading and the curves that any run may have.
    draw = draw_value_run if record.track == "value" and record.status == "ok" else draw_recovery_run
    figure = draw(record, arrays)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, dpi=120)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    return record


def _find_run(results: Path, task: str, world: int | None, repeat: int) -> Record:
    records = load_records(results)
    runs = {(record.world, record.repeat): record for record in records if record.task == task}
    if not runs:
        raise unknown(f"task in {results} named", task, {record.task for record in records})
    worlds = sorted({world for world, _ in runs})
    world = worlds[0] if world is None else world
    if world not in worlds:
        raise UsageError(
            f"{results} has no run of {task!r} on world {world}. It has {len(worlds)} world(s) of it, from "
            f"{worlds[0]} to {worlds[-1]}."
        )
    if (world, repeat) not in runs:
        repeats = sorted(number for index, number in runs if index == world)
        raise UsageError(f"{results} has no repeat {repeat} of {task!r} on world {world}. It has {repeats}.")
    return runs[world, repeat]


def _load_arrays(results: Path, record: Record) -> dict[str, Array]:
    path = run_file(results, record.run, ".npz")
    has_arrays = record.status == "ok" and (record.track == "value" or record.nnz is not None)
    if not has_arrays and not path.exists():
        return {}
    try:
        with open(path, "rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, BadZipFile):
        raise UsageError(
            f"The arrays of this run, {path}, are missing or damaged. Keep that folder beside its "
            "results file, or do the runs again with --rerun all."
        ) from None
