"""The rule by which a task with non-linear dynamics enters a suite, on every one of its public worlds."""

import pytest

from sparse_baselines import controls
from sparse_harness import Model, Problem, evaluate, fit_dynamics
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites

SUITE = shipped_suites()["mechanisms"]
CONTROLS = (controls.raw, controls.random_rotation, controls.pca, controls.step_counter, controls.no_change)
SAMPLE = ("action-cyclic", 0)
WORLDS = [
    pytest.param(
        task, index, id=f"{task.name}/{index}", marks=[] if (task.name, index) == SAMPLE else pytest.mark.slow
    )
    for task in SUITE.tasks
    for index in range(SUITE.n_worlds)
]


@pytest.mark.parametrize(("task", "index"), WORLDS)
def test_the_oracle_solves_a_world_and_no_control_does(task, index):
    """A decoder alone is never solved here, so each control also gets its best linear dynamics."""
    seeds = run_seeds(PUBLIC_KEY, task.name, index)
    trial = open_trial(task.model_copy(update={"budget": 5000}), seeds)
    assert trial.references["oracle"]().scores["solved"]
    data = trial.problem().collect()
    for control in CONTROLS:
        model = control(Problem.from_transitions(data, n_latents=trial.spec.n_latents, seed=seeds.learner))
        if model.dynamics is None:
            fitted = fit_dynamics(
                model.decode(data.observations), data.inputs, model.decode(data.next_observations)
            )
            model = Model(model.decoder, **fitted._asdict())
        scores = trial.judge(model).scores
        assert scores["nnz"] is not None and not scores["valid"], control.__name__


@pytest.mark.slow
@pytest.mark.parametrize("task", SUITE.tasks, ids=lambda task: task.name)
def test_supervised_solves_every_world_within_the_tasks_limits(task):
    records = evaluate("supervised", tasks=[task.name], worlds=SUITE.n_worlds)
    verdicts = [(record.status, record.solved, record.reason) for record in records]
    assert verdicts == [("ok", True, None)] * SUITE.n_worlds
