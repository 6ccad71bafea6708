"""Moves a basis until its small entries vanish, by reweighted Gauss-Newton steps."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from sparse_baselines.basis_changes import basis_gradient
from sparse_baselines.basis_search.system import System, is_well_conditioned, unit_rows
from sparse_envs.arrays import Array

MAX_STEP = 0.3
# A step has the square of the size in unknowns. Beyond this size, their matrix is too large to factorise.
MAX_FACTORISED = 24
MAX_ITERATIONS = 200


def polish(
    system: System, basis: Array, widths: Sequence[float] = (2, 1, 0.5, 0.5), damping: float = 10.0
) -> Array:
    """Return a basis near the `(n, n)` one given, in which the small entries of `system` are smaller.

    Args:
        widths: for each step, the size up to which an entry is pulled to zero, in units of its limit.
        damping: the price of a squared step, against the squared entries in those units.
    """
    n = system.size
    solve = _step if n <= MAX_FACTORISED else _iterated_step
    for width in widths:
        matrix, limits = system.in_basis(basis)
        limits = width * limits
        step = solve(matrix, (limits / (matrix**2 + limits**2)) ** 2, damping)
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


def _iterated_step(matrix: Array, weights: Array, damping: float) -> Array:
    """Return nearly the same as `_step`, by conjugate gradients, which never form the normal equations."""
    n = len(matrix)
    free = 1 - np.eye(n)

    def normal(unknowns: Array) -> Array:
        step = unknowns.reshape(n, n)
        change = step @ matrix
        change[:, :n] -= matrix[:, :n] @ step
        return (free * basis_gradient(matrix, weights * change) + damping * step).ravel()

    squares = matrix.T**2
    diagonal = (weights @ squares + squares[:n] @ weights[:, :n] + damping).ravel()
    shape = n * n, n * n
    step = cg(
        LinearOperator(shape, normal),
        -(free * basis_gradient(matrix, weights * matrix)).ravel(),
        rtol=1e-4,
        maxiter=MAX_ITERATIONS,
        M=LinearOperator(shape, lambda residual: residual / diagonal),
    )[0]
    return step.reshape(n, n)
