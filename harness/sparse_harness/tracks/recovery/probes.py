"""The held-out steps on which a model is judged. They are all that the judge knows of the truth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse_envs import World
from sparse_envs.arrays import Array
from sparse_harness.contract.images import as_rows

MIN_PROBES = 4096
PROBES_PER_LATENT = 40


class Graph(NamedTuple):
    """The true dynamics, `s' = A_s s + A_a u`."""

    A_s: Array
    A_a: Array


@dataclass(frozen=True, kw_only=True)
class Probes:
    """Steps without noise, one a row, in random order.

    Attributes:
        observations: `(N, n_obs)` rows, as a decoder takes them.
        noisy_observations: the same as a learner would see them, or None where that is the same.
        latents, next_latents: `(N, n_latents)`.
        inputs: `(N, n_inputs)`.
        graph: None where the dynamics are not known to be linear, so that only features are scored.
    """

    observations: Array
    latents: Array
    inputs: Array
    next_latents: Array
    graph: Graph | None
    noisy_observations: Array | None = None


def draw_probes(world: World, rng: np.random.Generator) -> Probes:
    """Return at least 4,096 steps of the world's covering policy, and 40 for each latent."""
    drawn = world.probes(max(MIN_PROBES, PROBES_PER_LATENT * world.n_latents), rng)
    order = rng.permutation(len(drawn.states))
    latents = drawn.states[order]
    observations = as_rows(world.encode(latents))
    noise = world.observation_noise
    return Probes(
        observations=observations,
        noisy_observations=observations + rng.normal(0, noise, observations.shape) if noise else None,
        latents=latents,
        inputs=drawn.inputs[order],
        next_latents=drawn.next_states[order],
        graph=None if world.A_s is None or world.A_a is None else Graph(world.A_s, world.A_a),
    )
