"""The rule by which a task with a memory enters a suite, on every one of its public worlds."""

import numpy as np
import pytest

from sparse_baselines import controls
from sparse_harness import Model, Problem, evaluate, score_features
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.recovery.metrics import RecoveryOptions
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import load_suite

SUITE = load_suite("memory")
LADDER = [task for task in SUITE.tasks if task.ladder == "hidden"]
CONTROLS = (controls.raw, controls.random_rotation, controls.pca, controls.step_counter, controls.no_change)


def on_worlds(tasks):
    return pytest.mark.parametrize(
        ("task", "seeds"),
        [
            pytest.param(
                task,
                run_seeds(PUBLIC_KEY, task.name, index),
                id=f"{task.name}/{index}",
                marks=pytest.mark.slow if index or task != tasks[0] else [],
            )
            for task in tasks
            for index in range(SUITE.n_worlds)
        ],
    )


@on_worlds(LADDER)
def test_the_oracle_solves_a_world_and_no_control_does(task, seeds):
    trial = open_trial(task.model_copy(update={"budget": 5000}), seeds)
    assert trial.references["oracle"]().scores["solved"]
    data = trial.problem().collect()
    for control in CONTROLS:
        model = control(Problem.from_transitions(data, n_latents=trial.spec.n_latents, seed=seeds.learner))
        assert not trial.judge(model).scores["valid"], control.__name__


@on_worlds(LADDER)
def test_no_function_of_one_frame_is_accurate(task, seeds):
    """A frame shows no more than its sensors do. These are read with labels, through random features too."""
    world, rng = task_world(task, seeds), np.random.default_rng(0)
    states = world.probes(20_000, rng).states
    sensed = states @ world.sensors.T
    bent = np.tanh(sensed @ rng.normal(size=(sensed.shape[1], 100)) + rng.normal(size=100))
    loss = score_features(np.hstack([sensed, bent]), states).rec_loss
    assert loss > 2 * RecoveryOptions.of(task).tolerance


@pytest.mark.slow
@pytest.mark.parametrize("task", LADDER, ids=lambda task: task.name)
def test_supervised_solves_every_world_within_the_tasks_limits(task):
    records = evaluate("supervised", tasks=[task.name], worlds=SUITE.n_worlds)
    verdicts = [(record.status, record.solved, record.reason) for record in records]
    assert verdicts == [("ok", True, None)] * SUITE.n_worlds


@on_worlds([task for task in SUITE.tasks if task not in LADDER])
def test_on_the_published_tasks_only_the_features_are_scored(task, seeds):
    trial = open_trial(task, seeds)
    truth, raw = trial.references["oracle"]().scores, trial.judge(Model(np.eye(trial.spec.n_obs))).scores
    assert truth["mcc"] == pytest.approx(1) and raw["mcc"] < 0.75
    assert truth["reason_code"] == raw["reason_code"] == "features_only"
