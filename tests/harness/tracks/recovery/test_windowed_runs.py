"""A model with a window, through each interface."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import (
    InvalidModel,
    Model,
    Problem,
    Transitions,
    UsageError,
    evaluate,
    load_model,
    load_records,
    score,
    sweep,
)
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task
from sparse_harness.tracks.suites import load_suite, shipped_tasks

SETTINGS = {"n_latents": 3, "n_sensors": 2, "actions": "continuous", "process_noise": 0}
SUITE = """
worlds = 1
[[tasks]]
name = "hidden"
env = "SparseLinear-v0"
settings = { n_latents = 4, n_sensors = 2, actions = "continuous" }
window = 5
budget = 2000
"""
LEARNER = """
import numpy as np
from sparse_harness import Model

def features(frames, inputs):
    return np.hstack([frames[:, -1], frames[:, -2] + inputs[:, -1, :2]])

def learn(problem, window=3):
    problem.collect()
    return Model(features, window=window)
"""
SCORES = ("recovery", "mcc", "r2", "rec_loss", "fit_loss", "nnz")


def observer(world):
    """Without noise, two frames and the input between them give the state exactly."""
    inverse = np.linalg.pinv(np.vstack([world.E, world.E @ world.A_s]))

    def decode(frames, inputs):
        pushes = inputs[:, -1] @ world.A_a.T
        earlier = np.hstack([frames[:, -2], frames[:, -1] - pushes @ world.E.T]) @ inverse.T
        return earlier @ world.A_s.T + pushes

    return decode


@pytest.fixture
def mine(folder):
    Path("mine.toml").write_text(SUITE)
    Path("mine.py").write_text(LEARNER)


def test_an_exact_observer_is_solved_and_one_frame_is_not():
    env = gym.make("SparseLinear-v0", **SETTINGS)
    world = ground_truth(env)
    for dynamics in (
        {},
        {"transition": world.transition},
        {"state_matrix": world.A_s, "action_matrix": world.A_a},
    ):
        result = score(Model(observer(world), window=2, **dynamics), env)
        assert result.solved and result.rec_loss < 1e-12
    assert "not decodable" in score(Model(np.eye(2)), env).reason


def test_no_window_of_the_harness_crosses_a_reset():
    env = gym.make("SparseLinear-v0", **SETTINGS, horizon=7)
    world = ground_truth(env)
    decode, n_windows = observer(world), []

    def checked(frames, inputs):
        for end in range(2, 5):
            states = decode(frames[:, :end], inputs[:, : end - 1])
            np.testing.assert_allclose(
                world.encode(world.transition(states, inputs[:, end - 1])), frames[:, end], atol=1e-6
            )
        n_windows.append(len(frames))
        return decode(frames, inputs)

    assert score(Model(checked, window=5), env).solved and sum(n_windows) > 4096


def test_a_decoder_that_keeps_a_state_between_rows_is_refused():
    with pytest.raises(InvalidModel, match="row"):
        model = Model(lambda frames, inputs: frames[:, -1].cumsum(axis=0), window=2)
        score(model, gym.make("SparseLinear-v0", **SETTINGS))


def test_the_tasks_outside_the_memory_suite_allow_one_frame():
    memory = load_suite("memory").tasks
    assert not any("window" in task.options for task in shipped_tasks().values() if task not in memory)
    with pytest.raises(InvalidModel, match="window=2, but this task allows 1"):
        run_here(lambda problem: Model(lambda frames, inputs: frames[:, 1], window=2), "locked-8")


def test_windows_of_images_are_flat_rows():
    settings = SETTINGS | {"mixing": "sprites", "image_size": 16}
    task = Task(name="sprite", env="SparseLinear-v0", settings=settings, budget=200, options={"window": 2})
    seen = set()

    def decode(frames, inputs):
        seen.add((frames.shape[1:], inputs.shape[1:], bool(frames.max() <= 1)))
        return frames.mean(axis=2)

    assert run_here(lambda problem: (problem.collect(), Model(decode, window=2))[1], task).scores["nnz"]
    assert seen == {((2, 768), (1, 6), True)}


def test_a_run_a_saved_model_a_picture_and_an_export_agree(mine, invoke):
    (run,) = evaluate("mine.py", suite="mine.toml", out="run.jsonl", save_models=True)
    assert run.status == "ok" and 0.5 < run.r2 < 1
    invoke("show", "run.jsonl", "--out", "run.png")
    assert Path("run.png").stat().st_size > 10_000

    invoke("export", "--suite", "mine.toml", "--out", "export")
    model, test = load_model("run.jsonl"), np.load("export/hidden-w0/test.npz")
    assert (
        model.window == 3 and test["observations"].shape[1:] == (5, 2) and test["inputs"].shape[1:] == (4, 8)
    )
    np.save("export/hidden-w0/features.npy", model.decode(test["observations"], test["inputs"]))
    invoke("score", "export", "--out", "outside.jsonl")
    (outside,) = load_records("outside.jsonl")
    assert [outside[name] for name in SCORES[:4]] == pytest.approx([run[name] for name in SCORES[:4]])


@pytest.mark.slow
def test_check_scores_a_window(mine, cli):
    assert "well formed" in cli("check", "mine.py", "--suite", "mine.toml").stdout


@pytest.mark.slow
def test_a_sweep_refuses_only_the_window_that_is_too_long(mine):
    fits, too_long = sweep("mine.py", {"window": [5, 6]}, suite="mine.toml").records
    assert (fits.status, too_long.status) == ("ok", "error") and "allows 5" in too_long.error


@pytest.mark.slow
def test_a_cluster_gives_the_local_scores(mine, results):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options, n_workers=1, threads_per_worker=1) as cluster:
        remote = evaluate("mine.py", suite="mine.toml", cluster=cluster.scheduler_address)
    assert results(remote) == results(evaluate("mine.py", suite="mine.toml"))


def test_a_recordings_speed_is_read_from_two_frames(folder):
    place = np.random.default_rng(0).normal(size=400).cumsum()
    rows = np.column_stack([place[1:], np.diff(place)])
    np.savetxt("log.csv", rows[:, [0, 1, 0]], delimiter=",", header="place,speed,sensor", comments="")
    Path("mine.toml").write_text(
        '[[tasks]]\nname = "cart"\nwindow = 3\n[tasks.recording]\nfile = "log.csv"\n'
        'latents = ["place", "speed"]\nobservations = ["sensor"]'
    )
    (task,) = load_suite("mine.toml").tasks

    def learn(problem):
        assert problem.window == 3
        return Model(lambda frames, inputs: frames[..., 0] @ [[0, -1], [1, 1]], window=2)

    assert run_here(learn, task).scores["recovery"] == pytest.approx(1)
    assert run_here(lambda problem: Model([[1.0]]), task).scores["recovery"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("window = 5", "window = 0", "window"), ("window = 5", "window = 60", "needs a horizon of at least")],
)
def test_a_suite_with_a_bad_window_is_refused(old, new, message, folder):
    Path("mine.toml").write_text(SUITE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        load_suite("mine.toml")


def test_given_data_is_fitted_on_its_windows():
    env = gym.make("SparseLinear-v0", **SETTINGS)
    data = Problem.from_env(env, 1000).collect()
    gapped = Transitions(
        *(rows[np.arange(1000) % 7 > 0] for rows in (data.observations, data.inputs, data.next_observations))
    )
    assert score(Model(observer(ground_truth(env)), window=2), env, data=gapped).solved
