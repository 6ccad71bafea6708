"""The stages of `basis-search`, from exploration to the model."""

import numpy as np

from sparse_baselines.basis_search.estimate import count_latents, fit_system
from sparse_baselines.basis_search.explore import explore
from sparse_baselines.basis_search.origin import recentred
from sparse_baselines.basis_search.search import find_basis
from sparse_baselines.basis_search.system import MIN_ENTRY
from sparse_baselines.basis_search.unwarp import MIN_LEARNED_ENTRY, is_warped, unwarp
from sparse_baselines.reduction import reduce
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features
from sparse_envs.arrays import Array
from sparse_harness import Dynamics, Model, Problem, UsageError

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
    reduction = reduce(explore(problem, rng), problem.n_latents)
    steps = Steps.of(reduction.data)
    steps.check_varies()
    projection = whiten_features(steps)
    projection = projection[: problem.n_latents or count_latents(steps.mapped(projection))]
    steps = steps.mapped(projection)
    projection = reduction.widen(projection)
    if not is_warped(steps, rng):
        basis, dynamics = _search(steps, MIN_ENTRY, rng, effort)
        return Model(basis @ projection, **dynamics._asdict())
    decode = unwarp(steps, rng, effort)
    basis, dynamics = _search(steps.mapped(decode), MIN_LEARNED_ENTRY, rng, effort)
    return Model(lambda observations: decode(observations @ projection.T) @ basis.T, **dynamics._asdict())


def _search(
    steps: Steps, min_entry: float, rng: np.random.Generator, effort: float
) -> tuple[Array, Dynamics]:
    """Return the basis for whitened features, and the sparse dynamics in it."""
    moved = recentred(steps, min_entry, rng, effort)
    system, residuals = fit_system(moved or steps, min_entry)
    basis = find_basis(system, residuals, np.delete(steps.before, steps.continued, axis=0), rng, effort)
    state_matrix, action_matrix = np.hsplit(system.refit(basis)[0], [system.size])
    before, inputs, after = (x.mean(axis=0) for x in (steps.before, steps.inputs, steps.after))
    bias = basis @ after - state_matrix @ basis @ before - action_matrix @ inputs
    return basis, Dynamics(state_matrix, action_matrix, bias * (moved is not None))
