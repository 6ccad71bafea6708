"""Finds features that many actions move, by noisy descents of single rows.

A random set of columns seldom misses the actions of such a feature, so `rows` cannot guess it. But the mean
cosine of a row's effects is a smooth count of its zeros, which has a slope even far from the row.
"""

import numpy as np

from sparse_baselines._shared.arrays import Array, BoolArray, unit_rows
from sparse_baselines.basis_search.search.rows import Effects, improved_rows

N_CHAINS = 256
MAX_ROUNDS = 4000
# The search ends after this many rounds without a new evident row.
PATIENCE = 1000
# The work of a round grows with the action matrix. Beyond this many entries, the rounds get fewer.
FULL_SIZE = 4096
# The rest is for effects with a mean square of 1.
N_HOT_STEPS = 60
FREQUENCY = 3.1
RATE = 1.2
MOMENTUM = 0.76
NOISE = 1.15
STEPS_PER_KICK = 4
REPULSION = 0.3
N_COLD_STEPS = 16
COLD_WIDTH = 0.3


def are_evident(effects: Effects, rows: Array) -> BoolArray:
    """Return which `(n_rows, n)` unit rows have far more zeros than the `n - 1` that any row can be given."""
    n, n_inputs = effects.matrix.shape
    # True zeros lie well inside their limits, and those that a search finds by chance fill them.
    n_effects = np.count_nonzero(abs(rows @ effects.matrix) > effects.limits(rows) / 3, axis=1)
    return n_effects < 0.7 * (n_inputs - n + 1)


def descended_rows(effects: Effects, rows: Array, rng: np.random.Generator, effort: float) -> Array:
    """Return the `(n, n)` basis `rows`, with sparser rows in place of those that are not evident.

    Args:
        effects: of rank `n`.
        effort: multiplies the bounds on the rounds.
    """
    n, n_inputs = effects.matrix.shape
    left, sizes, right = np.linalg.svd(effects.matrix, full_matrices=False)
    white = (np.sqrt(n_inputs) * right).astype(np.float32)
    chains = unit_rows(rng.standard_normal((N_CHAINS, n), dtype=np.float32))
    share = effort * min(1, FULL_SIZE / effects.matrix.size)
    evident = are_evident(effects, rows)
    n_stale = 0
    for _ in range(int(np.ceil(share * MAX_ROUNDS))):
        if evident.all() or n_stale > share * PATIENCE:
            break
        known = unit_rows(rows[evident] @ left * sizes).astype(np.float32)
        chains = _heated(white, chains, known, rng)
        rows = improved_rows(effects, rows, unit_rows(_settled(white, chains) / sizes @ left.T), n_tried=3)
        n_known = evident.sum()
        evident = are_evident(effects, rows)
        n_stale = 0 if evident.sum() > n_known else n_stale + 1
    return rows


def _heated(white: Array, chains: Array, known: Array, rng: np.random.Generator) -> Array:
    """Return the `(n_chains, n)` unit rows after a round of Langevin steps up their mean cosine.

    Args:
        white: `(n, n_inputs)` effects, in which every unit row has a mean square of 1.
        known: `(n_known, n)` unit rows that repel the chains, which would otherwise find them again.
    """
    n, n_inputs = white.shape
    phases = FREQUENCY * white
    slopes = RATE / n_inputs * white.T.copy()
    repulsion = REPULSION * RATE * known.T @ known
    velocity = np.zeros_like(chains)
    for step in range(N_HOT_STEPS):
        velocity = MOMENTUM * velocity - np.sin(chains @ phases) @ slopes - chains @ repulsion
        if step % STEPS_PER_KICK == 0:
            velocity += NOISE / n**0.5 * (rng.random(chains.shape, dtype=np.float32) - 0.5)
        velocity -= np.vecdot(velocity, chains)[:, None] * chains
        chains = chains + velocity
        chains /= np.sqrt(np.vecdot(chains, chains))[:, None]
    return chains


def _settled(white: Array, chains: Array) -> Array:
    """Return the chains after a descent without noise on a sharper count, which alone shows a true row."""
    velocity = np.zeros_like(chains)
    for _ in range(N_COLD_STEPS):
        entries = chains @ white / COLD_WIDTH
        velocity = 0.5 * velocity - (entries * np.exp(-0.5 * entries**2)) @ white.T * (0.7 / white.shape[1])
        velocity -= np.vecdot(velocity, chains)[:, None] * chains
        chains = unit_rows(chains + velocity)
    return chains
