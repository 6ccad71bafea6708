"""The rule by which a recovery task enters a suite, on every one of its public worlds."""

from pathlib import Path

import numpy as np
import pytest

from sparse_baselines import controls
from sparse_harness import Model, Problem, load_records
from sparse_harness.seeds import PUBLIC_KEY, run_seeds
from sparse_harness.suites import shipped_suites
from sparse_harness.tracks.recovery.judge import judge
from sparse_harness.tracks.recovery.probes import draw_probes
from sparse_harness.tracks.recovery.rollouts import covering_ledger
from sparse_harness.tracks.recovery.trial import task_rules, task_world
from sparse_harness.tracks.registry import open_trial

LEADERBOARDS = Path(__file__).parents[2] / "leaderboards"
CONTROLS = (controls.raw, controls.random_rotation, controls.pca, controls.step_counter, controls.no_change)
TASKS = {
    task.name: (task, suite.n_worlds)
    for suite in shipped_suites().values()
    for task in suite.tasks
    if suite.track == "recovery" and suite.name not in ("ladder", "mechanisms") and not task.recording
}
# The first world of each task is the quick sample; the largest tasks have none.
WORLDS = [
    pytest.param(
        task,
        index,
        id=f"{name}/{index}",
        marks=[pytest.mark.slow] if index or task.budget > 10_000 or name == "linear-50" else [],
    )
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

    def result(model):
        return judge(model, probes, data, task_rules(task, world), rng)[0]

    assert open_trial(task, seeds).references["oracle"]().scores["solved"]
    assert result(Model(world.decode)).solved
    n_latents = None if task.hide_n_latents else world.n_latents
    for control in CONTROLS:
        problem = Problem.from_transitions(data, n_latents=n_latents, seed=seeds.learner)
        assert not result(control(problem)).solved, control.__name__


@pytest.mark.parametrize("suite", ["core", "frontier", "paper"])
def test_no_control_solves_a_world_in_its_published_runs(suite):
    for control in CONTROLS:
        records = load_records(LEADERBOARDS / suite / control.__name__.replace("_", "-") / "records.jsonl")
        assert {(record.status, record.solved) for record in records} == {("ok", False)}
