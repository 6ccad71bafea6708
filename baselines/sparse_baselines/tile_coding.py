"""Tile coding: several shifted grids over the states, with one active tile in each."""

import numpy as np
from scipy import sparse

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.values import UnitBox
from sparse_envs import check_count, check_flag
from sparse_harness import Model, Problem, Unsupported

# (n_tilings, grid_size) in Le, Kumaraswamy and White's comparison.
PAPER_SETTINGS = ((4, 4), (4, 8), (16, 4), (16, 8), (32, 4), (32, 8))
MAX_TILES = 500_000


def learn(problem: Problem, *, n_tilings: int = 16, grid_size: int = 8, hashed: bool = False) -> Model:
    """Tile coding over the box that the learner's states span.

    Args:
        grid_size: tiles along each dimension of one tiling.
        hashed: send each tile to a random one of 1,024 features (4,096 above two dimensions), as the paper
            does even where there are fewer tiles than that.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if there would be over 500,000 tiles.
    """
    check_count("n_tilings", n_tilings, 1, 256)
    check_count("grid_size", grid_size, 2, 1_000)
    check_flag("hashed", hashed)
    n_tiles = n_tilings * grid_size**problem.n_obs
    if n_tiles > MAX_TILES:
        raise Unsupported(
            f"{n_tilings} tilings of {grid_size}^{problem.n_obs} tiles are more than {MAX_TILES:,}. "
            "Lower n_tilings or grid_size."
        )
    box = UnitBox.around(problem.collect().observations)
    # Odd multiples shift each dimension differently, so that the tilings do not line up on the diagonal.
    shifts = (np.outer(np.arange(n_tilings), 2 * np.arange(problem.n_obs) + 1) % n_tilings) / n_tilings
    strides = grid_size ** np.arange(problem.n_obs)
    first_tiles = np.arange(n_tilings) * grid_size**problem.n_obs
    n_features = n_tiles
    columns = np.arange(n_tiles)
    if hashed:
        n_features = 1_024 if problem.n_obs <= 2 else 4_096
        columns = np.random.default_rng(problem.seed).integers(n_features, size=n_tiles)

    def decode(states: Array) -> sparse.csr_array:
        positions = (grid_size - 1) * box(states).clip(0.0, 1.0)[:, None, :] + shifts
        active = columns[positions.astype(np.int64) @ strides + first_tiles].ravel()
        rows = np.repeat(np.arange(len(states)), n_tilings)
        return sparse.csr_array((np.ones(len(active)), (rows, active)), shape=(len(states), n_features))

    return Model(decode)
