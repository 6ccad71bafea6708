"""The examples run as their headers say."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from sparse_baselines import controls
from sparse_harness import Problem, load_records
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(folder, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "script", sorted(EXAMPLES.with_name("scripts").glob("*.py")), ids=lambda path: path.name
)
def test_a_script_behind_the_manual_still_loads(script, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES.parent)
    assert runpy.run_path(str(script))["__doc__"]


def test_ppo_learns_to_earn_more_and_its_data_solves_the_world(run_example):
    rewards, verdict = run_example("ppo.py").splitlines()
    first, last = (float(word) for word in rewards.split() if word[0].isdigit())
    assert last > first + 0.1
    assert verdict == "solved: True"


def test_the_graph_of_the_tanks_has_their_eight_edges(run_example):
    assert run_example("graph_from_recording.py") == "Drew 8 edges in graph.png\n"
    assert Path("graph.png").read_bytes().startswith(b"\x89PNG")


def test_the_graph_of_a_saved_recording(run_example):
    Problem.from_env(gym.make("VectorIncrement-v0", n_latents=3), 500).collect().save("steps.npz")
    assert run_example("graph_from_recording.py", "steps.npz", "--out", "a.svg") == "Drew 6 edges in a.svg\n"


def test_the_example_suite_is_solved(cli):
    done = cli("run", "action-inverse", "--suite", EXAMPLES / "my_suite.toml", "--out", "out.jsonl")
    assert done.returncode == 0, done.stderr
    solved = sorted((record.task, record.solved) for record in load_records("out.jsonl"))
    assert solved == sorted([(task, True) for task in ("increment-5", "noisy-counters", "three-tanks")] * 2)


def test_the_image_learner_keeps_a_sprites_latents_where_pca_loses_them():
    learn = runpy.run_path(str(EXAMPLES / "image_learner.py"))["learn"]
    settings = {"n_latents": 2, "n_targets": 1, "mixing": "sprites", "image_size": 16}
    task = Task(name="sprite", env="SparseLinear-v0", settings=settings, budget=900)
    assert run_here(learn, task).scores["rec_loss"] < run_here(controls.pca, task).scores["rec_loss"] / 3


def test_the_recurrent_model_finds_the_states_that_one_frame_misses():
    learn = runpy.run_path(str(EXAMPLES / "recurrent_model.py"))["learn"]
    settings = {"n_latents": 3, "n_sensors": 1, "actions": "continuous"}
    task = Task(name="hidden", env="SparseLinear-v0", settings=settings, budget=3000, options={"window": 5})
    torch.manual_seed(0)
    assert run_here(learn, task, n_steps=150, width=32).scores["r2"] > 0.8
    assert run_here(controls.pca, task).scores["r2"] < 0.6


@pytest.mark.slow
def test_optuna_finds_the_best_of_its_trials(run_example):
    pytest.importorskip("optuna")
    printed = run_example("optuna_search.py", "--trials", "3", "--worlds", "1")
    scores = [load_records(file)[0] for file in Path("results/optuna").glob("*.jsonl")]
    best = max(scores, key=lambda record: record.recovery)
    assert len(scores) == 3 and {record.key for record in scores} == {"dev"}
    assert printed == f"The best recovery is {best.recovery:.3f}, with {best.settings}.\n"


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("make") is None, reason="needs make")
def test_the_demo_prints_one_line_and_the_report_or_else_the_failure(cli):
    def demo(learners):
        make = ["make", "--no-print-directory", "--file", EXAMPLES.parent / "Makefile"]
        installed = ["--old-file", ".venv/has-package", f"BIN={Path(sys.executable).parent}"]
        return subprocess.run([*make, *installed, "demo", f"DEMO={learners}"], capture_output=True, text=True)

    done = demo("oracle pca")
    assert done.stderr == "Scoring on the quick suite: oracle pca\n\n"
    assert done.stdout == cli("report", "results/demo/oracle.jsonl", "results/demo/pca.jsonl").stdout != ""
    failed = demo("pcb")
    assert failed.returncode and "Did you mean 'pca'" in failed.stderr and not failed.stdout
