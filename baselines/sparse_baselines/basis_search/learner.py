"""The stages of `basis-search`, from exploration to the model."""

import numpy as np

from sparse_baselines.basis_search.approximate import approximate_basis, is_approximate
from sparse_baselines.basis_search.estimate import count_latents, fit_system
from sparse_baselines.basis_search.explore import explore
from sparse_baselines.basis_search.flatten import flattened
from sparse_baselines.basis_search.joint_origin import Placed, best_placed
from sparse_baselines.basis_search.origin import recentred
from sparse_baselines.basis_search.search import evident_basis, find_basis
from sparse_baselines.basis_search.system import MIN_ENTRY
from sparse_baselines.basis_search.unwarp import MIN_LEARNED_ENTRY, suits_flow, unwarp
from sparse_baselines.misfit import Misfit
from sparse_baselines.reduction import is_wide
from sparse_baselines.standard import standardise
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features
from sparse_envs.arrays import Array
from sparse_harness import Dynamics, Model, Problem, UsageError, fit_dynamics

MAX_EFFORT = 1000


def learn(problem: Problem, *, effort: float = 1.0) -> Model:
    """Searches for the basis in which the fitted dynamics are sparsest, behind a flow if need be.

    Args:
        effort: multiplies the bounds on the work, which are counts, so that a run repeats.

    Raises:
        UsageError: if `effort` is not above 0 and at most 1,000.
        Unsupported: if the observations never change.
    """
    if isinstance(effort, bool) or not isinstance(effort, int | float) or not 0 < effort <= MAX_EFFORT:
        raise UsageError(f"effort={effort!r} is not a number above 0 and up to {MAX_EFFORT}. Try effort=1.")
    rng = np.random.default_rng(problem.seed)
    explored = explore(problem, rng)
    standard, data = standardise(explored, problem.n_latents)
    steps = Steps.of(data)
    steps.check_varies()
    projection = whiten_features(steps)
    n_predicted = count_latents(steps.mapped(projection))
    projection = projection[: problem.n_latents or n_predicted]
    steps = steps.mapped(projection)
    misfit = Misfit.of(steps, rng)
    is_spread = is_wide(problem.observation_shape) or n_predicted > len(projection)
    if misfit.may_be_mixing and is_spread and (flat := flattened(explored, steps, problem.seed, effort)):
        basis, dynamics = _search(flat.steps, MIN_LEARNED_ENTRY, rng, effort, approximate=False)
        return Model(
            lambda observations: flat.decode(observations) @ basis.T,
            **standard.dynamics(dynamics)._asdict(),
            refit=True,
        )
    if misfit.may_be_mixing and suits_flow(steps):
        decode = unwarp(steps, rng, effort)
        unwarped = steps.mapped(decode)
        if misfit.is_undone(Misfit.of(unwarped, rng)):
            basis, dynamics = _search(unwarped, MIN_LEARNED_ENTRY, rng, effort, approximate=False)
            return Model(
                lambda observations: decode(standard(observations) @ projection.T) @ basis.T,
                **standard.dynamics(dynamics)._asdict(),
                refit=True,
            )
    basis, dynamics = _search(steps, MIN_ENTRY, rng, effort, approximate=is_approximate(steps, misfit))
    rows = basis @ projection
    return Model(standard.decoder(rows), **standard.dynamics(dynamics, rows)._asdict(), refit=True)


def _search(
    steps: Steps, min_entry: float, rng: np.random.Generator, effort: float, *, approximate: bool
) -> tuple[Array, Dynamics]:
    """Return the basis for whitened features, and the sparse dynamics in it.

    Args:
        approximate: whether the model cannot be trusted to have exact zeros in any basis.
    """
    moved = recentred(steps, min_entry, rng, effort)
    system, residuals = fit_system(moved or steps, min_entry)
    if not approximate:
        basis = find_basis(system, residuals, steps.starts(), rng, effort)
        # The origin of learned features means nothing, and few actions are not enough to find the right one.
        if (moved or min_entry > MIN_ENTRY) and steps.inputs_sum_to_one():
            best = best_placed(Placed(moved or steps, system, basis), rng, effort)
            system = best.system
            basis = best.basis
            moved = best.steps
    elif (evident := evident_basis(system, rng, effort)) is not None:
        basis = evident
    else:
        basis = approximate_basis(steps, rng, effort)
        return basis, fit_dynamics(steps.before @ basis.T, steps.inputs, steps.after @ basis.T)
    state_matrix, action_matrix = np.hsplit(system.refit(basis)[0], [system.size])
    before, inputs, after = (x.mean(axis=0) for x in (steps.before, steps.inputs, steps.after))
    bias = basis @ after - state_matrix @ basis @ before - action_matrix @ inputs
    return basis, Dynamics(state_matrix, action_matrix, bias * (moved is not None))
