"""What `fit` prints: an analysis as text, with the user's names."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.logs.analysis import Analysis
from sparse_harness.text import printable
from sparse_harness.tracks.recovery.fitting.influence import deviations

# Rounding a printed term moves it by at most this share of the error of one step.
_ROUNDING = 0.01
# A model whose error in free run is over this share of the deviation gains nothing.
_NO_GAIN = 0.98


def held_out_errors(analysis: Analysis) -> Array:
    """Return `(4, n_obs)` root mean squared errors: of one step, no change, a free run and the mean."""
    measured = analysis.held_out.next_observations
    guesses = analysis.predicted, analysis.held_out.observations, analysis.simulated, measured.mean(axis=0)
    return np.array([np.sqrt(((measured - guess) ** 2).mean(axis=0)) for guess in guesses])


def summary(analysis: Analysis, learner: str, period: str = "") -> str:
    """Return the features, the equations, their uncertainty and the held-out errors, as lines for a terminal.

    Args:
        period: how long a step takes, if that is known.
    """
    given, equations = analysis.given, analysis.equations
    observations = [_shown(name) for name in given.observation_names or ()]
    pairs = list(zip(map(_shown, given.input_names or ()), analysis.delays.tolist(), strict=True))
    features = [f"f{index}" for index in range(len(equations.effects))]
    names = [*features, *(f"{name}[-{delay}]" if delay else name for name, delay in pairs)]
    printer = _Printer(analysis)
    source = "the learner's own" if equations.is_own else "fitted to its features"
    if analysis.basis is None:
        kind = "Hidden states" if len(features) > len(observations) else "States"
        sections = {f"{kind} found in {len(given):,} steps": printer.readout(observations, features)}
        source = "fitted in free run"
    else:
        title = f"Features that {printable(learner)} found in {len(given):,} steps"
        sections = {title: printer.features(observations)}
    step = f"one step of {period}" if period else "one step"
    sections[f"Equations for {step} ({source}, {equations.n_terms} terms)"] = printer.equations(names)
    if equations.margins is not None:
        sections["Uncertainty of each coefficient (95%)"] = printer.margins(names)
    title = f"Root mean squared error on {len(analysis.held_out):,} held-out steps"
    sections[title] = _errors(analysis, observations)
    legend = [
        "f0' is f0 one step later."
        + "".join(f" {name}[-{n}] is {name} {n} step{'s' * (n > 1)} earlier." for name, n in pairs if n),
        "A ratio below 1 beats the guess to its left. In free run the equations get only the inputs.",
    ]
    blocks = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items()]
    return "\n\n".join([*blocks, "\n".join(legend + _verdict(analysis, observations))])


def _shown(name: str) -> str:
    """Quote a name that could be read as a feature, as arithmetic, or by a spreadsheet as a formula."""
    return name if name.isidentifier() and not re.fullmatch(r"f\d+", name) else f'"{printable(name)}"'


class _Sum(NamedTuple):
    """A sum as it is printed: the weight of each column that it shows, and a constant or 0."""

    weights: dict[int, float]
    constant: float

    def text(self, names: Sequence[str]) -> str:
        terms = [f"{weight:+.15g} {names[column]}" for column, weight in self.weights.items()]
        terms = [re.sub(r"^(.)1 ", r"\1", term) for term in terms]
        terms += [f"{self.constant:+.15g}"] * bool(self.constant)
        first, *others = terms or ["0"]
        return " ".join([first.removeprefix("+"), *(f"{term[0]} {term[1:]}" for term in others)])


class _Printer:
    """Writes sums with the digits that the model's own error calls for."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        given, readout = analysis.given, analysis.readout
        # Hidden states are in the units of an observation, and are taken to be as large as the largest.
        self._features = np.tile(
            given.observations[:, [deviations(given.observations).argmax()]], readout.shape[1] - 1
        )
        if analysis.basis is not None:
            self._features = analysis.basis.decode(given.observations)
        spreads = deviations(given.observations)
        shares = held_out_errors(analysis)[0][spreads > 0] / spreads[spreads > 0]
        self._precision = _ROUNDING * float(np.clip(shares.min(), 1e-11, 1))

    def features(self, names: Sequence[str]) -> list[str]:
        """Write each measured feature in the observations."""
        basis, observations = self._analysis.basis, self._analysis.given.observations
        assert basis is not None
        lines = []
        for index, (weights, offset) in enumerate(zip(basis.weights, basis.offsets, strict=True)):
            line = self._sum(weights, offset, observations, self._features[:, index]).text(names)
            if basis.explained[index] < 1 - 1e-6:
                line += f"  (it is not linear, and this explains {basis.explained[index]:.1%} of it)"
            lines.append(f"f{index} = {line}")
        return lines

    def readout(self, observations: Sequence[str], features: Sequence[str]) -> list[str]:
        """Write each observation in the hidden states."""
        rows = zip(observations, self._analysis.readout, self._analysis.given.observations.T, strict=True)
        return [
            f"{name} = {self._sum(row[:-1], row[-1], self._features, own).text(features)}"
            for name, row, own in rows
        ]

    def equations(self, names: Sequence[str]) -> list[str]:
        """Write each feature's next value."""
        equations = self._analysis.equations
        if equations.model.dynamics is None:
            parents = (
                ", ".join(names[column] for column in np.flatnonzero(row).tolist())
                for row in equations.effects
            )
            return [f"f{index}' = g{index}({listed})" for index, listed in enumerate(parents)]
        return [f"f{index}' = {each.text(names)}" for index, each in enumerate(self._next_values)]

    def margins(self, names: Sequence[str]) -> list[str]:
        """Write half the interval of each term, in the order of the equations."""
        equations = self._analysis.equations
        assert equations.margins is not None and equations.model.bias is not None
        lines = []
        for index, (margins, sizes) in enumerate(zip(equations.margins, equations.effects, strict=True)):
            terms = [f"{names[i]} \N{PLUS-MINUS SIGN}{margins[i]:.2g}" for i in _by_size(sizes) if sizes[i]]
            if equations.model.bias[index] and self._next_values[index].constant:
                terms.append(f"constant \N{PLUS-MINUS SIGN}{margins[-1]:.2g}")
            lines.append(f"f{index}': {', '.join(terms) or 'no terms'}")
        return lines

    @cached_property
    def _next_values(self) -> list[_Sum]:
        equations = self._analysis.equations
        dynamics = equations.model.dynamics
        assert dynamics is not None
        causes = np.hstack([self._features, self._analysis.given.inputs])
        leaks = (10 * abs(1 - dynamics.state_matrix.diagonal())).clip(0.01, 1)
        weights = np.hstack(dynamics[:2])
        rows = zip(weights, dynamics.bias, self._features.T, equations.effects, leaks, strict=True)
        return [self._sum(row, bias, causes, own, sizes, leak) for row, bias, own, sizes, leak in rows]

    def _sum(
        self,
        weights: Array,
        constant: float,
        columns: Array,
        total: Array,
        sizes: Array | None = None,
        leak: float = 1.0,
    ) -> _Sum:
        """Round a sum, and put its largest terms first. The constant makes up for the weights' rounding.

        Args:
            total: the sum's values, which set its precision.
            leak: the part of that precision to keep to. In free run, a slow feature adds up its roundings.
        """
        spreads, allowed = deviations(columns), self._precision * total.std() * leak
        is_needed = (abs(weights) * spreads > allowed) if sizes is None else weights != 0
        rounded = np.array(list(map(_rounded, weights * is_needed, allowed / np.maximum(spreads, 1e-300))))
        constant += (weights - rounded) @ columns.mean(axis=0)
        order = _by_size(weights * spreads if sizes is None else sizes)
        shown = _rounded(constant, allowed) if abs(constant) > 5 * allowed else 0.0
        return _Sum({column: rounded[column] for column in order if rounded[column]}, shown)


