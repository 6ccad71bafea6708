"""The paper's loop, with a repaired objective, agent and curiosity."""

import numpy as np

from sparse_baselines._shared.variates import check_components
from sparse_baselines.curious.agent import ExpectedError, RepairedAgent
from sparse_baselines.curious.annealed_model import AnnealedModel
from sparse_baselines.curious.loop import MAX_COLUMNS, Buffer, check_columns, steps_per_update, train
from sparse_envs import check_count, check_flag, check_number
from sparse_harness import Model, Problem

N_UPDATES = 50
MAX_EPISODES_PER_UPDATE = 200
UPDATES_PER_ROUND = 3


def learn_plus(
    problem: Problem,
    *,
    curiosity: float = 10.0,
    reward_weight: float = 1.0,
    n_restarts: int = 8,
    n_annealing_steps: int = 300,
    policy_learning_rate: float = 0.1,
    discount: float = 0.8,
    buffer_size: int = 20_000,
    n_components: int | None = None,
    sparsity: bool = True,
) -> Model:
    """Volodin's loop, repaired: a log-determinant penalty, annealed restarts, and curiosity that lasts.

    Args:
        curiosity: the weight of the model's expected error in the agent's reward.
        reward_weight: the weight of the world's own reward. At 0 the agent is only curious. The
            defaults suit rewards of about 1 a step.
        n_restarts: the decoders that are annealed side by side in the last round.
        n_annealing_steps: the length of one annealing.
        policy_learning_rate: of the agent.
        discount: the agent's own, if it is below the problem's. A short view steadies REINFORCE.
        buffer_size: the steps that are kept for fitting.
        n_components: how many principal components the decoder reads, up to 256. It keeps their best
            predicted mixtures. With this setting, observations too wide for the agent are played uniformly.
        sparsity: without it, the model stays in the white basis of the first stage, with every entry.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: beyond 128 features or 1,024 inputs, or if the observations never change. Without
            `n_components`, also beyond 1,024 observations and inputs together.
    """
    check_components(n_components)
    if n_components is None or problem.n_inputs > MAX_COLUMNS:
        check_columns(problem)
    curiosity = check_number("curiosity", curiosity, 0, 1e6)
    reward_weight = check_number("reward_weight", reward_weight, 0, 1e6)
    rng = np.random.default_rng(problem.seed)
    is_too_wide = problem.n_obs + problem.n_inputs > MAX_COLUMNS  # Curiosity costs the cube of their number.
    buffer = None if is_too_wide else Buffer(problem, buffer_size, rng)
    model = AnnealedModel(
        problem.n_obs,
        problem.n_latents,
        rng,
        n_restarts=check_count("n_restarts", n_restarts, 1, 1024),
        n_steps=check_count("n_annealing_steps", n_annealing_steps, 1, 1_000_000),
        n_components=n_components,
        sparsity=check_flag("sparsity", sparsity),
        starts=None if buffer is None else buffer.starts,
    )
    agent = RepairedAgent(
        model.decoder,
        np.zeros((problem.n_actions, len(model.decoder) + 1)),
        learning_rate=check_number("policy_learning_rate", policy_learning_rate, 0, 10),
        discount=min(check_number("discount", discount, 0, 1), problem.discount),
        rng=rng,
    )
    if buffer is None:
        problem.log(**model.refit(problem.collect(), 1.0))
        return Model(model.decoder, **model.dynamics()._asdict(), refit=True)
    expected_error = ExpectedError(problem.n_obs, problem.n_inputs)
    return train(
        problem,
        agent,
        model,
        buffer,
        lambda batch: reward_weight * batch.rewards + curiosity * expected_error(batch),
        steps_per_update=steps_per_update(problem, N_UPDATES, MAX_EPISODES_PER_UPDATE),
        updates_per_round=UPDATES_PER_ROUND,
        refit=True,
    )
