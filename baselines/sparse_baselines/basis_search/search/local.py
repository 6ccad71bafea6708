"""Improves a basis by small moves: Gauss-Newton steps until its small entries vanish, and a walk by shears.

A shear is a move `row_i += c row_j` that cancels an entry.
"""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from sparse_baselines._shared.arrays import Array, IntArray, unit_rows
from sparse_baselines._shared.basis_changes import Shears, basis_gradient, cancelling_shears
from sparse_baselines.basis_search.fit import System, is_well_conditioned

MAX_STEP = 0.3
# A step has the square of the size in unknowns. Beyond this size, their matrix is too large to factorise.
MAX_FACTORISED = 24
MAX_ITERATIONS = 200

# The walk gives up after this many bases without a gain, or fewer where each one is costly.
PATIENCE = 20
PATIENCE_IN_ENTRIES = 8000
# It passes through models with at most this many entries more than the best.
MAX_EXCESS = 2
MAX_SHEARS = 5000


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


def walk(system: System, basis: Array) -> Array:
    """Search best first from an `(n, n)` basis, polishing after each shear, and return the cheapest met."""
    best = basis
    lowest = system.cost(basis)
    queue = [(lowest, 0, basis)]
    seen: set[bytes] = set()
    n_stale = 0
    n_queued = 0
    while queue and n_stale <= min(PATIENCE, PATIENCE_IN_ENTRIES // basis.size):
        basis = heapq.heappop(queue)[2]
        name = np.sort(abs(basis.sum(axis=1))).round(2).tobytes()  # Blind to the rows' order and signs.
        if name in seen or not is_well_conditioned(basis):
            continue
        seen.add(name)
        basis = polish(system, basis, (1, 0.5)) if n_queued else basis
        cost = system.cost(basis)
        n_stale += 1
        if cost <= lowest - 0.5:
            n_stale = 0
        if cost < lowest:
            best = basis
            lowest = cost
        shears, changes = _best_shears(*system.in_basis(basis))
        for sheared, row, change in zip(shears.applied_to(basis), shears.i, changes, strict=True):
            if cost + change > lowest + MAX_EXCESS + 0.5:
                break
            sheared[row] = unit_rows(sheared[row])
            n_queued += 1
            heapq.heappush(queue, (cost + change, n_queued, sheared.copy()))
    return best


def _best_shears(matrix: Array, limits: Array) -> tuple[Shears, IntArray]:
    """Return the most promising shears, best first, and by how much each changes the number of entries."""
    support = abs(matrix) >= limits
    matrix = matrix * support
    shears = cancelling_shears(matrix)
    moderate = np.flatnonzero((abs(shears.c) > 0.02) & (abs(shears.c) < 50))
    shears = shears[moderate[:: len(moderate) // MAX_SHEARS + 1]]
    i = shears.i
    j = shears.j
    c = shears.c[:, None]
    each = np.arange(len(shears))
    rows = matrix[i] + c * matrix[j]
    rows[each, j] -= shears.c * rows[each, i]
    columns = matrix.T[j] - c * matrix.T[i]
    in_rows = abs(rows) >= np.hypot(limits[i], abs(c) * limits[j])
    in_columns = abs(columns) >= np.hypot(limits.T[j], abs(c) * limits.T[i])
    in_columns[each, i] = support[i, j]  # The entry (i, j) is counted with the row.
    changes = in_rows.sum(axis=1) + in_columns.sum(axis=1) - support.sum(axis=1)[i] - support.sum(axis=0)[j]
    best = np.argsort(changes, kind="stable")[: 3 * len(matrix)]
    return shears[best], changes[best]
