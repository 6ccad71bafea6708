"""Moves a basis until its small entries vanish, by reweighted Gauss-Newton steps."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from sparse_baselines.basis_changes import basis_gradient
from sparse_baselines.basis_search.system import System, is_well_conditioned, unit_rows
from sparse_envs.arrays import Array

MAX_STEP = 0.3


def polish(
    system: System, basis: Array, widths: Sequence[float] = (2, 1, 0.5, 0.5), damping: float = 10.0
) -> Array:
    """Return a basis near the `(n, n)` one given, in which the small entries of `system` are smaller.

    Args:
        widths: for each step, the size up to which an entry is pulled to zero, in units of its limit.
        damping: the price of a squared step, against the squared entries in those units.
    """
    n = system.size
    for width in widths:
        matrix, limits = system.in_basis(basis)
        limits = width * limits
        step = _step(matrix, (limits / (matrix**2 + limits**2)) ** 2, damping)
        moved = unit_rows((np.eye(n) + step * MAX_STEP / max(abs(step).max(), MAX_STEP)) @ basis)
        if not is_well_conditioned(moved):
            break
        basis = moved
    return basis


def _step(matrix: Array, weights: Array, damping: float) -> Array:
    """Return the off-diagonal `X` that minimises the weighted squares of `M + [X M_s - M_s X | X M_a]`."""
    n = len(matrix)
    state = matrix[:, :n]
    on_state = weights[:, :n]
    each = np.arange(n)
    gradient = basis_gradient(matrix, weights * matrix)
    # Axes (i, k, j, l) stand for the pair of unknowns X[i, k] and X[j, l].
    cross = (state[:, :, None] * on_state[:, None, :])[:, None] * -state[None, :, None, :]
    normal = cross + cross.transpose(2, 3, 0, 1)
    normal[each, :, each, :] += (matrix * weights[:, None, :]) @ matrix.T
    normal[:, each, :, each] += (state.T * on_state.T[:, None, :]) @ state
    normal = normal.reshape(n * n, n * n)
    normal.flat[:: n * n + 1] += damping + 1e12 * np.eye(n).ravel()
    return -cho_solve(cho_factor(normal.T), gradient.ravel()).reshape(n, n)
