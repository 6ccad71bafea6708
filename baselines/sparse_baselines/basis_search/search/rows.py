"""Finds the features that the fewest actions move, by information-set decoding.

Any `n` independent columns of the action matrix have a dual basis, in which each row ignores all but one of
them. A feature that few actions move is such a row whenever just one of its actions is among the columns.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from sparse_baselines._shared.arrays import Array, unit_rows
from sparse_baselines.basis_search.fit import System, zero_limits

ROWS_PER_ROUND = 3000
MIN_SETS_PER_ROUND = 60
# Rounds without a gain: the fewest that end the search, and the most rounds in all.
MIN_PATIENCE = 2
MAX_ROUNDS = 60
# The search goes on until a row as dense as its densest would have been drawn this many times.
N_EXPECTED_DRAWS = 30
# The part of a new row that must lie outside the span of those before it.
MIN_INDEPENDENT_PART = 0.05


@dataclass(frozen=True)
class Effects:
    """An action matrix, with what it takes to tell its entries from zero.

    Attributes:
        matrix: `(n, n_inputs)`.
        noise: `(n, n)` covariance of the residuals.
        spreads: `(n_inputs,)` variance of each column's estimates, for each unit of the noise's variance.
        min_entry: the size below which an entry counts as zero however well it is measured.
    """

    matrix: Array
    noise: Array
    spreads: Array
    min_entry: float

    @classmethod
    def of(cls, system: System) -> "Effects":
        """Return the effects of the actions of `system`."""
        spreads = system.spread.diagonal()[system.size :]
        return cls(system.action_matrix, system.noise, spreads, system.min_entry)

    def limits(self, rows: Array) -> Array:
        """Return the `(n_rows, n_inputs)` sizes that count as zero, for `(n_rows, n)` unit rows."""
        return zero_limits(rows, self.noise, self.spreads, self.min_entry)

    def costs(self, rows: Array) -> Array:
        """Count the effects on each of `(n_rows, n)` unit rows. One too small to count adds a fraction."""
        return np.minimum((rows @ self.matrix / self.limits(rows)) ** 2, 1.0).sum(axis=1)

    def split(self) -> tuple[Array, Array]:
        """Return orthonormal rows: `(n_moved, n)` that the actions move, and the `n - n_moved` others."""
        axes = np.linalg.svd(self.matrix)[0].T
        moved = (abs(axes @ self.matrix) >= self.limits(axes)).any(axis=1)
        return axes[moved], axes[~moved]


def action_basis(effects: Effects, rng: np.random.Generator, effort: float) -> Array:
    """Return the `(n, n)` basis with the fewest action effects found.

    The sparsest rows come first, and those that no action moves come last.

    Args:
        effort: multiplies the bound on the rounds of search.
    """
    moved, unmoved = effects.split()
    inside = replace(effects, matrix=moved @ effects.matrix, noise=moved @ effects.noise @ moved.T)
    return np.vstack([_sparsest_rows(inside, rng, effort) @ moved, unmoved]) if len(moved) else unmoved


def improved_rows(effects: Effects, rows: Array, candidates: Array, *, n_tried: int) -> Array:
    """Return the sparsest `(n, n)` basis among its own `rows` and the best few of some unit `candidates`."""
    pool = np.vstack([rows, _sharpen(effects, _shortlist(effects.matrix, candidates, n_tried))])
    chosen = _greedy(pool, effects.costs(pool))
    return pool[chosen] if len(chosen) == len(rows) else rows


def _sparsest_rows(effects: Effects, rng: np.random.Generator, effort: float) -> Array:
    n, n_inputs = effects.matrix.shape
    white = np.linalg.svd(effects.matrix, full_matrices=False)[2]
    rows = _dual_rows(effects.matrix, white, rng, 1)
    n_sets = max(ROWS_PER_ROUND // n, MIN_SETS_PER_ROUND)
    best = np.inf
    n_stale = 0
    for _ in range(int(np.ceil(effort * MAX_ROUNDS * min(1, (20 / n) ** 2)))):
        if (np.count_nonzero(abs(rows @ effects.matrix) >= effects.limits(rows), axis=1) <= 1).all():
            break
        rows = improved_rows(effects, rows, _dual_rows(effects.matrix, white, rng, n_sets), n_tried=8 * n)
        cost = effects.costs(rows).sum()
        n_stale = n_stale + 1 if cost > best - 0.5 else 0
        best = min(best, cost)
        n_effects = np.count_nonzero(abs(rows @ effects.matrix) >= effects.limits(rows), axis=1).max()
        if n_stale >= MIN_PATIENCE and n_stale * n_sets * _chance(n_effects, n, n_inputs) > N_EXPECTED_DRAWS:
            break
    return rows


def _chance(n_effects: int, n: int, n_inputs: int) -> float:
    """Return the probability that `n` random columns hold exactly one of a row's effects."""
    others = np.maximum(n_inputs - n_effects - np.arange(n - 1), 0) / (n_inputs - 1 - np.arange(n - 1))
    return float(n * n_effects / n_inputs * others.prod())


