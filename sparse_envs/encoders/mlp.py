"""`mixing="mlp"`: that of Lachapelle et al., "Disentanglement via Mechanism Sparsity Regularization"."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, frozen
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import Dynamics, scale
from sparse_envs.encoders.curved import MAX_DEPTH, Layer
from sparse_envs.encoders.linear import LinearEncoder

SLOPE = 0.2
MAX_WIDTH = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class MlpEncoder(LinearEncoder):
    """`o = E network(s) - offset`, where the network has orthonormal weights, no biases and leaky ReLUs.

    Attributes:
        E: `(n_obs, n_obs)`, a last orthonormal layer whose rows are scaled to give observations deviation 1.
        offset: `(n_obs,)`, which gives them mean 0.
    """

    linear = False

    layers: tuple[Layer, ...]
    offset: Array

    def encode(self, states: Array) -> Array:
        """Map `(..., n_latents)` states to `(..., n_obs)` observations."""
        for layer in self.layers:
            states = layer.forward(states)
        return super().encode(states) - self.offset

    def decode(self, observations: Array) -> Array:
        """Map `(..., n_obs)` observations back to `(..., n_latents)` states. Noise is much amplified."""
        hidden = super().decode(observations + self.offset)
        for layer in reversed(self.layers):
            hidden = layer.inverse(hidden)
        return hidden


def draw_mlp(world_seed: int, dynamics: Dynamics, *, n_obs: int | None = None, depth: int = 3) -> MlpEncoder:
    """Draw the network, and standardise its output on the states of `dynamics`.

    Args:
        n_obs: the width of every layer, from `n_latents` to `MAX_WIDTH`; by default twice `n_latents`.
        depth: the number of leaky-ReLU layers before the last linear one, from 1 to 8.

    Raises:
        ValueError: for an argument that is out of range.
    """
    n_latents = dynamics.n_latents
    n_obs = check_count("n_obs", 2 * n_latents if n_obs is None else n_obs, n_latents, MAX_WIDTH)
    depth = check_count("depth", depth, 1, MAX_DEPTH)
    stream = world_stream(world_seed, "encoder")
    hidden = dynamics.sample_states(world_seed)
    layers = []
    for _ in range(depth):
        n_columns = hidden.shape[1]
        layers.append(
            Layer(frozen(np.zeros(n_columns)), frozen(orthonormal(stream, n_obs, n_columns)), SLOPE)
        )
        hidden = layers[-1].forward(hidden)
    last = orthonormal(stream, n_obs, n_obs)
    matrix = last / scale((hidden @ last.T).std(axis=0))[:, None]
    return MlpEncoder(E=frozen(matrix), layers=tuple(layers), offset=frozen(matrix @ hidden.mean(axis=0)))
