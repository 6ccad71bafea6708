"""The files that `fit` writes on request."""

import re
from pathlib import Path

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, replacing
from sparse_harness.logs.fitting.analysis import MAX_STEPS, Analysis
from sparse_harness.logs.fitting.basis import Basis
from sparse_harness.reporting.picture_file import check_picture, save_figure
from sparse_harness.tracks.recovery.composition import feature_labels
from sparse_harness.tracks.recovery.graph import draw_graph

_HEADER = re.compile(rb"row,f0(,f\d+)*\r?\n")
_MAX_HEADER_BYTES = 100_000


def check_outputs(log: Path, graph: Path | None, features: Path | None) -> None:
    """Raise a `UsageError`, before any work is done, if a file cannot be written or would replace another."""
    if graph and features and graph.resolve() == features.resolve():
        raise UsageError(f"The graph and the features would both go to {graph}. Give each its own file.")
    for out in filter(None, (graph, features)):
        if out.is_dir():
            raise UsageError(f"{out} is a folder. Name a file.")
        if out.exists() and log.exists() and out.samefile(log):
            raise UsageError(f"{out} is the log itself, which would be lost. Name another file.")
    if graph:
        check_picture(graph, "fit")
    if features and holds_anything(features):
        with features.open("rb") as file:
            if not _HEADER.fullmatch(file.readline(_MAX_HEADER_BYTES)):
                raise UsageError(
                    f"{features} is not a file of features that this command wrote, and would be lost. Name "
                    "another file, or remove it."
                )


def save_graph(analysis: Analysis, out: Path) -> None:
    """Draw the equations, with an edge for each term."""
    data = analysis.given
    labels = feature_labels(analysis.basis.effects, data.observation_names or ())
    model = analysis.equations.model
    if model.transition is not None:
        figure = draw_graph(model, data, feature_names=labels)
    else:
        state_matrix, action_matrix = np.hsplit(analysis.equations.effects, [len(labels)])
        unit_model = Model(np.eye(len(labels)), state_matrix=state_matrix, action_matrix=action_matrix)
        figure = draw_graph(unit_model, feature_names=labels, input_names=data.input_names)
    save_figure(figure, out, "fit")


def save_features(basis: Basis, observations: Array, row_numbers: IntArray, out: Path) -> None:
    """Write a CSV file with the features of each observation, after the number of its row in the log."""
    header = ",".join(["row", *(f"f{index}" for index in range(len(basis.weights)))])
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            file.write(f"{header}\n".encode())
            for first in range(0, len(observations), MAX_STEPS):
                rows = slice(first, first + MAX_STEPS)
                table = np.column_stack([row_numbers[rows], basis.decode(observations[rows])])
                np.savetxt(file, table, fmt="%.12g", delimiter=",")
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
