"""Writes an analysis as text, with the user's names."""

import math
import re
from collections.abc import Sequence

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.logs.fitting.analysis import Analysis
from sparse_harness.text import printable
from sparse_harness.tracks.recovery.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.composition import deviations

# Equations whose error is over this share of that of "nothing changes" draw a remark.
_LITTLE_GAIN = 0.9
_SMALL_TERMS = " + ..."


def summary(analysis: Analysis, learner: str) -> str:
    """Return the features, the equations and the held-out errors, as lines for a terminal."""
    observations = [_shown(name) for name in analysis.given.observation_names or ()]
    inputs = [_shown(name) for name in analysis.given.input_names or ()]
    equations = analysis.equations
    source = "the learner's own" if equations.is_own else "fitted to its features"
    features = _features(analysis, observations)
    sections = {
        f"Features that {printable(learner)} found in {len(analysis.given):,} steps": features,
        f"Equations for one step ({source}, {equations.n_terms} terms)": _equations(analysis, inputs),
        f"Root mean squared error on {len(analysis.held_out):,} held-out steps": _errors(
            analysis, observations
        ),
    }
    blocks = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items()]
    return "\n\n".join([*blocks, _legend(has_small_terms=any(_SMALL_TERMS in line for line in features))])


def _legend(*, has_small_terms: bool) -> str:
    legend = "f0' is f0 one step later. A ratio below 1 beats the prediction that nothing changes."
    if has_small_terms:
        legend += f"\nThe dots stand for terms below {PRUNED_BELOW:.0%} of a feature's deviation."
    return legend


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
