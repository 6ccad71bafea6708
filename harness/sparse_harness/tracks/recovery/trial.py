"""A run of the recovery track: its world, its budget and its judge."""

from dataclasses import asdict, replace
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import World, ground_truth
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.seeds import Seeds
from sparse_harness.tasks import Task
from sparse_harness.tracks.recovery.judge import Steps, assess
from sparse_harness.tracks.recovery.rollouts import mean_return, world_facts, world_ledger
from sparse_harness.tracks.trial import Outcome, Trial


def task_world(task: Task, seeds: Seeds) -> World:
    """Draw the world of a run."""
    if "world_seed" in task.settings:
        raise UsageError(f"The task {task.name!r} sets world_seed, which each run derives itself. Remove it.")
    try:
        settings: dict[str, Any] = {**task.settings, "world_seed": seeds.world}
        world = ground_truth(gym.make(task.env, **settings))
    except (ValueError, TypeError, ImportError, gym.error.Error) as error:
        raise UsageError(f"The task {task.name!r} cannot be built. {error}") from None
    return world if task.unique_truth else replace(world, unique_truth=False)


def oracle_model(world: World) -> Model:
    """Return the truth as a model."""
    return Model(world.decode, state_matrix=world.A_s, action_matrix=world.A_a)


def recovery_trial(task: Task, seeds: Seeds) -> Trial:
    world = task_world(task, seeds)
    facts = replace(
        world_facts(world, task.budget),
        n_latents=None if task.hide_n_latents else world.n_latents,
        seed=seeds.learner,
        action_seed=seeds.actions,
    )
    ledger = world_ledger(world, facts, np.random.default_rng(seeds.episodes))

    def judge(model: Model) -> Outcome:
        rows = ledger.rows(0, ledger.n_steps)
        data = Steps(*(rows[name] for name in Steps._fields))
        result, arrays = assess(model, world, data, np.random.default_rng(seeds.probes), task.tolerance)
        scores = asdict(result)
        # The policy plays last, so that nothing it sees off the budget can reach the decoder.
        if model.policy is not None:
            scores["eval_return"] = mean_return(world, model.policy, seeds.probes)
            scores["random_return"] = mean_return(world, None, seeds.probes)
        return Outcome(scores, arrays)

    return Trial(facts, ledger, judge, lambda: oracle_model(world))
