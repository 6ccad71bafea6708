"""Images and continuous actions, from a world through the problem and the judge to the picture."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, Problem, Transitions, evaluate, score
from sparse_harness.reporting.plots import save_picture
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task, run_seeds
from sparse_harness.tracks.registry import open_trial

FIXTURE = Path(__file__).parents[2] / "fixtures" / "transitions_v2.npz"
SETTINGS = {"n_latents": 2, "n_targets": 1, "mixing": "sprites", "image_size": 16}
SPRITES = Task(name="sprites", env="SparseBandit-v0", settings=SETTINGS, budget=600)
SUITE = """
[[tasks]]
name = "sprites"
env = "SparseBandit-v0"
budget = 600
settings = { n_latents = 2, n_targets = 1, mixing = "sprites", image_size = 16, actions = "continuous" }
"""


@pytest.mark.parametrize(
    "pose",
    [
        lambda: open_trial(SPRITES, run_seeds("dev", "sprites", 0)).problem(),
        lambda: Problem.from_env(gym.make("SparseBandit-v0", **SETTINGS)),
    ],
)
def test_every_way_of_stepping_gives_flat_float32_rows_from_0_to_1(pose):
    problem = pose()
    assert (problem.observation_shape, problem.n_obs) == ((16, 16, 3), 768)
    seen = []
    data = problem.collect(60, policy=lambda rows, masks: seen.append(rows) or masks.argmax(axis=1))
    envs = problem.vector_env(2)
    single = problem.env.reset()[0]
    assert single in problem.env.observation_space and envs.reset()[0] in envs.observation_space
    again = Problem.from_transitions(data).collect()
    for rows in (single[None], seen[0], envs.step([0, 1])[0], data.next_observations, again[:5].observations):
        assert (rows.dtype, rows.shape[1]) == (np.float32, 768) and 0 <= rows.min() < rows.max() <= 1
    assert again.observation_shape == problem.history.observation_shape == (16, 16, 3)


def test_a_decoder_gets_the_probes_images_in_pieces():
    env = gym.make("SparseBandit-v0", n_latents=2, n_targets=1, mixing="sprites")
    calls = []

    def decoder(rows):
        calls.append((rows.dtype, rows.shape, rows.max()))
        return rows[:, 1500:1502]

    score(Model(decoder, state_matrix=np.zeros((2, 2)), action_matrix=np.zeros((2, 8))), env)
    assert all(dtype == np.float32 and shape[0] < 1000 and most <= 1 for dtype, shape, most in calls)
    assert sum(shape[0] for _, shape, _ in calls) > 4096


def test_images_are_saved_as_bytes_and_come_back_whole(tmp_path):
    data = Problem.from_env(gym.make("SparseBandit-v0", **SETTINGS), 20).collect()
    data.save(tmp_path / "frames.npz")
    loaded = Transitions.load(tmp_path / "frames.npz")
    assert np.load(tmp_path / "frames.npz")["observations"].dtype == np.uint8
    assert loaded.observation_shape == (16, 16, 3) and loaded.observations.dtype == np.float32
    np.testing.assert_array_equal(loaded.next_observations, data.next_observations)


def test_images_of_floats_are_saved_without_rounding(tmp_path):
    frames = np.random.default_rng(0).random((4, 2, 2, 1), dtype=np.float32)
    Transitions(frames[:-1], np.ones((3, 1)), frames[1:]).save(tmp_path / "frames.npz")
    np.testing.assert_array_equal(
        Transitions.load(tmp_path / "frames.npz").observations, frames[:-1].reshape(3, 4)
    )
    with pytest.raises(ValueError, match="uint8, or floats from 0 to 1"):
        Transitions(255 * frames[:-1], np.ones((3, 1)), frames[1:])


def test_a_version_2_file_still_loads():
    data = Transitions.load(FIXTURE)
    assert data.observation_shape == (1, 2, 1) and data.actions.tolist() == [1, 0]
    np.testing.assert_allclose(data.observations, [[0, 0.2], [0.4, 0.6]], rtol=1e-6)
    np.testing.assert_allclose(data.next_observations, [[0.4, 0.6], [0.8, 1]], rtol=1e-6)


def test_a_learner_cannot_start_from_a_chosen_state():
    problem = open_trial(SPRITES, run_seeds("dev", "sprites", 0)).problem()
    for env in (problem.env, problem.vector_env(2)):
        with pytest.raises(ValueError, match="cannot start from a chosen state"):
            env.reset(options={"state": np.zeros(2)})


def test_a_run_on_images_is_scored_and_drawn_with_its_frames(folder):
    def learn(problem):
        rows = problem.collect().observations
        return Model(np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:2])

    Path("mine.toml").write_text(SUITE)
    (record,) = evaluate(learn, suite="mine.toml", worlds=1, out="mine.jsonl")
    assert (record.status, record.steps) == ("ok", 600) and record.recovery > 0.1
    assert np.load("mine.jsonl.runs/sprites-w0-r0.npz")["frames"].shape == (8, 16, 16, 3)
    assert save_picture(Path("mine.jsonl"), Path("run.png"), task="sprites") == record


def test_the_oracle_is_solved_though_images_have_no_inverse():
    assert open_trial(SPRITES, run_seeds("dev", "sprites", 0)).references["oracle"]().scores["solved"]


@pytest.mark.parametrize("name", ["SparseBandit-v0", "SparseLinear-v0"])
def test_the_true_decoder_is_solved_under_continuous_actions(name):
    task = Task(name="continuous", env=name, settings={"actions": "continuous"})
    world = ground_truth(
        gym.make(name, actions="continuous", world_seed=run_seeds("dev", task.name, 0).world)
    )

    def learn(problem):
        data = problem.collect()
        assert np.array_equal(data.actions, data.inputs) and 0.99 < abs(data.inputs).max() <= 1
        return Model(world.decode, policy=lambda rows, masks: np.zeros((len(rows), problem.n_actions)))

    scores = run_here(learn, task).scores
    assert scores["solved"] and scores["shd"] == 0 and scores["eval_return"] != scores["random_return"]


def test_a_model_decodes_an_environments_own_frames_as_it_does_rows():
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 4, 3), dtype=np.uint8)
    model = Model(np.arange(96).reshape(2, 48))
    expected = frames.reshape(2, 48) / 255 @ model.decoder.T
    np.testing.assert_allclose(model.decode(frames), expected, rtol=1e-6)
    np.testing.assert_allclose(model.decode(frames[0]), expected[0], rtol=1e-6)
