"""Scores a model against an environment, outside any run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import World, ground_truth
from sparse_envs.arguments import check_number
from sparse_envs.arrays import Array
from sparse_envs.dynamics.lagged import LaggedDynamics
from sparse_harness.contract.ledger import Ledger, StepArrays
from sparse_harness.contract.model import Dynamics, Model, check_window, checked_model
from sparse_harness.contract.spec import is_image
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import MissingExtra, UsageError
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.fitting import canonical
from sparse_harness.tracks.recovery.metrics import DEFAULT_TOLERANCE, REASONS, RecoveryOptions
from sparse_harness.tracks.recovery.scoring.features import ConstantLatent
from sparse_harness.tracks.recovery.scoring.judge import N_SAMPLES, Rules, Score, judge
from sparse_harness.tracks.recovery.scoring.probes import Probes, check_history, draw_probes, unmixed
from sparse_harness.tracks.recovery.trials.checks import check_rules, check_wrappers
from sparse_harness.tracks.recovery.trials.play import (
    covering_ledger,
    labelled_steps,
    mean_return,
    world_ledger,
    world_spec,
)
from sparse_harness.tracks.trial import ORACLE, Outcome, Trial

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
        model: what a learner returned. It is scored on whole windows, if it has a `window`.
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
    source: Ledger | Transitions | None = data
    if source is None:
        needed = model.claimed_dynamics is None and model.transition is None and world.A_s is not None
        source = covering_ledger(world, DEFAULT_BUDGET if needed else 0, np.random.default_rng([seed, 1]))
    elif data is not None and (data.observations.shape[1], data.inputs.shape[1]) != (
        world.n_obs,
        world.n_inputs,
    ):
        raise ValueError(
            f"{data} is not from this world, with n_obs={world.n_obs}, n_inputs={world.n_inputs}."
        )
    rules = Rules(check_number("tolerance", tolerance, 0), world.unique_truth)
    check_rules(world, rules)
    scores = judge_in(world, model, source, rules, model.window, rng)[0].scores
    return Score(**{field.name: scores[field.name] for field in fields(Score)})


def judge_in(
    world: World,
    model: Model,
    source: Ledger | Transitions,
    rules: Rules,
    window: int,
    rng: np.random.Generator,
    view: Callable[[Probes], Probes] = lambda probes: probes,
) -> tuple[Outcome, Probes]:
    """Score a model on new probes, as `view` shows them, with any fit made on the steps of `source`."""
    check_window(model, window)
    probes = draw_probes(
        world, rng, for_transition=model.transition is not None, window=window, n_frames=model.window
    )
    outcome = judge(model, view(probes), StepArrays.of(source, model.window), rules, rng)
    if isinstance(world.dynamics, LaggedDynamics):
        outcome.scores.update(REASONS["features_only"].fields())
    return outcome, probes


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
        if isinstance(error, TypeError) and _lacks_truth(task.env):
            raise UsageError(
                f"The task {task.name!r} uses {task.env}, which has no ground truth to score against. "
                "Use a sparse-envs id, or run the learner on it with Problem.from_env."
            ) from None
        kind = MissingExtra if isinstance(error, ImportError) else UsageError
        raise kind(f"The task {task.name!r} cannot be built. {error}") from None


def _lacks_truth(env_id: str) -> bool:
    """Whether the environment can be made without arguments, and then has no ground truth."""
    with suppress(ValueError, TypeError):
        return not hasattr(gym.make(env_id).unwrapped, "_world")
    return False


def task_rules(task: Task, world: World) -> Rules:
    """Return what a task asks of a model of one of its worlds."""
    return Rules(
        RecoveryOptions.of(task).tolerance, RecoveryOptions.of(task).unique_truth and world.unique_truth
    )


def check_world_task(task: Task, seeds: Seeds) -> World:
    """Do as `task_world` does, and also refuse a task that a model can solve without learning anything."""
    world = task_world(task, seeds)
    try:
        check_history(world, RecoveryOptions.of(task).window)
    except UsageError as error:
        raise UsageError(f"The task {task.name!r} cannot be built. {error}") from None
    try:
        check_rules(world, task_rules(task, world))
    except UsageError as error:
        raise UsageError(f"The task {task.name!r} would measure nothing. {error}") from None
    return world


def recovery_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw the world of a run, and open its budget."""
    return world_trial(task, seeds, task_world(task, seeds))


def world_trial(task: Task, seeds: Seeds, world: World) -> Trial:
    """Do as `recovery_trial` does, given the run's world."""
    spec = replace(
        world_spec(world, task.budget),
        n_latents=None if RecoveryOptions.of(task).hide_n_latents else world.n_latents,
        window=RecoveryOptions.of(task).window,
        seed=seeds.learner,
        action_seed=seeds.actions,
    )
    ledger = world_ledger(world, spec, np.random.default_rng(seeds.episodes))

    def judge_on(model: Model, view: Callable[[Probes], Probes] = lambda probes: probes) -> Outcome:
        return _judge(task, seeds, world, ledger, model, view)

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
            labels |= {"graph": world.graph}
        if _has_mechanisms(world) or spec.window > 1:
            labels |= {"next_latents": later, "sensors": world.sensors}
        return Trial(spec, data, partial(_judge, task, seeds, world, data), labels=labels)

    return Trial(spec, ledger, judge_on, {ORACLE: oracle}, labelled)


def _has_mechanisms(world: World) -> bool:
    """Whether the world has a true graph that no matrices describe."""
    return world.graph is not None and world.A_s is None


def _judge(
    task: Task,
    seeds: Seeds,
    world: World,
    source: Ledger | Transitions,
    model: Model,
    view: Callable[[Probes], Probes] = lambda probes: probes,
) -> Outcome:
    """Score a model on the run's probes, as `view` shows them, with any fit made on the steps of `source`."""
    rng = np.random.default_rng(seeds.probes)
    window = RecoveryOptions.of(task).window
    try:
        outcome, probes = judge_in(world, model, source, task_rules(task, world), window, rng, view)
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


# A graph of more could not be read, and its fit would take longer than the scores.
MAX_PICTURED_OBS = 128


def observation_arrays(world: World, probes: Probes) -> dict[str, Any]:
    """Return the first probes' `frames` in a world of images, and otherwise the `observation_model`."""
    if is_image(world.observation_shape):
        return {"frames": world.encode(probes.latents[:N_SAMPLES])}
    return {"observation_model": _observation_model(world, probes)}


def _observation_model(world: World, probes: Probes) -> Array:
    """Return the least-squares model of the first 128 observations, undecoded, in canonical form."""
    before = world.encode(probes.latents)[:, :MAX_PICTURED_OBS]
    after = world.encode(probes.next_latents)[:, :MAX_PICTURED_OBS]
    scale = np.maximum(before.std(axis=0), 1e-300)
    x = np.hstack([before / scale, probes.inputs])
    weights = np.linalg.lstsq(x.T @ x, x.T @ after / scale, rcond=1e-12)[0].T
    state_matrix, action_matrix = np.split(weights, [len(scale)], axis=1)
    return canonical.prune(Dynamics(state_matrix, action_matrix, np.zeros(len(scale))), probes.inputs)
