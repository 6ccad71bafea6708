"""Moves the features' origin where an offset would otherwise fill the model with entries."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, pinv

from sparse_baselines.basis_search.estimate import EXACT, fit_system
from sparse_baselines.basis_search.rows import Effects, action_basis
from sparse_baselines.basis_search.system import System, chance_limit
from sparse_baselines.regression import regress
from sparse_baselines.steps import Steps
from sparse_envs.arrays import Array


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
