"""A walk over bases by the shears `row_i += c row_j` that cancel an entry."""

import heapq

import numpy as np

from sparse_baselines.basis_changes import Shears, cancelling_shears
from sparse_baselines.basis_search.polish import polish
from sparse_baselines.basis_search.system import System, is_well_conditioned, unit_rows
from sparse_envs.arrays import Array, IntArray

# The walk gives up after this many bases without a gain, or fewer where each one is costly.
PATIENCE = 20
PATIENCE_IN_ENTRIES = 8000
# It passes through models with at most this many entries more than the best.
MAX_EXCESS = 2
MAX_SHEARS = 5000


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
