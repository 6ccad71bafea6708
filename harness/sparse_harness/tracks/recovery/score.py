"""Scores a model against an environment, outside any run."""

from dataclasses import fields
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import ground_truth
from sparse_envs.arguments import check_number
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.tracks.recovery.idle_models import check_rules
from sparse_harness.tracks.recovery.judge import Rules, Score, judge
from sparse_harness.tracks.recovery.metrics import DEFAULT_TOLERANCE
from sparse_harness.tracks.recovery.probes import draw_probes
from sparse_harness.tracks.recovery.rollouts import covering_ledger
from sparse_harness.tracks.recovery.wrappers import check_wrappers

DEFAULT_BUDGET = 10_000


def score(
    model: Model,
    env: gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any],
    *,
    data: Transitions | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    seed: int = 0,
) -> Score:
    """Score a model in this process, against any environment that has a ground truth.

    Args:
        model: what a learner returned.
        env: a single or vector environment of `sparse_envs`.
        data: the steps on which to fit a model that has no matrices. By default, 10,000 steps of the
            world's covering policy.
        tolerance: the most that any latent's `rec_loss` and `fit_loss` may be in a `valid` model.
        seed: fixes the held-out steps on which the model is scored.

    Raises:
        InvalidModel: for a wrong shape, a value that is not finite, or a decoder that looks at its batch.
        ValueError: for a wrapper that changes observations or actions, data from another world, or a
            tolerance under which a model that does nothing would be solved.
    """
    model = checked_model(model)
    world = ground_truth(env)
    check_wrappers(env, whole_steps=False)
    rng = np.random.default_rng(seed)
    steps: Transitions | StepArrays | None = data
    if steps is None:
        needed = model.claimed_dynamics is None and model.transition is None and world.A_s is not None
        steps = covering_ledger(
            world, DEFAULT_BUDGET if needed else 0, np.random.default_rng([seed, 1])
        ).steps()
    elif (steps.observations.shape[1], steps.inputs.shape[1]) != (world.n_obs, world.n_inputs):
        raise ValueError(
            f"{data} is not from this world, with n_obs={world.n_obs}, n_inputs={world.n_inputs}."
        )
    rules = Rules(check_number("tolerance", tolerance, 0), world.unique_truth)
    check_rules(world, rules)
    probes = draw_probes(world, rng, for_transition=model.transition is not None)
    scores = judge(model, probes, steps, rules, rng).scores
    return Score(**{field.name: scores[field.name] for field in fields(Score)})
