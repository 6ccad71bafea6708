"""What a change of basis does to a model `M = [M_s | M_a]`, of shape `(n, n + n_inputs)`.

The shear `row_i += c row_j` of a basis adds `c` times row `j` of `M` to its row `i`, and then takes `c` times
column `i` from its column `j`.
"""

from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array, BoolArray, IntArray


@dataclass(frozen=True)
class Shears:
    """Several shears `row_i += c row_j`. Each attribute has the shape `(n_shears,)`."""

    i: IntArray
    j: IntArray
    c: Array

    def __len__(self) -> int:
        return len(self.c)

    def __getitem__(self, chosen: IntArray) -> "Shears":
        return Shears(self.i[chosen], self.j[chosen], self.c[chosen])

    def applied_to(self, basis: Array) -> Array:
        """Return `(n_shears, n, n)`: the `(n, n)` basis after each shear by itself."""
        sheared = np.repeat(basis[None], len(self), axis=0)
        sheared[np.arange(len(self)), self.i] += self.c[:, None] * basis[self.j]
        return sheared


def row_shears(model: Array, support: BoolArray) -> Shears:
    """Return the shears that cancel an entry of row `i` of `model` against the same column's in row `j`.

    Args:
        support: marks the entries of `model` that count as non-zero.
    """
    distinct = ~np.eye(len(model), dtype=bool)
    i, j, column = np.nonzero(support[:, None] & support & distinct[:, :, None])
    return Shears(i, j, -model[i, column] / model[j, column])


def cancelling_shears(model: Array) -> Shears:
    """Return the shears that cancel a non-zero entry of `model` in row `i`, in column `j`, or in both.

    Where no real shear cancels the entry `(i, j)`, `c` is not finite.
    """
    n = len(model)
    state = model[:, :n]
    # Taking c times column i from column j is a shear of the transpose's rows.
    transposed = row_shears(state.T, state.T != 0)
    order = np.lexsort((transposed.i, transposed.j))
    in_columns = Shears(transposed.j, transposed.i, -transposed.c)[order]
    found = [row_shears(model, model != 0), in_columns]
    # The entry (i, j) is a quadratic in c, whose roots are taken in the form that loses no digits.
    i, j = np.nonzero(~np.eye(n, dtype=bool))
    gap = state.diagonal() - state.diagonal()[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        half = (gap + np.copysign(np.sqrt(gap**2 + 4 * state * state.T), gap)) / 2
        found += [Shears(i, j, root[i, j]) for root in (half / state.T, -state / half)]
    return Shears(
        np.concatenate([shears.i for shears in found]),
        np.concatenate([shears.j for shears in found]),
        np.concatenate([shears.c for shears in found]),
    )


def basis_gradient(model: Array, slopes: Array) -> Array:
    """Return the `(..., n, n)` gradient of a loss by `X`, at 0, for the move `basis += X basis`.

    Args:
        model: `(..., n, n + n_inputs)`, in the present basis.
        slopes: the loss's gradient by `model`.
    """
    n = model.shape[-2]
    return slopes @ model.mT - model[..., :n].mT @ slopes[..., :n]
