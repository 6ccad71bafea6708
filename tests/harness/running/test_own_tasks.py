"""`run` and `check` find a user's own task alike, pass on its warnings, and blame it for its faults."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from sparse_harness import Model, UsageError, evaluate, load_records
from sparse_harness.running.worker.main import run_oracle
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task

ENVS = """
import warnings
import gymnasium as gym
import sparse_envs
def make(**settings):
    warnings.warn("This world has a\\n rival basis.")
    return gym.make("VectorIncrement-v0", **settings).unwrapped
gym.register("{id}", entry_point=make)
"""
LEARNER = """
import argparse, random
import numpy as np
from sparse_harness import Model
argparse.ArgumentParser().parse_args()
SCALE = random.random()
def learn(problem):
    problem.collect()
    return Model(np.random.rand(problem.n_obs, problem.n_obs) - SCALE)
"""


def write_suite(module="lab_envs", env_id="Lab-v0"):
    Path(f"{module}.py").write_text(ENVS.format(id=env_id))
    Path("own.toml").write_text(f'worlds = 2\n[[tasks]]\nname = "own"\nenv = "{module}:{env_id}"')


def test_run_and_check_load_the_same_things_and_show_a_warning_once(cli):
    write_suite()
    Path("mine.py").write_text(LEARNER)
    checked = cli("check", "mine.py", "--suite", "own.toml")
    ran = cli("run", "mine.py", "--suite", "own.toml", "--key", "dev", "--out", "r.jsonl")
    for done in (checked, ran):
        assert done.returncode == 0, done.stderr
        assert [line for line in done.stderr.splitlines() if "rival" in line or "arning" in line] == [
            "Warning: In the task 'own': This world has a rival basis."
        ]
    assert f"recovery {load_records('r.jsonl')[0].recovery:.4g}," in checked.stdout


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:In the task")
def test_an_edit_to_the_environments_module_is_never_mixed_in(folder):
    write_suite("edited_envs", "Edited-v0")
    assert all(record.solved for record in evaluate("oracle", suite="own.toml", out="r.jsonl"))
    Path("edited_envs.py").write_text(Path("edited_envs.py").read_text() + "# edited")
    with pytest.raises(UsageError, match=r"another version of 'edited_envs\.py'"):
        evaluate("oracle", suite="own.toml", out="r.jsonl")


def test_a_true_model_that_is_refused_is_the_tasks_fault():
    trial = open_trial(find_task("increment-5"), run_seeds("dev", "increment-5", 0))
    result = run_oracle(replace(trial, references={"oracle": lambda: trial.judge(Model([[1.0]]))}))
    assert result.status == "error" and result.error.startswith("The task is at fault")


@pytest.mark.parametrize("command", ["run", pytest.param("check", marks=pytest.mark.slow)])
def test_a_latent_that_never_varies_is_the_tasks_fault(cli, command):
    Path("still.toml").write_text(
        '[[tasks]]\nname = "still"\nenv = "SparseLinear-v0"\n[tasks.settings]\n'
        "A_s = [[0.5, 0.0], [0.0, 0.5]]\nA_a = [[1.0, -1.0], [0.0, 0.0]]\n"
        "process_noise = 0.0\ninitial_deviation = 0.0\n"
    )
    done = cli(command, "raw", "--suite", "still.toml")
    assert done.returncode == 2 and "learner" not in done.stdout + done.stderr
    assert re.fullmatch("Error: The task 'still' .* never varies.*", done.stderr.splitlines()[-1])
    assert not list(Path().rglob("*.jsonl"))