def _by_size(sizes: Array) -> list[int]:
    return np.argsort(-abs(sizes).round(9), kind="stable").tolist()


def _rounded(value: float, allowed: float) -> float:
    """Keep four digits or more, so that the value moves by less than `allowed`.

    >>> _rounded(0.123456789, 1), _rounded(0.123456789, 1e-6), _rounded(0.99987321, 1)
    (0.1235, 0.123457, 0.999873)
    """
    # A slow decay lies in a weight's distance from 1, so keep three digits of that.
    distance = abs(1 - value)
    least = (
        2 - math.floor(math.log10(distance))
        if max(1e-7, allowed / 100 * (allowed < 1)) < distance < 0.01
        else 4
    )
    return next(
        (short for n in range(least, 16) if abs((short := float(f"{value:.{n}g}")) - value) <= allowed), value
    )


def _errors(analysis: Analysis, names: Sequence[str]) -> list[str]:
    width = max(map(len, [*names, "column"]))

    def line(name: str, *cells: str) -> str:
        return name.ljust(width) + "".join(
            cell.rjust(n) for cell, n in zip(cells, (11, 11, 7) * 2, strict=True)
        )

    lines = [line("column", "one step", "no change", "ratio", "free run", "the mean", "ratio")]
    for name, errors in zip(names, held_out_errors(analysis).T, strict=True):
        cells = []
        for error, other in errors.reshape(2, 2):
            ratio = "-" if not other else f"{error / other:.2f}" if error < 100 * other else ">100"
            cells += [f"{error:.3g}", f"{other:.3g}", ratio]
        lines.append(line(name, *cells))
    return lines


def _verdict(analysis: Analysis, names: Sequence[str]) -> list[str]:
    _, _, free, mean = held_out_errors(analysis)
    lines = []
    if poor := [
        name for name, error, other in zip(names, free, mean, strict=True) if error > _NO_GAIN * other > 0
    ]:
        lines.append(f"In free run, the model is no better than the mean for {', '.join(poor)}.")
        if not analysis.given.input_names:
            lines.append("If other columns drove the system, name them with --inputs.")
    if (length := len(analysis.held_out) / np.count_nonzero(~analysis.held_out.continues())) < 10:
        lines.append(f"The log's gaps leave free runs of only {length:.1f} steps on average.")
    return lines
