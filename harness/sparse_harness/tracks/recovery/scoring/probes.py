"""The held-out steps on which a model is judged. They are all that the judge knows of the truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sparse_envs import World
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness.contract.spec import as_rows

MIN_PROBES = 4096
PROBES_PER_LATENT = 40


class Graph(NamedTuple):
    """The true dynamics.

    Attributes:
        edges: `(n_latents, n_latents + n_inputs)`, true where a next latent reads a latent or an input.
        transition: gives the next latents without noise, for rows of latents and of inputs.
        matrices: `A_s` and `A_a`, or None where the dynamics are not linear.
    """

    edges: BoolArray
    transition: Callable[[Array, Array], Array]
    matrices: tuple[Array, Array] | None


@dataclass(frozen=True, kw_only=True)
class Probes:
    """Steps without noise, one a row, in random order.

    Attributes:
        observations: `(N, n_obs)` rows, as a decoder takes them.
        noisy_observations: the same as a learner would see them, or None where that is the same.
        latents, next_latents: `(N, n_latents)`.
        inputs: `(N, n_inputs)`.
        graph: None where the dynamics are not known, so that only features are scored.
        later_observations: those of the last half of `next_latents`, where a transition is to be judged.
    """

    observations: Array
    latents: Array
    inputs: Array
    next_latents: Array
    graph: Graph | None
    noisy_observations: Array | None = None
    later_observations: Array | None = None


def draw_probes(world: World, rng: np.random.Generator, *, for_transition: bool = False) -> Probes:
    """Return at least 4,096 steps of the world's covering policy, and 40 for each latent.

    Args:
        for_transition: whether they need `later_observations`, which they always have where the graph is
            not linear. The steps are the same either way, so that all models meet the same probes.
    """
    graph = None
    if world.graph is not None:
        matrices = None if world.A_s is None or world.A_a is None else (world.A_s, world.A_a)
        graph = Graph(world.graph, world.transition, matrices)
    has_mechanisms = graph is not None and graph.matrices is None
    for_transition = has_mechanisms or (graph is not None and for_transition)
    n_probes = max(MIN_PROBES, PROBES_PER_LATENT * world.n_latents)
    drawn = world.probes(5 * n_probes if has_mechanisms else n_probes, rng)
    rows = _apart(len(drawn.states), rng)[:n_probes] if has_mechanisms else rng.permutation(len(drawn.states))
    latents = drawn.states[rows]
    next_latents = drawn.next_states[rows]
    observations = as_rows(world.encode(latents))
    noise = world.observation_noise
    return Probes(
        observations=observations,
        latents=latents,
        inputs=drawn.inputs[rows],
        next_latents=next_latents,
        graph=graph,
        noisy_observations=observations + rng.normal(0, noise, observations.shape) if noise else None,
        later_observations=as_rows(world.encode(next_latents[len(rows) // 2 :])) if for_transition else None,
    )


def unmixed(probes: Probes) -> Probes:
    """Return the same probes with the latents themselves as their observations."""
    later = probes.later_observations
    return replace(
        probes,
        observations=probes.latents,
        noisy_observations=None,
        later_observations=None if later is None else probes.next_latents[-len(later) :],
    )


def _apart(n_rows: int, rng: np.random.Generator) -> IntArray:
    """Return about a quarter of the rows, shuffled, of which none follows another.

    A transition could otherwise find the answer among the features that its decoder has just been asked for.
    """
    heads = rng.random(n_rows + 1) < 0.5
    return rng.permutation(np.flatnonzero(heads[1:] & ~heads[:-1]))
