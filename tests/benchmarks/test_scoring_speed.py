"""What scoring costs the harness at the largest sizes, in time and in memory."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from sparse_baselines import controls, tile_coding
from sparse_envs import ground_truth
from sparse_harness import Model, Problem, load_records, score, task_env
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task, run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task

# Runs a command, and prints the peak memory of its worker in MB and the seconds that the command took.
WATCHED = """
import pathlib, sys, time, psutil
start, peak = time.monotonic(), 0
command = psutil.Popen([sys.executable, "-m", "sparse_harness", *sys.argv[1:]], stdout=sys.stderr)
while command.poll() is None:
    try:
        for worker in command.children():
            status = pathlib.Path(f"/proc/{worker.pid}/status").read_text()
            peak = max(peak, int(status.split("VmHWM:")[1].split()[0]))
    except (psutil.Error, OSError, IndexError):
        pass
    time.sleep(0.02)
print(peak / 1024, time.monotonic() - start)
"""
LEARNER = """
import numpy as np
from sparse_harness import Model

def learn(problem, n_features):
    problem.collect()
    decoder = np.random.default_rng(0).normal(size=(n_features, problem.n_obs))
    if problem.window > 1:
        return Model(lambda frames, inputs: frames.mean(axis=1) @ decoder.T, window=problem.window)
    return Model(lambda rows: rows @ decoder.T)
"""
needs_linux = pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's peak memory")


def least_squares(env):
    """The peer: one plain regression on a budget of the same world's steps."""
    data = Problem.from_env(env, 2000).collect()
    return lambda: np.linalg.lstsq(
        np.hstack([data.observations, data.inputs])[:, :512], data.next_observations
    )


def test_a_run_with_2048_observations(ratio, benchmark):
    task = Task(name="wide", env="SparseLinear-v0", settings={"n_latents": 10, "n_obs": 2048})

    def learn(problem):
        problem.collect()
        return Model(np.eye(10, 2048))

    ratio(lambda: run_here(learn, task), least_squares(gym.make(task.env, **task.settings)), rounds=3)
    assert benchmark.stats.stats.min < 2


@pytest.mark.parametrize(("n_latents", "limit_s", "rounds"), [(200, 2, 3), (512, 60, 1)])
def test_a_dense_wrong_decoder(n_latents, limit_s, rounds, ratio, benchmark):
    env = gym.make("VectorIncrement-v0", n_latents=n_latents)
    assert ground_truth(env).E.all()
    ratio(lambda: score(Model(np.eye(n_latents)), env), least_squares(env), rounds=rounds)
    assert benchmark.stats.stats.min < limit_s


@pytest.mark.parametrize("n_latents", [10, 20])
def test_a_window_of_20_frames(n_latents, ratio, benchmark):
    env = gym.make("SparseLinear-v0", n_latents=n_latents, n_sensors=5, actions="continuous", horizon=100)
    data = Problem.from_env(env, 20_000).collect()
    weights = np.random.default_rng(0).normal(size=(20, 5, n_latents))
    model = Model(lambda frames, inputs: np.tensordot(frames, weights), window=20)
    ratio(lambda: score(model, env, data=data), least_squares(env), rounds=3)
    assert benchmark.stats.stats.min < 3


def watched_run(budget, settings, n_features, window=1):
    """Return the worker's peak memory in MB, and the seconds of the whole command."""
    Path("mine.py").write_text(LEARNER)
    Path("mine.toml").write_text(
        'worlds = 1\n[[tasks]]\nname = "t"\nenv = "SparseLinear-v0"\n'
        f"budget = {budget}\nwindow = {window}\nsettings = {settings}"
    )
    command = f"run mine.py --suite mine.toml --set n_features={n_features} --out {budget}.jsonl"
    peak_mb, seconds = map(
        float, subprocess.check_output([sys.executable, "-c", WATCHED, *command.split()]).split()
    )
    assert [record.status for record in load_records(f"{budget}.jsonl")] == ["ok"]
    return peak_mb, seconds


@needs_linux
@pytest.mark.parametrize("n_features", [10, 128])
def test_the_workers_memory_against_the_data_at_ten_times_the_budget(n_features, benchmark, folder):
    data_mb = 100_000 * (2 * 128 + 20) * 8 / 2**20
    peak_mb, _ = benchmark.pedantic(
        watched_run, args=[100_000, "{ n_latents = 10, n_obs = 128 }", n_features]
    )
    print(f"\nThe worker peaks at {peak_mb:.0f} MB, for {data_mb:.0f} MB of data")
    assert peak_mb / data_mb < 3


@needs_linux
def test_a_run_of_10_000_images(benchmark, folder):
    peak_mb, seconds = benchmark.pedantic(
        watched_run, args=[10_000, '{ n_latents = 6, mixing = "sprites" }', 6]
    )
    print(f"\nThe whole command takes {seconds:.1f} s, and its worker peaks at {peak_mb:.0f} MB")
    assert seconds < 5 and peak_mb < 1000


@needs_linux
def test_a_window_of_20_images(benchmark, folder):
    settings = '{ n_latents = 4, n_sensors = 2, mixing = "sprites", horizon = 100 }'
    peak_mb, seconds = benchmark.pedantic(watched_run, args=[20_000, settings, 4, 20])
    print(f"\nThe whole command takes {seconds:.1f} s, and its worker peaks at {peak_mb:.0f} MB")
    assert peak_mb < 4096


@pytest.mark.parametrize(
    ("name", "limit_s"),
    [("change-10", 5), ("change-40", 5), ("change-mechanisms", 5), ("change-sprites", 20)],
)
def test_a_run_of_the_transfer_track(name, limit_s, ratio, benchmark):
    trial = open_trial(find_task(name), run_seeds("dev", name, 0))
    model = controls.pca(trial.problem())
    ratio(lambda: trial.judge(model), least_squares(task_env(name)), rounds=3)
    assert benchmark.stats.stats.min < limit_s


@pytest.mark.parametrize("name", ["linear-10", "linear-50", "puddle-world", "acrobot"])
def test_a_run_of_the_other_tracks(name, ratio):
    trial = open_trial(find_task(name), run_seeds("dev", name, 0))
    model = (tile_coding.learn if find_task(name).track == "value" else controls.pca)(trial.problem())
    assert ratio(lambda: trial.judge(model), least_squares(task_env("linear-50")), rounds=3) > 0.005
