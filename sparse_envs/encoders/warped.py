"""`mixing="nonlinear"`: an invertible warp of the latent space, and then `E`."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, ReadOnlyArrays, frozen
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import Dynamics
from sparse_envs.encoders.linear import LinearEncoder, draw_linear

LEAKY_SLOPE = 0.2
N_LAYERS = 2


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
        hidden = (states - self.centre) / self.scale
        for rotation in self.rotations:
            hidden = hidden @ rotation.T
            hidden = np.maximum(hidden, LEAKY_SLOPE * hidden)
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
    dynamics: Dynamics,
    *,
    n_obs: int | None = None,
    condition_number: float = 5.0,
    encoder: str = "conditioned",
) -> WarpedEncoder:
    """Draw a warp for the states of `dynamics`, and then `E` as `draw_linear` does."""
    last = draw_linear(world_seed, dynamics, n_obs=n_obs, condition_number=condition_number, encoder=encoder)
    centre, scale = dynamics.state_scales(world_seed)
    stream = world_stream(world_seed, "warp")
    rotations = [orthonormal(stream, len(centre), len(centre)) for _ in range(N_LAYERS)]
    return WarpedEncoder(E=last.E, warp=Warp(frozen(centre), frozen(scale), frozen(rotations)))
