"""A run of the recovery track: its world, its budget and its judge."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import World, ground_truth
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import MissingExtra, UsageError
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.features import ConstantLatent
from sparse_harness.tracks.recovery.idle_models import check_rules
from sparse_harness.tracks.recovery.judge import Rules, judge
from sparse_harness.tracks.recovery.metrics import RecoveryOptions
from sparse_harness.tracks.recovery.picture_arrays import observation_arrays
from sparse_harness.tracks.recovery.probes import Probes, draw_probes, unmixed
from sparse_harness.tracks.recovery.rollouts import labelled_steps, mean_return, world_ledger, world_spec
from sparse_harness.tracks.recovery.wrappers import check_wrappers
from sparse_harness.tracks.trial import ORACLE, Outcome, Trial


def task_world(task: Task, seeds: Seeds) -> World:
    """Draw the world of a run, or raise `UsageError` if the task does not describe one."""
    return ground_truth(task_environment(task, seeds))


def task_environment(task: Task, seeds: Seeds) -> gym.Env[Any, Any]:
    """Make the environment of that world, or raise `UsageError` likewise."""
    if task.recording:
        raise UsageError(f"The task {task.name!r} is a recording, so it has no environment.")
    if "world_seed" in task.settings:
        raise UsageError(f"The task {task.name!r} sets world_seed, which each run derives itself. Remove it.")
    if "max_episode_steps" in task.settings:  # gym.make would take it, and no run would obey it.
        raise UsageError(f"The task {task.name!r} sets max_episode_steps. Use horizon instead.")
    settings: dict[str, Any] = {**task.settings, "world_seed": seeds.world}
    try:
        env = gym.make(task.env, **settings)
        ground_truth(env)  # It refuses an environment that has none.
        check_wrappers(env, whole_steps=True)
        return env
    except (ValueError, TypeError, ImportError, gym.error.Error) as error:
        if isinstance(error, TypeError) and "argument 'world_seed'" in str(error):
            raise UsageError(
                f"The task {task.name!r} uses {task.env}, which has no ground truth to score against. "
                "Use a sparse-envs id, or run the learner on it with Problem.from_env."
            ) from None
        kind = MissingExtra if isinstance(error, ImportError) else UsageError
        raise kind(f"The task {task.name!r} cannot be built. {error}") from None


def task_rules(task: Task, world: World) -> Rules:
    """Return what a task asks of a model of one of its worlds."""
    return Rules(
        RecoveryOptions.of(task).tolerance, RecoveryOptions.of(task).unique_truth and world.unique_truth
    )


def check_world_task(task: Task, seeds: Seeds) -> World:
    """Do as `task_world` does, and also refuse a task that a model can solve without learning anything."""
    world = task_world(task, seeds)
    try:
        check_rules(world, task_rules(task, world))
    except UsageError as error:
        raise UsageError(f"The task {task.name!r} would measure nothing. {error}") from None
    return world


def recovery_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw the world of a run, and open its budget."""
    world = task_world(task, seeds)
    spec = replace(
        world_spec(world, task.budget),
        n_latents=None if RecoveryOptions.of(task).hide_n_latents else world.n_latents,
        seed=seeds.learner,
        action_seed=seeds.actions,
    )
    ledger = world_ledger(world, spec, np.random.default_rng(seeds.episodes))

    def judge_on(model: Model, view: Callable[[Probes], Probes] = lambda probes: probes) -> Outcome:
        return _judge(task, seeds, world, ledger.steps(), model, view)

    def oracle() -> Outcome:
        dynamics: dict[str, Any] = {"state_matrix": world.A_s, "action_matrix": world.A_a}
        if _has_mechanisms(world):
            dynamics = {"transition": world.transition}
        if world.invertible:
            return judge_on(Model(world.decode, **dynamics))
        # Nothing undoes this encoder, so the oracle is shown the latents themselves.
        return judge_on(Model(np.eye(world.n_latents), **dynamics), unmixed)

    def labelled() -> Trial:
        data, latents, later = labelled_steps(world, task.budget, np.random.default_rng(seeds.episodes))
        labels: dict[str, Any] = {"latents": latents, "tolerance": RecoveryOptions.of(task).tolerance}
        if _has_mechanisms(world):
            labels |= {"next_latents": later, "graph": world.graph}
        return Trial(spec, data, partial(_judge, task, seeds, world, data), labels=labels)

    return Trial(spec, ledger, judge_on, {ORACLE: oracle}, labelled)


def _has_mechanisms(world: World) -> bool:
    """Whether the world has a true graph that no matrices describe."""
    return world.graph is not None and world.A_s is None


def _judge(
    task: Task,
    seeds: Seeds,
    world: World,
    data: Transitions | StepArrays,
    model: Model,
    view: Callable[[Probes], Probes] = lambda probes: probes,
) -> Outcome:
    """Score a model on the run's probes, as `view` shows them, with any fit made on `data`."""
    rng = np.random.default_rng(seeds.probes)
    probes = draw_probes(world, rng, for_transition=model.transition is not None)
    try:
        outcome = judge(model, view(probes), data, task_rules(task, world), rng)
    except ConstantLatent as error:
        raise UsageError(
            f"The task {task.name!r} is at fault. {error} Let an action or some noise move it."
        ) from None
    scores = outcome.scores
    # The policy plays last, so that nothing it sees off the budget can reach the decoder.
    if model.policy is not None:
        scores["eval_return"] = mean_return(world, model.policy, seeds.probes)
        scores["random_return"] = mean_return(world, None, seeds.probes)
    return Outcome(scores, outcome.arrays and outcome.arrays | observation_arrays(world, probes))
