"""Searches for the origin together with the basis, where the actions alone are too few to give it.

A free origin can cancel one more entry for each latent, so small systems have other models as sparse as the
truth. The mean of the initial states therefore counts as one more column of the model.
"""

from dataclasses import dataclass

import numpy as np

from sparse_baselines.basis_search.anneal import annealed, schedule, search_frame
from sparse_baselines.basis_search.estimate import fit_system
from sparse_baselines.basis_search.origin import without_drift
from sparse_baselines.basis_search.search import improved, is_found
from sparse_baselines.basis_search.system import System, chance_limit
from sparse_baselines.steps import Steps
from sparse_envs.arrays import Array

MAX_FEATURES = 32
# Each batch's pull of the origin towards the mean initial state. Those without one can find any origin.
PULLS = 100.0, 100.0, 100.0, 0.0, 100.0, 0.0


@dataclass(frozen=True)
class Placed:
    """An `(n, n)` basis, with the steps and their system about the origin that it was found for."""

    steps: Steps
    system: System
    basis: Array

    def cost(self) -> float:
        """Return the system's cost in the basis, plus the number of features that do not start about zero."""
        starts = self.steps.starts() @ self.basis.T
        errors = starts.std(axis=0) / np.sqrt(len(starts))
        limits = np.maximum(chance_limit(len(errors)) * errors, self.system.min_entry)
        return self.system.cost(self.basis) + np.count_nonzero(abs(starts.mean(axis=0)) > limits)


def best_placed(first: Placed, rng: np.random.Generator, effort: float) -> Placed:
    """Return the cheapest of `first` and the models that annealing finds. The inputs must sum to 1.

    Args:
        effort: multiplies the number of batches.
    """
    n = first.system.size
    if first.system.is_scalar or n > MAX_FEATURES or is_found(first.system, first.basis, n):
        return first
    start = first.steps.starts().mean(axis=0)
    steps = first.steps.mapped(lambda z: z - start)
    system = fit_system(steps, first.system.min_entry)[0]
    frame = search_frame(system, steps.starts())
    found = [first]
    for batch in range(int(np.ceil(effort * len(PULLS)))):
        bases, drifts = annealed(
            system, frame, schedule(n, batch), rng, origin_pull=PULLS[batch % len(PULLS)]
        )
        for basis, drift in zip(bases, drifts, strict=True):
            moved = without_drift(steps, system, drift)
            moved_system = fit_system(moved, system.min_entry)[0]
            found.append(Placed(moved, moved_system, improved(moved_system, basis)))
    return min(found, key=Placed.cost)
