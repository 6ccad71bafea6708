"""A smooth count of a model's entries, and its descent for many decoders at once.

    L(D) = sum log(1 + (m / width)^2) / 2 - weight * log|det D|

Each row of `D` has unit length, and the sum is over the entries `m` of `M = [D W_o D^-1, D W_a]` other than
self-loops. Volodin's `|D^-1|_1` depends on the observations' axes, and so can prefer a decoder that unmixes
nothing; the determinant does not. As `width` falls, the sum goes from a smooth bowl to a count of non-zeros.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparse_baselines._shared.arrays import Array, BoolArray, unit_rows
from sparse_baselines._shared.basis_changes import basis_gradient, row_shears
from sparse_baselines._shared.optimisers import Adam

RESTART_WIDTH = 0.5
NEIGHBOUR_WIDTH = 0.1
FINAL_WIDTH = 0.01
MAX_SHEARS = 512


@dataclass(frozen=True)
class Objective:
    """`L` for one observation model. Decoders come as a stack `(n_decoders, n_features, n_features)`.

    Attributes:
        state_weights: `W_o`, `(n_features, n_features)`.
        action_weights: `W_a`, `(n_features, n_inputs)`, or a stack with one for each decoder.
        prior_weight: multiplies the determinant's weight.
    """

    state_weights: Array
    action_weights: Array
    prior_weight: float = 1.0

    @property
    def weight(self) -> float:
        """The determinant's weight. It grows with a row's length, or all rows would copy the sparsest."""
        return self.prior_weight * sum(self.action_weights.shape[-2:]) / 4

    def models(self, decoders: Array) -> Array:
        """Return `M` for each decoder, as `(n_decoders, n_features, n_features + n_inputs)`."""
        state = decoders @ self.state_weights @ np.linalg.inv(decoders)
        return np.concatenate([state, decoders @ self.action_weights], axis=2)

    def support(self, decoder: Array) -> BoolArray:
        """Mark the entries of one decoder's `M` that the final width tells from zero."""
        return abs(self.models(decoder[None])[0]) > 4 * FINAL_WIDTH

    def losses(self, decoders: Array, width: float = FINAL_WIDTH) -> Array:
        """Return the `(n_decoders,)` values of `L` at this `width`."""
        sparsity = np.log1p((self.models(decoders) * self._counted() / width) ** 2).sum(axis=(1, 2)) / 2
        return sparsity - self.weight * np.linalg.slogdet(decoders)[1]

    def gradients(self, decoders: Array, width: float = FINAL_WIDTH) -> tuple[Array, Array]:
        """Return the gradients of the two terms by `T`, at 0, for the move `D <- unit_rows(D + T D)`."""
        n = decoders.shape[1]
        models = self.models(decoders)
        slopes = models / (models * models + width**2) * self._counted()
        sparsity = basis_gradient(models, slopes)
        overlaps = decoders @ decoders.mT
        sparsity -= sparsity.diagonal(axis1=1, axis2=2)[:, :, None] * overlaps
        return sparsity, self.weight * (overlaps - np.eye(n))

    def anneal(self, decoders: Array, first_width: float, n_steps: int) -> Array:
        """Return the decoders after `n_steps` of Adam, as the rate and width fall from `first_width`."""
        adam = Adam(decoders.shape)
        for width in np.geomspace(first_width, FINAL_WIDTH, n_steps):
            sparsity, degeneracy = self.gradients(decoders, width)
            # Slopes grow as 1 / width, faster than Adam's second moment would follow.
            moves = adam.step((sparsity + degeneracy) * width, 0.1 * width**0.7)
            decoders = unit_rows(decoders - moves @ decoders)
        return decoders

    def _counted(self) -> Array:
        n_features, n_inputs = self.action_weights.shape[-2:]
        return 1 - np.eye(n_features, n_features + n_inputs)


def search(
    objective: Objective, rng: np.random.Generator, *, n_restarts: int, n_steps: int, n_cycles: int
) -> Array:
    """Anneal random rotations, then neighbours of the best one until that twice gains nothing.

    Args:
        n_restarts: the decoders that are annealed side by side.
        n_steps: the length of each annealing.
        n_cycles: the most annealings.

    Returns:
        The best decoder, `(n_features, n_features)`.
    """
    n = len(objective.state_weights)
    starts = _rotations(rng, n_restarts, n, n)
    width = RESTART_WIDTH
    best = starts[0]
    lowest = np.inf
    n_stalls = 0
    for _ in range(n_cycles):
        # Annealing funnels most starts into one valley, so each weighs actions against states differently.
        balance = 2 ** rng.uniform(-1, 1, (n_restarts, 1, 1))
        reweighted = replace(objective, action_weights=objective.action_weights * balance)
        decoders = reweighted.anneal(starts, width, n_steps)
        losses = objective.losses(decoders)
        n_stalls = 0 if losses.min() < lowest - 1 else n_stalls + 1
        if losses.min() < lowest:
            best = decoders[losses.argmin()]
            lowest = losses.min()
        if n_stalls == 2:
            break
        sheared = best_shears(objective, best, n_restarts // 2, rng)
        remixed = [_remixed(best, rng) for _ in range(n_restarts - len(sheared))]
        starts = np.array([*sheared, *remixed])
        width = NEIGHBOUR_WIDTH
    return best


def best_shears(objective: Objective, decoder: Array, count: int, rng: np.random.Generator) -> Array:
    """Return the lowest of the moves `row_i += c row_j` whose `c` cancels an entry of `M`."""
    shears = row_shears(objective.models(decoder[None])[0], objective.support(decoder))
    sheared = unit_rows(shears[rng.permutation(len(shears))[:MAX_SHEARS]].applied_to(decoder))
    return sheared[objective.losses(sheared).argsort()[:count]]


def _remixed(decoder: Array, rng: np.random.Generator) -> Array:
    """Return a copy with 2 to 5 of its rows mixed at random."""
    rows = rng.permutation(len(decoder))[: rng.integers(2, 6)]
    remixed = decoder.copy()
    remixed[rows] = _rotations(rng, len(rows), len(rows)) @ decoder[rows]
    return unit_rows(remixed)


def _rotations(rng: np.random.Generator, *shape: int) -> Array:
    return np.linalg.qr(rng.standard_normal(shape))[0]
