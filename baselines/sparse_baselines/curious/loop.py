"""The training loop and its replay buffer: the agent plays, is rewarded, and the model is refitted."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from gymnasium.spaces import Discrete

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.resting_point import episode_starts
from sparse_baselines.curious.agent import Agent, count_episodes
from sparse_envs import check_count
from sparse_harness import Dynamics, Model, Problem, Transitions, Unsupported

_MAX_STARTS = 1000

MIN_ROUNDS = 10
# Stands in for the length of an episode where the environment does not give one.
USUAL_HORIZON = 100

# The largest problems that the learners take. Each of their steps costs the cube of these sizes.
MAX_COLUMNS = 1024
MAX_FEATURES = 128


class Buffer:
    """A uniform sample of all the steps ever added, so that early, exploratory ones stay in it.

    Args:
        size: the most steps that it holds.

    Raises:
        ValueError: if `size` is not a whole number above 0.
    """

    def __init__(self, problem: Problem, size: int, rng: np.random.Generator) -> None:
        n_obs = problem.n_obs
        n_inputs = problem.n_inputs
        size = min(check_count("buffer_size", size, 1), problem.budget)
        self.n_seen = 0
        self._rows = np.empty((size, 2 * n_obs + n_inputs))
        self._cuts = [n_obs, n_obs + n_inputs]
        self._starts = np.empty((0, n_obs))
        self._rng = rng

    def add(self, batch: Transitions) -> None:
        """Reservoir sampling: once the buffer is full, step `k` replaces a row with chance `size / k`."""
        size = len(self._rows)
        numbers = self.n_seen + np.arange(len(batch))
        places = np.where(numbers < size, numbers, self._rng.integers(numbers + 1))
        kept = places < size
        rows = np.hstack([batch.observations, batch.inputs, batch.next_observations])
        self._rows[places[kept]] = rows[kept]
        self.n_seen += len(batch)
        if len(self._starts) < _MAX_STARTS:
            self._starts = np.vstack([self._starts, episode_starts(batch)])

    def starts(self) -> Array:
        """Return the first observations of the early episodes, which a sample does not show."""
        return self._starts

    def sample(self) -> Transitions:
        """Return the rows, in no order."""
        return Transitions(*np.hsplit(self._rows[: self.n_seen].copy(), self._cuts))


class SparseModel(Protocol):
    """A decoder, and a sparse model of its features."""

    decoder: Array

    def refit(self, data: Transitions, progress: float) -> dict[str, float]:
        """Train on `data`, with `progress` of the budget spent, and return the metrics to log."""

    def dynamics(self) -> Dynamics:
        """Return the model of the decoder's features, as of the last refit."""


def train(
    problem: Problem,
    agent: Agent,
    model: SparseModel,
    buffer: Buffer,
    reward: Callable[[Transitions], Array],
    *,
    steps_per_update: int,
    updates_per_round: int,
    refit: bool = False,
) -> Model:
    """Spend what is left of the budget, and return the decoder, its dynamics and the greedy policy.

    Each batch trains the policy once, so the policy never learns from steps played before a refit.

    Args:
        reward: gives the agent's `(n_steps,)` rewards for a batch.
        steps_per_update: the size of a batch.
        updates_per_round: the most batches between two refits.
        refit: whether to leave the graph that is scored to the harness, as for `Model`.
    """
    n_steps = problem.remaining
    acting = _has_discrete_actions(problem)
    if not acting or not n_steps:
        buffer.add(problem.collect())
        data = buffer.sample()
        for number in range(1, MIN_ROUNDS + 1):
            problem.log(**model.refit(data, number / MIN_ROUNDS))
    updates_per_round = max(1, min(updates_per_round, n_steps // steps_per_update // MIN_ROUNDS))
    while problem.remaining:
        for _ in range(updates_per_round):
            if problem.remaining:
                batch = problem.collect(min(steps_per_update, problem.remaining), policy=agent.act)
                rewards = reward(batch)
                problem.log(
                    train_loss=agent.update(batch, rewards),
                    train_return=rewards.sum() / count_episodes(batch),
                    eval_return=batch.rewards.sum() / count_episodes(batch),
                )
                buffer.add(batch)
        data = buffer.sample()
        problem.log(**model.refit(data, 1 - problem.remaining / n_steps))
        agent.follow(model.decoder, data)
    policy = agent.act_greedily if acting else None
    return Model(model.decoder, **model.dynamics()._asdict(), policy=policy, refit=refit)


def steps_per_update(problem: Problem, n_updates: int, most_episodes: int) -> int:
    """Return the steps, in whole episodes and at most `most_episodes`, that leave room for `n_updates`."""
    horizon = problem.horizon or USUAL_HORIZON
    return horizon * max(1, min(most_episodes, problem.remaining // n_updates // horizon))


def _has_discrete_actions(problem: Problem) -> bool:
    """A softmax policy needs them. Box actions are played uniformly, and a recording is only read."""
    try:
        return isinstance(problem.env.action_space, Discrete)
    except Unsupported:
        return False


def check_columns(problem: Problem) -> None:
    """Raise `Unsupported` if `problem` has over 1,024 observations and inputs together."""
    if problem.n_obs + problem.n_inputs > MAX_COLUMNS:
        raise Unsupported(
            f"There are {problem.n_obs:,} observations and {problem.n_inputs:,} inputs, and the most is "
            f"{MAX_COLUMNS:,} together. Reduce the observations first, with PCA for instance."
        )


def check_features(n_features: int) -> int:
    """Return `n_features`, or raise `Unsupported` if it is over 128."""
    if n_features > MAX_FEATURES:
        raise Unsupported(
            f"There are {n_features:,} features, and the most is {MAX_FEATURES}. Give a smaller n_latents."
        )
    return n_features