def _dual_rows(matrix: Array, white: Array, rng: np.random.Generator, n_sets: int) -> Array:
    """Return the dual bases of random sets of columns. `white` has orthonormal rows with the same span."""
    n, n_inputs = matrix.shape
    # Pivoting on randomly weighted columns picks a random set that is unmoved well conditioned.
    weights = rng.uniform(0.02, 1, (n_sets, n_inputs)) ** 2
    # `scipy.linalg.qr` takes three times as long at these sizes.
    sets = np.array([lapack.dgeqp3(white * weight)[1][:n] - 1 for weight in weights])
    return unit_rows(np.linalg.inv(matrix.T[sets]).transpose(0, 2, 1).reshape(-1, n))


def _shortlist(matrix: Array, rows: Array, n_kept: int) -> Array:
    """Return the rows whose effects are the most concentrated, without repeats."""
    shapes = unit_rows(rows @ matrix).astype(np.float32)
    order = np.argsort(np.log(shapes**2 + 0.003 / matrix.shape[1]).sum(axis=1))
    shapes = shapes[order]
    kept = list[int]()
    free = np.ones(len(rows), dtype=bool)
    while free.any() and len(kept) < n_kept:
        first = free.argmax()
        kept.append(order[first])
        free &= abs(shapes @ shapes[first]) < 0.99
    return rows[kept]


def _sharpen(effects: Effects, rows: Array) -> Array:
    """Drive each row's small effects down to the noise, by reweighted inverse iteration."""
    matrix = effects.matrix
    gram = matrix @ matrix.T
    sharpened = []
    for part in np.array_split(rows, 1 + len(rows) * matrix.size // 2**21):
        for width in (2.0, 1.0, 0.5, 0.5):
            limits = width * effects.limits(part)
            weights = (limits / ((part @ matrix) ** 2 + limits**2)) ** 2
            normal = (matrix * weights[:, None, :]) @ matrix.T + 1e-9 * gram
            part = unit_rows(np.linalg.solve(normal, (part @ gram)[..., None])[..., 0])
        sharpened.append(part)
    return np.vstack(sharpened)


def _greedy(rows: Array, costs: Array) -> list[int]:
    """Return the cheapest independent rows. Independent sets form a matroid, so a greedy choice is best."""
    rest = rows.copy()
    chosen = []
    for _ in range(rows.shape[1]):
        independent = np.linalg.norm(rest, axis=1) > MIN_INDEPENDENT_PART
        if not independent.any():
            break
        chosen.append(int(np.where(independent, costs, np.inf).argmin()))
        direction = unit_rows(rest[chosen[-1]])
        rest -= np.outer(rest @ direction, direction)
    return chosen
