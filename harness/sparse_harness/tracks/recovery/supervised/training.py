"""The one training loop of the `supervised` reference. Its work is bounded by counts, so a run repeats."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import nn

from sparse_envs.arrays import Array

HELD_OUT_SHARE = 0.05
# Errors beyond this many deviations count by their size and not their square, which steadies the training.
SQUARED_UP_TO = 0.3


class Schedule(NamedTuple):
    """How long to train.

    Attributes:
        rounds: the updates in each. A round takes the learning rate up and down again, and goes on from the
            weights of the one before.
        spare_round: the updates of one more, which is taken only if the error is still over twice the goal.
    """

    rounds: tuple[int, ...]
    batch_size: int
    learning_rate: float = 0.01
    spare_round: int = 0


def train(
    build: Callable[[torch.Tensor], nn.Module],
    arguments: list[Array],
    targets: Array,
    schedule: Schedule,
    goal: float,
    seed: int,
) -> tuple[nn.Module, float]:
    """Return the best round's network, and its worst column's squared error on the held-out last rows.

    Args:
        build: makes the network, given the first of its arguments.
        arguments, targets: what the network takes and should give, with a row for each example.
        goal: the error at which to leave out the remaining rounds.
        seed: for the first weights and the batches.
    """
    *parts, y = (torch.as_tensor(array, dtype=torch.float32) for array in (*arguments, targets))
    n_trained = len(y) - int(HELD_OUT_SHARE * len(y))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build(parts[0])
        trained = []
        for number, n_updates in enumerate(filter(None, (*schedule.rounds, schedule.spare_round)), 1):
            optimiser = torch.optim.Adam(network.parameters(), fused=True)
            rates = torch.optim.lr_scheduler.OneCycleLR(
                optimiser, schedule.learning_rate, n_updates, pct_start=0.1
            )
            for rows in torch.randint(n_trained, (n_updates, schedule.batch_size)):
                predicted = network(*(part[rows] for part in parts))
                optimiser.zero_grad()
                nn.functional.smooth_l1_loss(predicted, y[rows], beta=SQUARED_UP_TO).backward()
                optimiser.step()
                rates.step()
            with torch.no_grad():
                errors = network(*(part[n_trained:] for part in parts)) - y[n_trained:]
            loss = float((errors**2).mean(dim=0).max())
            trained.append((deepcopy(network), loss))
            if loss <= (goal if number < len(schedule.rounds) else 2 * goal):
                break
    return min(trained, key=lambda each: each[1])  # A long round can fit the training rows too well.
