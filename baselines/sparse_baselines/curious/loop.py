"""The training loop: the agent plays, curiosity rewards it, and the sparse model is refitted."""

from collections.abc import Callable
from typing import Protocol

from gymnasium.spaces import Discrete

from sparse_baselines.curious.agent import Agent, count_episodes
from sparse_baselines.curious.buffer import Buffer
from sparse_envs.arrays import Array
from sparse_harness import Dynamics, Model, Problem, Transitions, Unsupported

MIN_ROUNDS = 10
# Stands in for the length of an episode where the environment does not give one.
USUAL_HORIZON = 100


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
