"""The shears `s_i += c s_j` that cancel an entry of a model, for a stack of models `[M_s | M_a]` at once."""

from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray

# Twice what the scorer prunes, since a rival can bend its basis to shrink an entry further.
NEGLIGIBLE = 0.04
# A model's shears are thinned evenly, until the rows that they change hold about this many entries.
MAX_SHEARED_ENTRIES = 2**18


class Shears(NamedTuple):
    """Shears `s_i += c s_j`, an entry each, in the order of the models that they apply to."""

    model_index: IntArray
    i: IntArray
    j: IntArray
    c: Array

    def pick(self, indices: IntArray) -> "Shears":
        """Return the shears at `indices`."""
        return Shears(self.model_index[indices], self.i[indices], self.j[indices], self.c[indices])


def cancelling_shears(models: Array) -> Shears:
    """Return each shear that cancels an entry of row `i`, of column `j`, or where they cross.

    Args:
        models: `(n_models, n_latents, n_latents + n_inputs)`.
    """
    n = models.shape[1]
    a_s = models[..., :n]
    apart = ~np.eye(n, dtype=bool)
    b, i, j, q = _overlaps(models != 0, apart)
    by_row = b, i, j, -models[b, i, q] / models[b, j, q]
    b, i, j, p = _overlaps(a_s.mT != 0, apart)
    by_column = b, i, j, a_s[b, p, j] / a_s[b, p, i]
    # The crossing becomes A_ij + c (A_jj - A_ii) - c^2 A_ji.
    diagonals = np.linalg.diagonal(a_s)
    gap = diagonals[:, None] - diagonals[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        half = (gap + np.copysign(np.sqrt(gap**2 + 4 * a_s * a_s.mT), gap)) / 2
        roots = np.array([half / a_s.mT, -a_s / half])
    usable = (abs(roots) > 1e-6) & (abs(roots) < 1e3) & apart
    by_crossing = *np.nonzero(usable)[1:], roots[usable]
    shears = Shears._make(map(np.concatenate, zip(by_row, by_column, by_crossing, strict=True)))
    order = np.argsort(shears.model_index, kind="stable")
    sizes = np.bincount(shears.model_index)
    ranks = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    strides = np.repeat(sizes * models.shape[2] // MAX_SHEARED_ENTRIES + 1, sizes)
    return shears.pick(order[ranks % strides == 0])


def counts_after(models: Array, shears: Shears) -> IntArray:
    """Return the number of entries after each shear, taking its two latents as uncorrelated."""
    b, i, j, c = shears
    n = models.shape[1]
    each = np.arange(len(c))
    support = models != 0
    # The shears lie along the last axis, since NumPy is slow over many short rows.
    rows = np.hstack(list(models.mT))
    columns = np.hstack(list(models[..., :n]))
    row = rows.take(b * n + j, axis=1) * c + rows.take(b * n + i, axis=1)
    row[j, each] -= c * row[i, each]
    column = columns.take(b * n + i, axis=1) * -c + columns.take(b * n + j, axis=1)
    column[i, each] = models[b, i, j]
    kept = np.vstack([abs(row) >= NEGLIGIBLE * np.sqrt(1 + c**2), abs(column) >= NEGLIGIBLE])
    untouched = support.sum(axis=(1, 2))[b] - support.sum(axis=2)[b, i] - support.sum(axis=1)[b, j]
    return untouched + kept.sum(axis=0, dtype=np.int16)


def _overlaps(supports: BoolArray, apart: BoolArray) -> tuple[IntArray, ...]:
    """Return each `(b, i, j, k)` for which two rows `i` and `j` of support `b` both have the entry `k`."""
    return np.nonzero(supports[:, :, None] & supports[:, None] & apart[..., None])
