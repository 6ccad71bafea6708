"""A released task never changes, and neither do its worlds, under any NumPy or BLAS."""

import json
from pathlib import Path

import numpy as np
import pytest

from sparse_envs.dynamics.lagged import LaggedDynamics
from sparse_harness.tasks.task import PUBLIC_KEY, Seeds, run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites, shipped_tasks
from sparse_harness.tracks.transfer.trial import task_changes
from sparse_harness.tracks.value.trial import load_truth

PINS = Path(__file__).parents[2] / "fixtures" / "released_tasks.json"


def checksum(array):
    return 0.0 if array is None else float(np.ravel(array) @ np.sin(1 + np.arange(np.size(array))))


def world_parts(task, seeds):
    """Return the arrays that make a world: its matrices, or else its steps and any true values."""
    if task.track == "value":
        data = open_trial(task, seeds).problem().collect()
        return [data.observations, data.actions, data.rewards, data.episodes, *load_truth(task.env)]
    if task.recording:
        data = open_trial(task, seeds).problem().collect()
        return [data.observations, data.inputs, data.next_observations]
    if task.track == "transfer":
        changing = task_changes(task, seeds)
        probes = changing.world.probes(100, np.random.RandomState(0))
        changed = changing.draw(0).transition(probes.states, probes.inputs)
        return [changing.world.encode(probes.states[:3]), *probes, changed]
    world = task_world(task, seeds)
    parts = [world.A_s, world.A_a, world.E, world.encode(np.ones(world.n_latents))]
    if world.A_s is None and world.graph is not None:
        parts += [world.graph, *world.probes(100, np.random.RandomState(0))]
    if isinstance(world.dynamics, LaggedDynamics):
        parts += world.episodes(10, np.random.RandomState(0))
    return parts + [getattr(world, name, None) for name in ("start_factor", "noise_factor", "reward_weights")]


def describe(task, n_worlds=None):
    """For each public world, one number that moves with any entry of any of its arrays."""
    n_worlds = n_worlds or max(suite.n_worlds for suite in shipped_suites().values() if task in suite.tasks)
    worlds = (world_parts(task, run_seeds(PUBLIC_KEY, task.name, index)) for index in range(n_worlds))
    sums = [round(checksum([checksum(part) for part in parts]), 8) for parts in worlds]
    return {"hash": task.hash, "limits": list(task.limits), "worlds": sums}


@pytest.mark.parametrize("n_worlds", [2, pytest.param(None, marks=pytest.mark.slow, id="all")])
@pytest.mark.parametrize("task", shipped_tasks().values(), ids=shipped_tasks())
def test_a_task_and_its_worlds_are_as_released(task, n_worlds, needs_tasks):
    needs_tasks(task.name)
    pinned = json.loads(PINS.read_text())[task.name]
    assert describe(task, n_worlds) == pinned | {
        "worlds": pytest.approx(pinned["worlds"][:n_worlds], abs=1e-6)
    }


def test_the_seeds_are_as_released():
    assert run_seeds(PUBLIC_KEY, "increment-5", 0) == Seeds(
        world=12950506612696090407,
        episodes=4085867285121884006,
        probes=17451335806837125151,
        actions=4543491910115369787,
        learner=81658547,
    )
