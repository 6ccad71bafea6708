"""The mixings that put an invertible leaky-ReLU network before `E`.

`"nonlinear"` warps the latent space, and `"curved"` bends it into more dimensions. `"mlp"` is the mixing of
Lachapelle et al., "Disentanglement via Mechanism Sparsity Regularization", and `"leaky"` that of Yao et al.,
"Learning Temporally Causal Latent Processes from General Temporal Data".
"""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, ReadOnlyArrays, frozen
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import WorldDynamics, scale
from sparse_envs.encoders.linear import MAX_OBS, LinearEncoder, draw_linear, draw_matrix

LEAKY_SLOPE = 0.2
N_WARP_LAYERS = 2

MAX_DEPTH = 8
MAX_CURVED_LATENTS = 128
# A wider network is closer to linear, since the bends of its many units average out.
UNITS_PER_LATENT = 2
# The slope of a network of one layer. Deeper ones bend less at each layer, and about as much in all.
SHALLOW_SLOPE = 0.16
# Of this many networks, a world keeps the one that a linear decoder undoes worst.
N_CANDIDATES = 8

MAX_MLP_WIDTH = 1024


def leaky(values: Array) -> Array:
    """Return the leaky ReLU of slope 0.2."""
    return np.maximum(values, LEAKY_SLOPE * values)


@dataclass(frozen=True, eq=False)
class Warp(ReadOnlyArrays):
    """An invertible non-linear map: centre and scale, then rounds of a rotation and a leaky ReLU.

    Attributes:
        centre, scale: `(n_latents,)`.
        rotations: `(n_layers, n_latents, n_latents)`.
    """

    centre: Array
    scale: Array
    rotations: Array

    def forward(self, states: Array) -> Array:
        """Warp `(..., n_latents)` states."""
        hidden: Array = (states - self.centre) / self.scale
        for rotation in self.rotations:
            hidden = leaky(hidden @ rotation.T)
        return hidden

    def inverse(self, hidden: Array) -> Array:
        """Return the `(..., n_latents)` states that `forward` maps to `hidden`."""
        for rotation in self.rotations[::-1]:
            hidden = np.minimum(hidden, hidden / LEAKY_SLOPE) @ rotation
        return hidden * self.scale + self.centre


@dataclass(frozen=True, eq=False, kw_only=True)
class WarpedEncoder(LinearEncoder):
    """`o = E warp(s)`. The observations fill a linear subspace of `n_latents` dimensions."""

    linear = False

    warp: Warp

    def encode(self, states: Array) -> Array:
        """Map `(..., n_latents)` states to `(..., n_obs)` observations."""
        return super().encode(self.warp.forward(states))

    def decode(self, observations: Array) -> Array:
        """Map `(..., n_obs)` observations back to `(..., n_latents)` states."""
        return self.warp.inverse(super().decode(observations))


def draw_warped(
    world_seed: int,
    dynamics: WorldDynamics,
    *,
    n_obs: int | None = None,
    condition_number: float = 5.0,
    encoder: str = "conditioned",
) -> WarpedEncoder:
    """Draw a warp for the states of `dynamics`, and then `E` as `draw_linear` does."""
    last = draw_linear(world_seed, dynamics, n_obs=n_obs, condition_number=condition_number, encoder=encoder)
    centre, scale = dynamics.state_scales(world_seed)
    stream = world_stream(world_seed, "warp")
    rotations = [orthonormal(stream, len(centre), len(centre)) for _ in range(N_WARP_LAYERS)]
    return WarpedEncoder(E=last.E, warp=Warp(frozen(centre), frozen(scale), frozen(rotations)))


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
    dynamics: WorldDynamics,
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


def draw_mlp(
    world_seed: int, dynamics: WorldDynamics, *, n_obs: int | None = None, depth: int = 3
) -> MlpEncoder:
    """Draw the network, and standardise its output on the states of `dynamics`.

    Args:
        n_obs: the width of every layer, from `n_latents` to `MAX_MLP_WIDTH`; by default twice `n_latents`.
        depth: the number of leaky-ReLU layers before the last linear one, from 1 to 8.

    Raises:
        ValueError: for an argument that is out of range.
    """
    n_latents = dynamics.n_latents
    n_obs = check_count("n_obs", 2 * n_latents if n_obs is None else n_obs, n_latents, MAX_MLP_WIDTH)
    depth = check_count("depth", depth, 1, MAX_DEPTH)
    stream = world_stream(world_seed, "encoder")
    hidden = dynamics.sample_states(world_seed)
    layers = []
    for _ in range(depth):
        n_columns = hidden.shape[1]
        layers.append(
            Layer(frozen(np.zeros(n_columns)), frozen(orthonormal(stream, n_obs, n_columns)), LEAKY_SLOPE)
        )
        hidden = layers[-1].forward(hidden)
    last = orthonormal(stream, n_obs, n_obs)
    matrix = last / scale((hidden @ last.T).std(axis=0))[:, None]
    return MlpEncoder(E=frozen(matrix), layers=tuple(layers), offset=frozen(matrix @ hidden.mean(axis=0)))


def draw_leaky(world_seed: int, dynamics: WorldDynamics) -> MlpEncoder:
    """Draw `o = L(L(s) Q1) Q2`, where `L` is the leaky ReLU and each `Q` is orthogonal."""
    n = dynamics.n_latents
    stream = world_stream(world_seed, "encoder")
    origin = frozen(np.zeros(n))
    layers = tuple(
        Layer(origin, frozen(each), LEAKY_SLOPE) for each in (np.eye(n), orthonormal(stream, n, n))
    )
    return MlpEncoder(E=frozen(orthonormal(stream, n, n)), layers=layers, offset=origin)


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
