"""The rule by which a task with linear dynamics enters a suite, on every one of its public worlds."""

from pathlib import Path

import numpy as np
import pytest

from sparse_baselines import controls
from sparse_harness import Model, Problem, evaluate, load_records
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.recovery.metrics import RecoveryOptions
from sparse_harness.tracks.recovery.scoring.judge import judge
from sparse_harness.tracks.recovery.scoring.probes import draw_probes
from sparse_harness.tracks.recovery.trials.play import covering_ledger
from sparse_harness.tracks.recovery.trials.simulated import task_rules, task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites

LEADERBOARDS = Path(__file__).parents[3] / "leaderboards"
CONTROLS = (controls.raw, controls.random_rotation, controls.pca, controls.step_counter, controls.no_change)
TASKS = {
    task.name: (task, suite.n_worlds)
    for suite in shipped_suites().values()
    for task in suite.tasks
    if suite.track == "recovery" and suite.name not in ("mechanisms", "memory") and not task.recording
}
NOT_LINEAR = [name for name, (task, _) in TASKS.items() if task.settings.get("mixing", "linear") != "linear"]


def is_sampled(task, index):
    """The quick tests take the first world of each task, but for the largest and those high on a ladder."""
    is_large = task.budget > 10_000 or task.name in ("linear-50", "sprites-1")
    return index == 0 and not is_large and task.rung in (None, 1)


WORLDS = [
    pytest.param(task, index, id=f"{name}/{index}", marks=[] if is_sampled(task, index) else pytest.mark.slow)
    for name, (task, n_worlds) in TASKS.items()
    for index in range(n_worlds)
]


@pytest.mark.parametrize(("task", "index"), WORLDS)
def test_the_oracle_and_the_refitted_truth_solve_a_world_and_no_control_does(task, index):
    """All share one budget of the covering policy's data: uniform play, or better where there is a lock."""
    seeds = run_seeds(PUBLIC_KEY, task.name, index)
    world = task_world(task, seeds)
    data = covering_ledger(world, task.budget, np.random.default_rng(seeds.episodes)).history()
    rng = np.random.default_rng(seeds.probes)
    probes = draw_probes(world, rng)

    def is_solved(model):
        return judge(model, probes, data, task_rules(task, world), rng).scores["solved"]

    assert open_trial(task, seeds).references["oracle"]().scores["solved"]
    # Images have no true decoder. The supervised one stands in for it, and is refitted on the same data.
    assert is_solved(Model(world.decode)) if world.invertible else task.name in NOT_LINEAR
    n_latents = None if RecoveryOptions.of(task).hide_n_latents else world.n_latents
    for control in CONTROLS:
        problem = Problem.from_transitions(data, n_latents=n_latents, seed=seeds.learner)
        assert not is_solved(control(problem)), control.__name__


@pytest.mark.parametrize(
    ("name", "n_worlds"),
    [
        pytest.param("curved-2", 1, id="sample"),
        *(pytest.param(name, TASKS[name][1], id=name, marks=pytest.mark.slow) for name in NOT_LINEAR),
    ],
)
def test_supervised_undoes_a_mixing_that_is_not_linear_within_the_tasks_limits(name, n_worlds):
    records = evaluate("supervised", tasks=[name], worlds=n_worlds)
    verdicts = [(record.status, record.solved, record.reason) for record in records]
    assert verdicts == [("ok", True, None)] * n_worlds


@pytest.mark.parametrize("suite", ["core", "frontier", "paper"])
def test_no_control_solves_a_world_in_its_published_runs(suite):
    for control in CONTROLS:
        records = load_records(LEADERBOARDS / suite / control.__name__.replace("_", "-") / "records.jsonl")
        assert {(record.status, record.solved) for record in records} == {("ok", False)}
