"""SCoPE's objective (equation 3 of the paper), and its minimisation, one block of variables at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from sparse_baselines._shared.arrays import Array
from sparse_baselines.scope.codes import Penalty, proximal_descent, sparse_codes, squared_spectral_norm

CODE_STEPS_PER_ROUND = 20


@dataclass(frozen=True)
class Factors:
    """`(t, k)` codes, the `(k, d)` dictionary that rebuilds inputs from them, and `(k,)` value weights."""

    codes: Array
    dictionary: Array
    weights: Array


@dataclass(frozen=True)
class Objective:
    """The mean over `t` samples of

        (target_i + discount_i code_(i+1) w - code_i w)^2 + |code_i B - input_i|^2 + penalty(code_i),

    plus `beta (|B|^2 + |w|^2)`.

    Attributes:
        inputs: `(t, d)`; with `d = 0` only the supervised loss is left. Codes take its precision.
        targets: `(t,)` returns, for the return error; rewards, for the Bellman error; zeros, for neither.
        discounts: for the Bellman error, `(t,)` discounts that are 0 at each episode's last row.
    """

    inputs: Array
    targets: Array
    beta: float
    penalty: Penalty
    discounts: Array | None = None

    def __post_init__(self) -> None:
        if not 0 < self.beta < np.inf:
            raise ValueError(
                f"beta={self.beta!r} leaves SCoPE's objective without a minimum. Use a number above 0."
            )

    def value(self, factors: Factors) -> float:
        codes = factors.codes.astype(np.float64)
        misfit = codes @ factors.dictionary - self.inputs
        errors = self._differences(codes @ factors.weights) - self.targets
        losses = np.vdot(misfit, misfit) + errors @ errors + self.penalty.total(codes)
        return float(losses / len(codes) + self.beta * _atom_sizes(factors).sum())

    def lipschitz_bound(self, factors: Factors) -> float:
        """Return the paper's bound on the curvature of the summed losses along any one sample's code."""
        discount = 0.0 if self.discounts is None else float(self.discounts.max())
        supervised = (1 + discount**2) * float(factors.weights @ factors.weights)
        return 2 * supervised + 2 * squared_spectral_norm(factors.dictionary)

    def step_codes(self, factors: Factors, n_steps: int, *, accelerate: bool = True) -> Factors:
        """Take proximal gradient steps. Without acceleration, none of them raises the objective."""
        bound = self.lipschitz_bound(factors)
        if self.discounts is None or bound == 0:
            atoms = np.column_stack([factors.dictionary, factors.weights])
            codes = sparse_codes(
                self._inputs_and_targets,
                atoms,
                self.penalty,
                n_steps,
                start=factors.codes,
                lipschitz=bound,
                accelerate=accelerate,
            )
        else:
            # The Bellman error couples neighbours, which can double the curvature over all codes at once.
            # A plain step still descends then; one with momentum has to be shorter.
            codes = self._coupled_codes(factors, (0.5 if accelerate else 1) / bound, n_steps, accelerate)
        return replace(factors, codes=codes)

    def solve_atoms(self, codes: Array) -> Factors:
        """Return these codes with their best dictionary and weights, which are ridge regressions."""
        exact = codes.astype(np.float64)
        ridge = len(codes) * self.beta * np.eye(codes.shape[1])
        gram = exact.T @ exact
        dictionary = linalg.cho_solve(linalg.cho_factor(gram + ridge), exact.T @ self.inputs)
        design = self._differences(exact)
        if self.discounts is not None:
            gram = design.T @ design
        return Factors(codes, dictionary, np.linalg.solve(gram + ridge, design.T @ self.targets))

    def rescale(self, factors: Factors) -> Factors:
        """Trade each code's scale against its atom's. The losses stay, and the two penalties' sum falls.

        The scales are the best ones for power 1. For power 2 they minimise Jensen's upper bound.
        """
        sizes = np.abs(factors.codes)
        row_weights = sizes.sum(axis=1) ** (self.penalty.power - 1)
        usage = self.penalty.weight * (row_weights @ sizes).astype(np.float64) / len(sizes)
        cost = 2 * self.beta * _atom_sizes(factors) / self.penalty.power
        ratios = np.divide(cost, usage, out=np.ones_like(cost), where=(usage > 0) & (cost > 0))
        scales = ratios ** (1 / (2 + self.penalty.power))
        codes = factors.codes * scales.astype(factors.codes.dtype)
        return Factors(codes, factors.dictionary / scales[:, None], factors.weights / scales)

    @cached_property
    def _inputs_and_targets(self) -> Array:
        return np.column_stack([self.inputs, self.targets.astype(self.inputs.dtype)])

    def _differences(self, rows: Array) -> Array:
        """Take from each row the discounted row after it."""
        return rows if self.discounts is None else rows - (self.discounts * np.roll(rows, -1, axis=0).T).T

    def _coupled_codes(self, factors: Factors, step: float, n_steps: int, accelerate: bool) -> Array:
        dictionary, weights = (
            part.astype(self.inputs.dtype) for part in (factors.dictionary, factors.weights)
        )
        keep = np.eye(len(weights), dtype=weights.dtype) - 2 * step * dictionary @ dictionary.T
        offset = 2 * step * self.inputs @ dictionary.T

        def descend(codes: Array) -> Array:
            errors = self._differences(codes @ weights) - self.targets
            slopes = errors - np.roll(errors * self.discounts, 1)  # type: ignore[operator]
            return codes @ keep + offset - np.outer((2 * step * slopes).astype(codes.dtype), weights)

        return proximal_descent(factors.codes, descend, self.penalty, step, n_steps, accelerate=accelerate)


def _atom_sizes(factors: Factors) -> Array:
    return (factors.dictionary**2).sum(axis=1) + factors.weights**2


def random_start(objective: Objective, n_atoms: int, rng: np.random.Generator) -> Factors:
    """Point each atom at a random sample, and give each sample the one atom that fits it best."""
    samples = np.column_stack([objective.inputs, objective.targets]).astype(objective.inputs.dtype)
    atoms = samples[rng.choice(len(samples), n_atoms, replace=n_atoms > len(samples))]
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True) + np.finfo(atoms.dtype).tiny
    overlaps = samples @ atoms.T
    codes = np.maximum(overlaps, 0) * (np.arange(n_atoms) == overlaps.argmax(axis=1, keepdims=True))
    return objective.rescale(objective.solve_atoms(codes))


def descent(objective: Objective, factors: Factors) -> Iterator[tuple[Factors, float]]:
    """Yield the start and each later round's factors, with their objective, for as long as that falls."""
    value = objective.value(factors)
    while True:
        yield factors, value
        # Momentum can overshoot. A round without it fails only at a fixed point, up to rounding.
        for accelerate in (True, False):
            codes = objective.step_codes(factors, CODE_STEPS_PER_ROUND, accelerate=accelerate).codes
            candidate = objective.rescale(objective.solve_atoms(codes))
            candidate_value = objective.value(candidate)
            if candidate_value < value:
                break
        else:
            return
        factors = candidate
        value = candidate_value
