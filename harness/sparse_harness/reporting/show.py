"""Finds one run of a results file, and saves its picture."""

import io
import textwrap
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from matplotlib.figure import Figure

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import find_run, read_run_file, run_file
from sparse_harness.reporting.picture_file import check_picture, save_figure
from sparse_harness.text import printable
from sparse_harness.tracks.pictures import run_figure
from sparse_harness.tracks.registry import track_of


def save_picture(
    results: Path, out: Path, *, task: str | None, world: int | None = None, repeat: int = 0
) -> Record:
    """Draw a run, by default on the first world that the file has of the task, and return its record."""
    out = user_path(out)
    check_picture(out, "show")
    record = find_run(results, task, world, repeat)
    save_figure(_draw(results, record), out, "show")
    return record


def draw_run(record: Record, arrays: Mapping[str, Array]) -> Figure:
    """Draw a run as its track does. A failed run shows its error and its training curves."""
    track = track_of(record.track, None)
    title = f"{record.learner} on {record.task}, world {record.world}"
    title += f", repeat {record.repeat}" if record.repeat else ""
    fields = record.model_dump()
    if record.status == "ok":
        lines = [f"{title}: {track.verdict(fields)}", ",  ".join(track.figures(fields))]
    else:
        lines = [title, f"{record.status}: {record.error or fields.get('reason') or 'no model'}"]
    heading = "\n".join(textwrap.fill(printable(line), 140, max_lines=4) for line in lines)
    if record.status != "ok" or track.draw is None:
        return run_figure(heading, [], arrays)
    return track.draw(heading, fields, arrays)


def _draw(results: Path, record: Record) -> Figure:
    path = run_file(results, record.run, ".npz")
    damaged = UsageError(
        f"The arrays of this run, {path}, are missing or damaged, or those of another run. Keep that "
        "folder beside its results file, or do the runs again with --rerun all."
    )
    try:
        arrays = dict(np.load(io.BytesIO(read_run_file(results, record, ".npz"))))
    except FileNotFoundError:
        arrays = {}  # Not every run leaves any.
    except (OSError, ValueError, EOFError, BadZipFile):
        raise damaged from None
    try:
        return draw_run(record, arrays)
    except KeyError:
        raise damaged from None
