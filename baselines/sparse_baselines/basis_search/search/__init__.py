"""The last stage: chooses the origin and the kind of search, and fits the model in the basis found."""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.steps import Steps
from sparse_baselines.basis_search.fit import MIN_ENTRY, fit_system
from sparse_baselines.basis_search.search.approximate import approximate_basis
from sparse_baselines.basis_search.search.exact import evident_basis, find_basis
from sparse_baselines.basis_search.search.origin import Placed, best_placed, recentred
from sparse_harness import Dynamics, fit_dynamics

# A learned decoder is never exact, and its errors show as small entries.
MIN_LEARNED_ENTRY = 0.06


def sparse_model(
    steps: Steps,
    rng: np.random.Generator,
    effort: float,
    *,
    is_approximate: bool = False,
    is_learned: bool = False,
) -> tuple[Array, Dynamics]:
    """Return the `(n, n)` basis for `n` white features, and the sparse dynamics in it.

    Args:
        is_approximate: whether the model cannot be trusted to have exact zeros in any basis.
        is_learned: whether the features come from a network, whose origin means nothing.
    """
    min_entry = MIN_LEARNED_ENTRY if is_learned else MIN_ENTRY
    moved = recentred(steps, min_entry, rng, effort)
    has_offset = is_learned or moved is not None
    system, residuals = fit_system(moved or steps, min_entry)
    if not is_approximate:
        basis = find_basis(system, residuals, steps.starts(), rng, effort)
        if has_offset and steps.inputs_sum_to_one():
            best = best_placed(Placed(moved or steps, system, basis), rng, effort)
            system = best.system
            basis = best.basis
    elif (evident := evident_basis(system, rng, effort)) is not None:
        basis = evident
    else:
        basis = approximate_basis(steps, rng, effort)
        return basis, fit_dynamics(steps.before @ basis.T, steps.inputs, steps.after @ basis.T)
    state_matrix, action_matrix = np.hsplit(system.refit(basis)[0], [system.size])
    before, inputs, after = (x.mean(axis=0) for x in (steps.before, steps.inputs, steps.after))
    bias = basis @ after - state_matrix @ basis @ before - action_matrix @ inputs
    return basis, Dynamics(state_matrix, action_matrix, bias * has_offset)
