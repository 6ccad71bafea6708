"""Moves the features' origin where an offset would otherwise fill the model with entries.

Where the actions alone are too few to give it, the origin is searched for together with the basis. A free
origin can cancel one more entry for each latent, so small systems have other models as sparse as the truth.
The mean of the initial states therefore counts as one more column of the model.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, pinv

from sparse_baselines._shared.arrays import Array, regress
from sparse_baselines._shared.steps import Steps
from sparse_baselines.basis_search.fit import EXACT, System, are_alike, chance_limit, fit_system
from sparse_baselines.basis_search.search.annealing import annealed, schedule, search_frame
from sparse_baselines.basis_search.search.exact import improved, is_found
from sparse_baselines.basis_search.search.rows import Effects, action_basis

MAX_FEATURES = 32
# Each batch's pull of the origin towards the mean initial state. Those without one can find any origin.
PULLS = 100.0, 100.0, 100.0, 0.0, 100.0, 0.0


def recentred(steps: Steps, min_entry: float, rng: np.random.Generator, effort: float) -> Steps | None:
    """Return the steps without their offset, or None if they show none.

    Args:
        steps: in white features.
        min_entry: the size below which an entry counts as zero.
        effort: multiplies the bound on the rounds of search.
    """
    ones = np.ones((len(steps.inputs), 1))
    if np.mean(regress(steps.inputs, ones)[1] ** 2) > EXACT:
        if not _needs_bias(steps):
            return None
        before, inputs, after = (x - x.mean(axis=0) for x in (steps.before, steps.inputs, steps.after))
        return replace(steps, before=before, inputs=inputs, after=after)
    system = fit_system(steps, min_entry)[0]
    # An offset gives all effects one shared error. Their errors about the mean are what tells them apart.
    spreads = 1 / system.gram.diagonal()[system.size :] / len(steps.inputs)
    effects = (
        replace(Effects.of(system), spreads=spreads) if steps.inputs_sum_to_one() else Effects.of(system)
    )
    drift = _common_effect(effects, rng, effort)
    return None if drift is None else without_drift(steps, system, drift)


def without_drift(steps: Steps, system: System, drift: Array) -> Steps:
    """Return the steps about the origin at which every action's effect in `system` is less by `drift`."""
    # Along a direction that persists, the origin makes no difference.
    origin = pinv(np.eye(system.size) - system.state_matrix, atol=0.02) @ drift
    return steps.mapped(lambda z: z - origin)


def _needs_bias(steps: Steps) -> bool:
    """Whether a constant column is new, and would explain more of the residuals than chance does."""
    x = np.hstack([steps.before, steps.inputs])
    new = regress(x, np.ones((len(x), 1)))[1][:, 0]
    residuals = regress(x, steps.after)[1]
    if np.mean(new**2) < EXACT:
        return False
    squared_scores = (new @ residuals) ** 2 / (new @ new) / (np.mean(residuals**2, axis=0) + 1e4 * EXACT)
    return bool(squared_scores.max() > chance_limit(len(squared_scores)) ** 2)


def _common_effect(effects: Effects, rng: np.random.Generator, effort: float) -> Array | None:
    """Return the vector whose removal from every action's effect leaves far fewer entries, if there is one.

    Where the inputs sum to 1, that is what an offset adds. So a row of ones joins the action matrix, and
    each sparse row that is found says how much of it to take away.
    """
    n, n_inputs = effects.matrix.shape
    mean = effects.matrix.mean(axis=1)
    centred = replace(effects, matrix=effects.matrix - mean[:, None])
    n_moved = len(centred.split()[0])
    if not n_moved and len(effects.split()[0]):
        return mean
    if n_moved < n or n_inputs <= n + 1:
        return None
    n_entries = effects.costs(action_basis(effects, rng, effort / 10)).sum()
    matrix = np.vstack([centred.matrix, np.ones(n_inputs)])
    wider = replace(effects, matrix=matrix, noise=block_diag(effects.noise, 0))
    rows = action_basis(wider, rng, effort / 2)[:n]
    drift = mean - np.linalg.lstsq(rows[:, :n], rows[:, n])[0]
    shifted = replace(effects, matrix=effects.matrix - drift[:, None])
    return drift if shifted.costs(rows[:, :n]).sum() < 0.8 * n_entries else None


@dataclass(frozen=True)
class Placed:
    """An `(n, n)` basis, with the steps and their system about the origin that it was found for."""

    steps: Steps
    system: System
    basis: Array

    def n_off_zero(self) -> int:
        """Return the number of features that do not start about zero."""
        starts = self.steps.starts() @ self.basis.T
        errors = starts.std(axis=0) / np.sqrt(len(starts))
        limits = np.maximum(chance_limit(len(errors)) * errors, self.system.min_entry)
        return int(np.count_nonzero(abs(starts.mean(axis=0)) > limits))

    def cost(self) -> float:
        """Return the system's cost in the basis, with the mean initial state as one more column."""
        return self.system.cost(self.basis) + self.n_off_zero()

    def is_convincing(self) -> bool:
        """Whether it is far sparser than chance allows, and every feature starts about zero."""
        return is_found(self.system, self.basis, self.system.size) and not self.n_off_zero()


def best_placed(first: Placed, rng: np.random.Generator, effort: float) -> Placed:
    """Return the cheapest of `first` and the models that annealing finds. The inputs must sum to 1.

    A model about a false origin can be very sparse, so even a convincing one must be found twice.

    Args:
        effort: multiplies the number of batches.
    """
    n = first.system.size
    persists = abs(first.system.state_matrix - np.eye(n)).max() < first.system.min_entry
    if persists or n > MAX_FEATURES:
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
        best = min(found, key=Placed.cost)
        if best.is_convincing() and sum(are_alike(best.basis, other.basis) for other in found) > 1:
            break
    return min(found, key=Placed.cost)
