"""What `fit` prints and writes: an analysis as text with the user's names, its graph and its features."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, replacing
from sparse_harness.logs.analysis import MAX_STEPS, Analysis
from sparse_harness.logs.equations import Basis
from sparse_harness.reporting.plots import check_picture, save_figure
from sparse_harness.text import printable
from sparse_harness.tracks.recovery.fitting.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.fitting.influence import deviations, feature_labels
from sparse_harness.tracks.recovery.pictures.graph import draw_graph

# Equations whose error is over this share of that of "nothing changes" draw a remark.
_LITTLE_GAIN = 0.9
_HEADER = re.compile(rb"row,f0(,f\d+)*\r?\n")
_MAX_HEADER_BYTES = 100_000
_SMALL_TERMS = " + ..."


def summary(analysis: Analysis, learner: str) -> str:
    """Return the features, the equations and the held-out errors, as lines for a terminal."""
    observations = [_shown(name) for name in analysis.given.observation_names or ()]
    inputs = [_shown(name) for name in analysis.given.input_names or ()]
    equations = analysis.equations
    source = "the learner's own" if equations.is_own else "fitted to its features"
    features = _features(analysis, observations)
    errors = _errors(analysis, observations)
    sections = {
        f"Features that {printable(learner)} found in {len(analysis.given):,} steps": features,
        f"Equations for one step ({source}, {equations.n_terms} terms)": _equations(analysis, inputs),
        f"Root mean squared error on {len(analysis.held_out):,} held-out steps": errors,
    }
    blocks = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items()]
    legend = "f0' is f0 one step later. A ratio below 1 beats the prediction that nothing changes."
    if any(_SMALL_TERMS in line for line in features):
        legend += f"\nThe dots stand for terms below {PRUNED_BELOW:.0%} of a feature's deviation."
    return "\n\n".join([*blocks, legend])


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


def _shown(name: str) -> str:
    """Quote a name that could be read as a feature, as arithmetic, or by a spreadsheet as a formula."""
    return name if name.isidentifier() and not re.fullmatch(r"f\d+", name) else f'"{printable(name)}"'


def _features(analysis: Analysis, names: Sequence[str]) -> list[str]:
    basis = analysis.basis
    spread = deviations(basis.decode(analysis.given.observations))
    lines = []
    for index, (weights, sizes) in enumerate(zip(basis.weights, abs(basis.effects), strict=True)):
        is_shown = sizes >= PRUNED_BELOW * min(spread[index], sizes.max())
        offset = basis.offsets[index] * (abs(basis.offsets[index]) > 1e-6 * spread[index])
        line = f"f{index} = {_sum(weights * is_shown, sizes, names, offset)}"
        if (sizes[~is_shown] > 1e-9 * spread[index]).any():
            line += _SMALL_TERMS
        if basis.explained[index] < 1 - 1e-6:
            line += f"  (it is not linear, and this explains {basis.explained[index]:.1%} of it)"
        lines.append(line)
    return lines


def _equations(analysis: Analysis, inputs: Sequence[str]) -> list[str]:
    effects = analysis.equations.effects
    names = [*(f"f{index}" for index in range(len(effects))), *inputs]
    dynamics = analysis.equations.model.dynamics
    if dynamics is None:
        parents = (", ".join(names[column] for column in np.flatnonzero(row)) for row in effects)
        return [f"f{index}' = g{index}({listed})" for index, listed in enumerate(parents)]
    rows = zip(np.hstack(dynamics[:2]), effects, dynamics.bias, strict=True)
    return [f"f{i}' = {_sum(weights, sizes, names, bias)}" for i, (weights, sizes, bias) in enumerate(rows)]


def _sum(weights: Array, sizes: Array, names: Sequence[str], constant: float) -> str:
    """Write a sum with its largest terms first.

    >>> _sum(np.array([-0.25, 0.0, 1.0]), np.array([1, 0, 2]), ["a", "b", "c"], -3)
    'c - 0.25 a - 3'
    """
    order = np.argsort(-abs(sizes).round(9), kind="stable")
    terms = [f"{weights[i]:+.{_n_digits(weights[i])}g} {names[i]}" for i in order if weights[i]]
    terms = [re.sub(r"^(.)1 ", r"\1", term) for term in terms] + [f"{constant:+.4g}"] * bool(constant)
    first, *others = terms or ["0"]
    return " ".join([first.removeprefix("+"), *(f"{term[0]} {term[1:]}" for term in others)])


def _n_digits(weight: float) -> int:
    """A slow decay lies in a weight's distance from 1, so keep three digits of that."""
    distance = abs(1 - weight)
    return 2 - math.floor(math.log10(distance)) if 1e-7 < distance < 0.01 else 4


def _errors(analysis: Analysis, names: Sequence[str]) -> list[str]:
    width = max(map(len, [*names, "column"]))
    lines = [f"{'column':<{width}}  {'equations':>10}  {'nothing changes':>15}  {'ratio':>6}"]
    ratios = []
    for name, error, still in zip(names, analysis.errors, analysis.still_errors, strict=True):
        ratios += [error / still] if still else []
        ratio = f"{error / still:.2f}" if still else "-"
        lines.append(f"{name:<{width}}  {error:>10.3g}  {still:>15.3g}  {ratio:>6}")
    if ratios and min(ratios) > _LITTLE_GAIN:
        lines.append(
            "The equations gain little or nothing. If a step is short beside the noise, raise --every."
        )
        if not analysis.given.input_names:
            lines.append("If other columns drove the system, name them with --inputs.")
    return lines
