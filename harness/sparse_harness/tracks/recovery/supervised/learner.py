"""The `supervised` reference: a decoder, and where it takes one a transition, trained on the true latents.

It runs as any learner does, in a process of its own and within the task's limits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import is_image
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import Windows, flat_rows, spans
from sparse_harness.errors import Unsupported
from sparse_harness.tracks.recovery.supervised.networks import (
    DeepNetwork,
    ImageNetwork,
    MechanismNetworks,
    VectorNetwork,
)
from sparse_harness.tracks.recovery.supervised.training import Schedule, train

# Training stops once the worst latent's held-out loss is this share of the tolerance.
GOAL_SHARE = 0.4
# Beside a transition, the two share the tolerance.
DEEP_GOAL_SHARE = 0.7
TRANSITION_GOAL_SHARE = 0.15
MIN_STEPS = 20
VECTORS = Schedule((1000, 4000, 12_000), 128)
IMAGES = Schedule((500, 1500, 4000), 32, spare_round=8000)
DEEP = Schedule((2500, 4000, 18_000), 384, 0.007)
# A transition takes the states before a step, so fewer of those after it are shown to its decoder.
ONE_LATER_STATE_IN = 4
SMALL_ERROR = 0.05


def learn(
    problem: Problem,
    *,
    latents: Array,
    tolerance: float,
    next_latents: Array | None = None,
    graph: BoolArray | None = None,
    sensors: Array | None = None,
) -> Model:
    """Is trained on the true latents, to show what a task's budget and limits allow. Never ranked.

    Args:
        problem: a recording of the covering policy's steps, on which the harness fits linear dynamics.
        latents: `(n_steps, n_latents)`, the true state behind each of its observations.
        tolerance: the task's.
        next_latents: the true state after each step, where there is a `graph` or a window.
        graph: the world's, where the dynamics are not linear. It then trains a transition too.
        sensors: the directions of the state that a frame shows, if it does not show all.
    """
    data = problem.collect()
    if len(data) < MIN_STEPS:
        raise Unsupported(f"It needs a budget of at least {MIN_STEPS} steps, since it holds some out.")
    if next_latents is not None and problem.window > 1:
        return _with_window(problem, data, latents, next_latents, graph, sensors, tolerance)
    if next_latents is not None and graph is not None:
        transition, goal = _train_transition(data, latents, next_latents, graph, tolerance, problem.seed)
        observations = np.vstack([data.next_observations[::ONE_LATER_STATE_IN], data.observations])
        states = _standardised(np.vstack([next_latents[::ONE_LATER_STATE_IN], latents]), latents)
        decoder = _exact_decoder(observations, states, data.observation_shape, goal, problem.seed)
        return Model(decoder, transition=transition)
    goal = GOAL_SHARE * tolerance
    targets = _standardised(latents, latents)
    return Model(train_decoder(data.observations, targets, problem.observation_shape, goal, problem.seed))


def _with_window(
    problem: Problem,
    data: Transitions,
    latents: Array,
    next_latents: Array,
    graph: BoolArray | None,
    sensors: Array | None,
    tolerance: float,
) -> Model:
    """Read what each frame shows of the state, and then the state from a window of those readings."""
    goal = GOAL_SHARE * tolerance
    read = Model(np.eye(problem.n_obs))
    if sensors is not None or is_image(data.observation_shape):
        shown = latents if sensors is None else latents @ sensors.T
        targets = _standardised(shown, shown)
        read = Model(
            train_decoder(data.observations, targets, data.observation_shape, goal / 4, problem.seed)
        )
    steps = spans(data.continues(), problem.window - 1)
    if len(steps) < MIN_STEPS:
        raise Unsupported(f"It needs at least {MIN_STEPS} whole windows, since it holds some out.")
    before, after = (
        np.vstack([*map(read.decode, np.array_split(rows, 20))])
        for rows in (data.observations, data.next_observations)
    )
    rows = Windows(before, data.inputs, after, steps)[:]
    states = _standardised(next_latents[steps[:, -1]], latents)
    transition = None
    if graph is None:
        head = Model(train_decoder(rows, states, rows.shape[1:], goal, problem.seed))
    else:
        transition, goal = _train_transition(data, latents, next_latents, graph, tolerance, problem.seed)
        head = Model(_exact_decoder(rows, states, rows.shape[1:], goal, problem.seed))

    def decode(frames: Array, inputs: Array) -> Array:
        readings = read.decode(np.concatenate(frames)).reshape(*frames.shape[:2], -1)
        return head.decode(flat_rows(readings, inputs))

    return Model(decode, window=problem.window, transition=transition)


def train_decoder(
    observations: Array, targets: Array, shape: tuple[int, ...], goal: float, seed: int
) -> Array | Callable[[Any], Any]:
    """Return a matrix or a network that maps observations to the targets. A matrix leaves their origin.

    Vectors get least squares, and a network only if that misses the goal. The last rows are held out, to
    decide when to stop.

    Args:
        observations, targets: `(N, n_obs)`, and the `(N, n_latents)` latents at mean 0 and variance 1.
        shape: that of one observation before it was made a row.
        goal: the worst latent's squared error, as a share of its variance, at which to stop.
        seed: for the first weights and the batches.
    """
    n_latents = targets.shape[1]
    if is_image(shape):
        build = partial(ImageNetwork, n_latents=n_latents, shape=shape)
        return train(build, [observations], targets, IMAGES, goal, seed)[0]
    centred = observations - observations.mean(axis=0)
    matrix = np.linalg.lstsq(centred, targets)[0].T
    linear_loss = ((centred @ matrix.T - targets) ** 2).mean(axis=0).max()
    if linear_loss <= goal:
        return matrix
    network, loss = train(
        partial(VectorNetwork, n_latents=n_latents), [observations], targets, VECTORS, goal, seed
    )
    return network if loss < linear_loss else matrix


def _train_transition(
    data: Transitions, latents: Array, next_latents: Array, graph: BoolArray, tolerance: float, seed: int
) -> tuple[torch.nn.Module, float]:
    """Return a transition that is trained on the true states, and the loss that its decoder may have."""
    before = _standardised(latents, latents)
    after = _standardised(next_latents, latents)
    transition, _ = train(
        lambda _: MechanismNetworks(torch.tensor(graph)),
        [before, data.inputs],
        after,
        VECTORS,
        TRANSITION_GOAL_SHARE * tolerance,
        seed,
    )
    exact = Model(np.eye(len(graph)), transition=transition)
    magnification = _magnification(exact, before[:1000], data.inputs[:1000], seed)
    return transition, DEEP_GOAL_SHARE * tolerance / max(1.0, magnification)


def _exact_decoder(
    observations: Array, states: Array, shape: tuple[int, ...], goal: float, seed: int
) -> Array | Callable[[Any], Any]:
    """Do as `train_decoder` does, but for vectors with the deeper network that a transition needs."""
    if is_image(shape):
        return train_decoder(observations, states, shape, goal, seed)
    return train(partial(DeepNetwork, n_latents=states.shape[1]), [observations], states, DEEP, goal, seed)[0]


def _magnification(model: Model, states: Array, inputs: Array, seed: int) -> float:
    """Return the most by which a step multiplies a small squared error in the states."""
    blurred = np.random.default_rng(seed).normal(states, SMALL_ERROR)
    changes = model.predict(blurred, inputs) - model.predict(states, inputs)
    return float((changes**2).mean(axis=0).max() / SMALL_ERROR**2)


def _standardised(values: Array, latents: Array) -> Array:
    deviations = latents.std(axis=0)
    return (values - latents.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
