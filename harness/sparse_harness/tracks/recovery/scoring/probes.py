"""The held-out steps on which a model is judged. They are all that the judge knows of the truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sparse_envs import World
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.simulation import SimulatedWorld
from sparse_harness.contract.spec import as_rows, is_image
from sparse_harness.contract.windows import ImageRows, Windows
from sparse_harness.errors import UsageError
from sparse_harness.tracks.decoding import Rows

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
        observations: `(N, n_obs)` rows, as a decoder takes them, or the windows that end in those.
        noisy_observations: the same as a learner would see them, or None where that is the same.
        latents, next_latents: `(N, n_latents)`.
        inputs: `(N, n_inputs)`.
        graph: None where the dynamics are not known, so that only features are scored.
        later_observations: those of the last half of `next_latents`, where a transition is to be judged.
    """

    observations: Rows
    latents: Array
    inputs: Array
    next_latents: Array
    graph: Graph | None
    noisy_observations: Rows | None = None
    later_observations: Rows | None = None


def draw_probes(
    world: World,
    rng: np.random.Generator,
    *,
    for_transition: bool = False,
    window: int = 1,
    n_frames: int = 1,
) -> Probes:
    """Return at least 4,096 steps of the world's covering policy, and 40 for each latent.

    Args:
        for_transition: whether they need `later_observations`, which they always have where the graph is
            not linear. The steps are the same either way, so that all models meet the same probes.
        window: the task's. Each probe has that many frames of its episode up to its own.
        n_frames: how many of those the observations hold.
    """
    graph = None
    if world.graph is not None:
        matrices = None if world.A_s is None or world.A_a is None else (world.A_s, world.A_a)
        graph = Graph(world.graph, world.transition, matrices)
    has_mechanisms = graph is not None and graph.matrices is None
    for_transition = has_mechanisms or (graph is not None and for_transition)
    n_probes = max(MIN_PROBES, PROBES_PER_LATENT * world.n_latents)
    if window > 1:
        return _window_probes(world, rng, n_probes, graph, for_transition, window, n_frames)
    drawn = world.probes(5 * n_probes if has_mechanisms else n_probes, rng)
    rows = _apart(len(drawn.states), rng)[:n_probes] if has_mechanisms else rng.permutation(len(drawn.states))
    latents = drawn.states[rows]
    next_latents = drawn.next_states[rows]
    observations = world.encode(latents)
    noise = world.observation_noise
    return Probes(
        observations=ImageRows(observations) if is_image(world.observation_shape) else observations,
        latents=latents,
        inputs=drawn.inputs[rows],
        next_latents=next_latents,
        graph=graph,
        noisy_observations=observations + rng.normal(0, noise, observations.shape) if noise else None,
        later_observations=as_rows(world.encode(next_latents[len(rows) // 2 :])) if for_transition else None,
    )


def check_history(world: World, window: int) -> None:
    """Raise `UsageError` unless the world has probes with a window of that many frames."""
    if window > 1 and not isinstance(world, SimulatedWorld):
        raise UsageError("A game shows its whole state, so it takes no window. Use window = 1.")
    if window > world.horizon:
        raise UsageError(
            f"A window of {window} frames needs a horizon of at least that, not {world.horizon}."
        )


def _window_probes(
    world: World,
    rng: np.random.Generator,
    n_probes: int,
    graph: Graph | None,
    for_transition: bool,
    window: int,
    n_frames: int,
) -> Probes:
    """No two windows share a frame, and none holds another's next state, which a transition could look up."""
    check_history(world, window)
    assert isinstance(world, SimulatedWorld)
    per_episode = (world.horizon + 1) // (window + 1)
    all_states, all_inputs = world.episodes(math.ceil(n_probes / per_episode), rng)
    shifts = rng.integers(world.horizon + 2 - per_episode * (window + 1), size=len(all_states))
    episodes, places = np.divmod(rng.permutation(len(shifts) * per_episode)[:n_probes], per_episode)
    times = (shifts[episodes] + (window + 1) * places)[:, None] + np.arange(window - n_frames, window)
    states, inputs = all_states[episodes[:, None], times], all_inputs[episodes[:, None], times]
    latents = states[:, -1]
    next_latents = (
        np.full_like(latents, np.nan) if graph is None else graph.transition(latents, inputs[:, -1])
    )
    frames = _encoded(world, states)
    noise = world.observation_noise
    later = None
    if for_transition:
        half = slice(n_probes // 2, None)
        later_frames = np.concatenate([frames[half, 1:], _encoded(world, next_latents[half, None])], axis=1)
        later = _as_windows(later_frames, inputs[half, 1:])
    return Probes(
        observations=_as_windows(frames, inputs[:, :-1]),
        latents=latents,
        inputs=inputs[:, -1],
        next_latents=next_latents,
        graph=graph,
        noisy_observations=_as_windows(rng.normal(frames, noise), inputs[:, :-1]) if noise else None,
        later_observations=later,
    )


def _encoded(world: World, states: Array) -> Any:
    """Return the `(N, n_frames, *observation_shape)` observations of `(N, n_frames, n_latents)` states."""
    return world.encode(np.concatenate(states)).reshape(*states.shape[:2], *world.observation_shape)


def _as_windows(frames: Any, inputs: Array) -> Rows:
    """Return `(N, n_frames, ...)` frames with the inputs between them, or as rows if there is one each."""
    n_rows, n_frames = frames.shape[:2]
    if n_frames == 1:
        return as_rows(frames[:, 0])
    frames = frames.reshape(-1, *frames.shape[2:])
    steps = np.arange(len(frames)).reshape(n_rows, n_frames)[:, :-1]
    return Windows(frames, np.concatenate(np.pad(inputs, ((0, 0), (0, 1), (0, 0)))), frames[1:], steps)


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
