"""The files that `fit` writes: the model, its graph, its free run and its features."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, replacing, write_whole
from sparse_harness.logs.analysis import MAX_STEPS, Analysis
from sparse_harness.reporting.plots import brief, check_picture
from sparse_harness.tracks.pictures import HIDDEN, SEEN, new_figure
from sparse_harness.tracks.recovery.fitting.influence import feature_labels
from sparse_harness.tracks.recovery.pictures.graph import draw_graph

FORMAT = "sparse-envs fit"
FORMAT_VERSION = 1
MAX_DRAWN_COLUMNS = 12
MAX_DRAWN_STEPS = 3000
_MARKS = {
    "features": re.compile(rb"(file,)?row,f0(,f\d+)*\r?\n"),
    "model": re.compile(rb'\{\s*"format": "%b"' % FORMAT.encode()),
}
_MAX_MARK_BYTES = 100_000


def check_outputs(logs: Sequence[Path], outputs: Mapping[str, Path | None]) -> None:
    """Raise a `UsageError`, before any work is done, if a file cannot be written or would replace another.

    Args:
        outputs: the path of each of "graph", "plot", "features" and "model" that is wanted.
    """
    taken: dict[Path, str] = {}
    for kind, out in outputs.items():
        if out is None:
            continue
        if (other := taken.setdefault(out.resolve(), kind)) != kind:
            raise UsageError(f"The {other} and the {kind} would both go to {out}. Give each its own file.")
        if out.is_dir():
            raise UsageError(f"{out} is a folder. Name a file.")
        if out.exists() and any(log.exists() and out.samefile(log) for log in logs):
            raise UsageError(f"{out} is the log itself, which would be lost. Name another file.")
        if kind not in _MARKS:
            check_picture(out, "fit")
        elif holds_anything(out):
            with out.open("rb") as file:
                if not _MARKS[kind].match(file.read(_MAX_MARK_BYTES)):
                    raise UsageError(
                        f"{out} is not a file of {kind} that this command wrote, and would be lost. Name "
                        "another file, or remove it."
                    )


def graph_figure(analysis: Analysis) -> Figure:
    """Draw the equations, with an edge for each term."""
    data, equations = analysis.given, analysis.equations
    labels = [f"f{index}" for index in range(len(equations.effects))]
    if analysis.basis is not None:
        labels = feature_labels(analysis.basis.effects, data.observation_names or ())
    if equations.model.transition is not None:
        return draw_graph(equations.model, data, feature_names=labels)
    state_matrix, action_matrix = np.hsplit(equations.effects, [len(labels)])
    unit_model = Model(np.eye(len(labels)), state_matrix=state_matrix, action_matrix=action_matrix)
    return draw_graph(unit_model, feature_names=labels, input_names=data.input_names)


def free_run_figure(analysis: Analysis) -> Figure:
    """Draw the first held-out steps of the first observations, as measured and as simulated."""
    steps = analysis.held_out[:MAX_DRAWN_STEPS]
    names = (steps.observation_names or ())[:MAX_DRAWN_COLUMNS]
    n_columns = 1 + (len(names) > 4)
    n_rows = math.ceil(len(names) / n_columns)
    figure = new_figure(5 + 4 * n_columns, 0.9 + 1.9 * n_rows)
    breaks = np.flatnonzero(~steps.continues())[1:]
    times, measured, simulated = (
        np.insert(rows, breaks, np.nan, axis=0)
        for rows in (
            np.arange(1.0, len(steps) + 1),
            steps.next_observations,
            analysis.simulated[: len(steps)],
        )
    )
    for number, name in enumerate(names):
        axes = figure.add_subplot(n_rows, n_columns, number + 1)
        axes.plot(times, measured[:, number], color=SEEN, linewidth=1.4, label="measured")
        low, high = axes.get_ylim()
        axes.plot(times, simulated[:, number], color=HIDDEN, linewidth=1, label="simulated in free run")
        # A model that runs away must not flatten the measured line.
        axes.set_ylim(*np.clip(axes.get_ylim(), 2 * low - high, 2 * high - low))
        axes.set_ylabel(brief(name), parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("held-out step", fontsize="medium")
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=2, frameon=False)
    return figure


def save_features(features: Array, places: IntArray, out: Path) -> None:
    """Write a CSV file with each row of features after its `(table, row)` place. One table goes unnamed."""
    labels = ["file", "row"] if places[:, 0].max() > 1 else ["row"]
    header = ",".join([*labels, *(f"f{index}" for index in range(features.shape[1]))])
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            file.write(f"{header}\n".encode())
            for first in range(0, len(features), MAX_STEPS):
                rows = slice(first, first + MAX_STEPS)
                table = np.hstack([places[rows, -len(labels) :], features[rows]])
                np.savetxt(file, table, fmt="%.12g", delimiter=",")
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None


def save_model(fields: Mapping[str, Any], out: Path) -> None:
    """Write a JSON file with a line for each field, after the name and the version of its format."""
    whole = {"format": FORMAT, "format_version": FORMAT_VERSION, **fields}
    lines = [
        f" {json.dumps(name)}: {json.dumps(value, default=np.ndarray.tolist)}"
        for name, value in whole.items()
    ]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
