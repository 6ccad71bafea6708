"""`mixing="curved"`: a leaky-ReLU network that bends the latent space into more dimensions, and then `E`."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, ReadOnlyArrays, frozen
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import Dynamics, scale
from sparse_envs.encoders.linear import MAX_OBS, LinearEncoder, draw_matrix

MAX_DEPTH = 8
MAX_CURVED_LATENTS = 128
# A wider network is closer to linear, since the bends of its many units average out.
UNITS_PER_LATENT = 2
# The slope of a network of one layer. Deeper ones bend less at each layer, and about as much in all.
SHALLOW_SLOPE = 0.16
# Of this many networks, a world keeps the one that a linear decoder undoes worst.
N_CANDIDATES = 8


@dataclass(frozen=True, eq=False)
class Layer(ReadOnlyArrays):
    """`leaky_relu(weights @ (x - centre))`, where `weights` has orthonormal columns."""

    centre: Array
    weights: Array
    slope: float

    def forward(self, values: Array) -> Array:
        """Map `(..., n_columns)` values to `(..., n_rows)` ones."""
        hidden = (values - self.centre) @ self.weights.T
        return np.maximum(hidden, self.slope * hidden)

    def inverse(self, hidden: Array) -> Array:
        """Return the values that `forward` maps to `hidden`."""
        return np.minimum(hidden, hidden / self.slope) @ self.weights + self.centre


@dataclass(frozen=True, eq=False, kw_only=True)
class CurvedEncoder(LinearEncoder):
    """`o = E network(s / scale)`. The observations fill no linear subspace of `n_latents` dimensions.

    Attributes:
        E: `(n_obs, width)`, where `width`, that of every layer, is the lesser of `n_obs` and `2 * n_latents`.
        scale: `(n_latents,)`, the latents' deviations.
    """

    linear = False

    scale: Array
    layers: tuple[Layer, ...]

    def encode(self, states: Array) -> Array:
        """Map `(..., n_latents)` states to `(..., n_obs)` observations."""
        hidden: Array = states / self.scale
        for layer in self.layers:
            hidden = layer.forward(hidden)
        return super().encode(hidden)

    def decode(self, observations: Array) -> Array:
        """Map `(..., n_obs)` observations back to `(..., n_latents)` states."""
        hidden = super().decode(observations)
        for layer in reversed(self.layers):
            hidden = layer.inverse(hidden)
        return hidden * self.scale


def draw_curved(
    world_seed: int,
    dynamics: Dynamics,
    *,
    n_obs: int | None = None,
    condition_number: float = 5.0,
    encoder: str = "conditioned",
    depth: int = 2,
) -> CurvedEncoder:
    """Draw a network for the states of `dynamics`, and then `E`.

    Args:
        n_obs: more than `n_latents`, and at most `MAX_OBS`; by default twice `n_latents`.
        condition_number, encoder: of `E`, as for `draw_matrix`.
        depth: the number of leaky-ReLU layers, from 1 to 8.

    Raises:
        ValueError: for an argument that is out of range, or unless there are 2 to 128 latents.
    """
    n_latents = dynamics.n_latents
    if not 2 <= n_latents <= MAX_CURVED_LATENTS:
        raise ValueError(
            f"n_latents={n_latents} does not suit mixing='curved'. Use 2 to {MAX_CURVED_LATENTS}."
        )
    depth = check_count("depth", depth, 1, MAX_DEPTH)
    n_obs = check_count("n_obs", UNITS_PER_LATENT * n_latents if n_obs is None else n_obs, 1, MAX_OBS)
    if n_obs <= n_latents:
        raise ValueError(
            f"n_obs={n_obs} leaves mixing='curved' no room to bend {n_latents} latents. "
            f"Use n_obs > {n_latents}."
        )
    width = min(n_obs, UNITS_PER_LATENT * n_latents)
    matrix = draw_matrix(world_stream(world_seed, "encoder"), n_obs, width, condition_number, encoder)
    states = dynamics.sample_states(world_seed)
    deviations = scale(states.std(axis=0))
    stream = world_stream(world_seed, "curve")
    candidates = [_draw_network(stream, states / deviations, width, depth) for _ in range(N_CANDIDATES)]
    layers, _ = max(candidates, key=lambda candidate: candidate[1])
    return CurvedEncoder(E=matrix, scale=frozen(deviations), layers=layers)


def _draw_network(
    stream: np.random.RandomState, states: Array, width: int, depth: int
) -> tuple[tuple[Layer, ...], float]:
    """Return layers that are centred on `states`, and the best linear decoder's loss on its worst latent."""
    slope = SHALLOW_SLOPE ** (1 / np.sqrt(depth))
    layers = []
    hidden = states
    for _ in range(depth):
        weights = orthonormal(stream, width, hidden.shape[1])
        layers.append(Layer(frozen(hidden.mean(axis=0)), frozen(weights), slope))
        hidden = layers[-1].forward(hidden)
    hidden = hidden - hidden.mean(axis=0)
    errors = states - hidden @ np.linalg.lstsq(hidden, states)[0]
    # Rounded, so that the last bits of a solver do not choose the world.
    return tuple(layers), round(float(errors.var(axis=0).max()), 8)
