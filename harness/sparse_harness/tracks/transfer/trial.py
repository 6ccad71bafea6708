"""One run of the transfer track: the learner's part is that of the recovery track, and the judge differs."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import ground_truth
from sparse_envs.dynamics.changes import CHANGE_ARGUMENTS
from sparse_envs.simulation import SimulatedWorld, changed_world
from sparse_harness.contract.ledger import Ledger, StepArrays
from sparse_harness.contract.model import Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.trials.simulated import task_environment, world_trial
from sparse_harness.tracks.transfer.judge import Changing, judge
from sparse_harness.tracks.trial import ORACLE, Outcome, Trial

ENVS = ("SparseLinear-v0", "SparseMechanisms-v0")
N_ORACLE_STEPS = 10_000


def parent_task(task: Task) -> Task:
    """Return the task of the world before any change, or raise `UsageError` if its world cannot change."""
    if task.recording or task.env.removeprefix("sparse_envs:") not in ENVS:
        raise UsageError(f"The task {task.name!r} needs a world that can change. Use {' or '.join(ENVS)}.")
    if "change_seed" in task.settings:
        raise UsageError(
            f"The task {task.name!r} sets change_seed, which each run derives itself. Remove it."
        )
    settings = {name: value for name, value in task.settings.items() if name not in CHANGE_ARGUMENTS}
    return task.model_copy(update={"settings": settings})


def parent_environment(task: Task, seeds: Seeds) -> gym.Env[Any, Any]:
    """Make the environment in which the learner learns, or raise `UsageError`."""
    return task_environment(parent_task(task), seeds)


def task_changes(task: Task, seeds: Seeds) -> Changing:
    """Draw the world of a run. That and its `draw` raise `UsageError` if the task is at fault."""
    world = ground_truth(parent_environment(task, seeds))
    assert isinstance(world, SimulatedWorld)
    change = {"n_changed": 1} | {
        name: task.settings[name] for name in CHANGE_ARGUMENTS if name in task.settings
    }
    if change["n_changed"] == 0:
        raise UsageError(f"The task {task.name!r} has nothing to repair. Use n_changed = 1 or more.")

    def draw(seed: int) -> SimulatedWorld:
        try:
            return changed_world(world, seeds.world, change_seed=seed, **change)
        except ValueError as error:
            raise UsageError(f"The task {task.name!r} cannot be built. {error}") from None

    return Changing(world, draw)


def transfer_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw the world of a run, and open its budget."""
    changing = task_changes(task, seeds)
    world = changing.world
    usual = world_trial(parent_task(task), seeds, world)

    def judge_on(source: Ledger | Transitions, model: Model, *, plans: bool = True) -> Outcome:
        steps = StepArrays.of(source, 1)
        return judge(model, changing, steps, np.random.default_rng(seeds.probes), plans=plans)

    def oracle() -> Outcome:
        """The true latents and the true old dynamics, which the harness adapts as it does any model."""
        rng = np.random.default_rng(seeds.episodes)
        states, inputs = world.episodes(N_ORACLE_STEPS // world.horizon, rng)
        steps = StepArrays(*map(np.concatenate, (states[:, :-1], inputs, states[:, 1:])))
        model = Model(np.eye(world.n_latents), transition=world.transition)
        return judge(model, replace(changing, shows_latents=True), steps, np.random.default_rng(seeds.probes))

    def labelled() -> Trial:
        assert usual.labelled is not None
        trial = usual.labelled()
        return replace(trial, judge=partial(judge_on, trial.source))

    return replace(
        usual,
        judge=partial(judge_on, usual.source),
        judge_table=partial(judge_on, usual.source, plans=False),
        references={ORACLE: oracle},
        labelled=labelled,
    )
