"""Alternating minimisation of SCoPE's objective."""

from collections.abc import Iterator

import numpy as np

from sparse_baselines.scope.objective import Factors, Objective

CODE_STEPS_PER_ROUND = 20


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
