"""The `supervised` reference: a decoder that is trained on the true latents.

It runs as any learner does, in a process of its own and within the task's limits. Its work is bounded by
counts, and never by the clock, so a run repeats.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparse_envs.arrays import Array
from sparse_harness.contract.images import is_image
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.errors import Unsupported
from sparse_harness.tracks.recovery.supervised_networks import ImageNetwork, VectorNetwork

# Training stops once the worst latent's held-out loss is this share of the tolerance.
GOAL_SHARE = 0.4
HELD_OUT_SHARE = 0.05
MIN_STEPS = 20
# Each round takes the learning rate up and down again, and goes on from the weights of the one before.
VECTOR_ROUNDS = (1000, 4000, 12_000)
IMAGE_ROUNDS = (500, 1500, 4000)
VECTOR_BATCH = 128
IMAGE_BATCH = 32
LEARNING_RATE = 0.01
# Errors beyond this many deviations count by their size and not their square, which steadies the training.
SQUARED_UP_TO = 0.3


def learn(problem: Problem, *, latents: Array, tolerance: float) -> Model:
    """Is trained on the true latents, to show what a task's budget and limits allow. Never ranked.

    Args:
        problem: a recording of the covering policy's steps, on which the harness also fits the dynamics.
        latents: `(n_steps, n_latents)`, the true state behind each of its observations.
        tolerance: the task's.
    """
    observations = problem.collect().observations
    goal = GOAL_SHARE * tolerance
    return Model(train_decoder(observations, latents, problem.observation_shape, goal, problem.seed))


def train_decoder(
    observations: Array, latents: Array, shape: tuple[int, ...], goal: float, seed: int
) -> Array | Callable[[Any], Any]:
    """Return a matrix or a network that maps observations to the latents, up to each one's scale and origin.

    Vectors get least squares, and a network only if that misses the goal. The last rows are held out, to
    decide when to stop.

    Args:
        observations, latents: `(N, n_obs)` and `(N, n_latents)`, in the order of their episodes.
        shape: that of one observation before it was made a row.
        goal: the worst latent's squared error, as a share of its variance, at which to stop.
        seed: for the first weights and the batches.

    Raises:
        Unsupported: for fewer than `MIN_STEPS` rows.
    """
    if len(observations) < MIN_STEPS:
        raise Unsupported(f"It needs a budget of at least {MIN_STEPS} steps, since it holds some out.")
    deviations = latents.std(axis=0)
    targets = (latents - latents.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    n_trained = len(targets) - int(HELD_OUT_SHARE * len(targets))
    if is_image(shape):
        return _train_network(observations, targets, n_trained, shape, goal, seed)[0]
    centred = observations - observations.mean(axis=0)
    matrix = np.linalg.lstsq(centred, targets)[0].T
    linear_loss = ((centred @ matrix.T - targets) ** 2).mean(axis=0).max()
    if linear_loss <= goal:
        return matrix
    network, loss = _train_network(observations, targets, n_trained, shape, goal, seed)
    return network if loss < linear_loss else matrix


def _train_network(
    observations: Array, targets: Array, n_trained: int, shape: tuple[int, ...], goal: float, seed: int
) -> tuple[nn.Module, float]:
    """Train on the first `n_trained` rows, and return the network with its worst loss on the others."""
    x = torch.as_tensor(observations, dtype=torch.float32)
    y = torch.as_tensor(targets, dtype=torch.float32)
    images = is_image(shape)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = ImageNetwork(x, y.shape[1], shape) if images else VectorNetwork(x, y.shape[1])
        for n_updates in IMAGE_ROUNDS if images else VECTOR_ROUNDS:
            _train_round(
                network, x[:n_trained], y[:n_trained], n_updates, IMAGE_BATCH if images else VECTOR_BATCH
            )
            with torch.no_grad():
                loss = float(((network(x[n_trained:]) - y[n_trained:]) ** 2).mean(dim=0).max())
            if loss <= goal:
                break
    return network, loss


def _train_round(network: nn.Module, x: Tensor, y: Tensor, n_updates: int, batch_size: int) -> None:
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, n_updates, pct_start=0.1)
    for rows in torch.randint(len(x), (n_updates, batch_size)):
        loss = nn.functional.smooth_l1_loss(network(x[rows]), y[rows], beta=SQUARED_UP_TO)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
