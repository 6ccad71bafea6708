"""The transfer track through runs, saved models, pictures, sweeps, exports and suite files."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import UsageError, evaluate, load_model, load_records, report, sweep, task_env
from sparse_harness.running.evaluate import run_here
from sparse_harness.tracks.suites import load_suite

SUITE = """
track = "transfer"
worlds = 1
[[tasks]]
name = "small"
env = "SparseLinear-v0"
settings = { n_latents = 4, actions = "continuous", n_changed = 2 }
budget = 1000
"""
LEARNER = """
import numpy as np
from sparse_harness import Dynamics, Model

def learn(problem, returns="matrices"):
    problem.collect()

    def adapt(features, inputs, next_features):
        weights = np.linalg.lstsq(np.hstack([features, inputs]), next_features)[0].T
        dynamics = Dynamics(weights[:, :4], weights[:, 4:], np.zeros(4))
        return dynamics if returns == "matrices" else dynamics.predict

    return Model(np.eye(4), adapt=None if returns == "nothing" else adapt)
"""


@pytest.fixture(autouse=True)
def mine(folder):
    Path("mine.toml").write_text(SUITE)
    Path("mine.py").write_text(LEARNER)


def test_matrices_and_transitions_score_in_a_run_as_they_do_here():
    here = run_here(runpy.run_path("mine.py")["learn"], load_suite("mine.toml").tasks[0]).scores
    records = sweep("mine.py", {"returns": ["matrices", "transition"]}, suite="mine.toml").records
    for name in ("repair_curve", "steps_to_repair", "goal_error"):
        assert [record[name] for record in records] == [pytest.approx(here[name])] * 2
    assert here["steps_to_repair"] in (16, 32)


def test_saved_models_pictures_and_reports(invoke):
    runs = evaluate("mine.py", suite="mine.toml", out="a.jsonl", name="$a_$", save_models=True)
    runs += evaluate("oracle", suite="mine.toml", out="b.jsonl")
    assert load_model("a.jsonl").adapt(np.eye(4), np.zeros((4, 8)), 2 * np.eye(4)).state_matrix[0, 0] == 2
    assert not ground_truth(task_env("small", suite="mine.toml")).changed.any()
    invoke("show", "a.jsonl", "--out", "one.png")
    invoke("show", "a.jsonl", "b.jsonl", "--out", "both.png")
    assert Path("one.png").stat().st_size > 10_000 < Path("both.png").stat().st_size
    (axes,) = report(runs).figure().axes
    assert [list(line.get_ydata()) for line in axes.lines] == [run.repair_curve for run in runs]
    assert list(axes.lines[0].get_xdata()) == [2, 4, 8, 16, 32, 64, 128]


def test_exported_features_get_the_scores_of_a_run_but_no_goal_error(invoke):
    (run,) = evaluate("mine.py", suite="mine.toml", settings={"returns": "nothing"})
    invoke("export", "--suite", "mine.toml", "--out", "export")
    np.save("export/small-w0/features.npy", np.load("export/small-w0/test.npz")["observations"])
    invoke("score", "export", "--out", "outside.jsonl")
    (outside,) = load_records("outside.jsonl")
    assert outside.repaired == pytest.approx(run.repaired) and run.goal_error and outside.goal_error is None


@pytest.mark.slow
def test_check_gives_the_score(cli):
    assert "repaired" in cli("check", "mine.py", "--suite", "mine.toml").stdout


@pytest.mark.slow
def test_supervised_comes_close_to_the_oracle():
    (run,) = evaluate("supervised", suite="mine.toml")
    assert run.repaired > 0.7


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SparseLinear", "SparseBandit", "needs a world that can change"),
        ("n_changed = 2", "n_changed = 0", "nothing to repair"),
        ("n_changed = 2", "n_changed = 9", "n_changed"),
        ("n_changed = 2", "change_seed = 2", "each run derives itself"),
        ("budget = 1000", "window = 2", "window"),
    ],
)
def test_a_bad_task_is_refused_before_any_run(old, new, message):
    Path("mine.toml").write_text(SUITE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        evaluate("pca", suite="mine.toml")
