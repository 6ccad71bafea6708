"""The keypoints of basis-search, on a renderer that shares nothing with the benchmark's."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import basis_search
from sparse_envs import ground_truth
from sparse_harness import Problem, Transitions, score_features

pytest.importorskip("torch")
from sparse_baselines.basis_search.decode.keypoints import count_objects, tracked_places

SIDE = 48


def render(places):
    """Paint a hard-edged dark square in front of a bright ring, on a chessboard. Places run from -1 to 1."""
    rows, columns = np.mgrid[:SIDE, :SIDE]
    board = 110 + 40 * ((rows // 6 + columns // 6) % 2)
    images = np.tile(board[..., None].astype(np.uint8), (len(places), 1, 1, 3))
    y, x = ((1 + places[:, axis::2, None, None]) * SIDE / 2 for axis in (0, 1))
    images[abs(np.hypot(rows - y[:, 0], columns - x[:, 0]) - 3) < 1.6] = 250, 240, 30
    images[np.maximum(abs(rows - y[:, 1]), abs(columns - x[:, 1])) < 3] = 10, 20, 90
    return images


def filmed(n_steps):
    """Return a sparse world's steps as such images, and the true latents after them."""
    env = gym.make("SparseLinear-v0", n_latents=4, n_parents=1, condition_number=2, world_seed=3)
    data = Problem.from_env(env, n_steps).collect()
    mean, deviation = data.observations.mean(axis=0), data.observations.std(axis=0)
    before, after = (
        render(np.clip((rows - mean) / deviation / 4, -0.9, 0.9))
        for rows in (data.observations, data.next_observations)
    )
    steps = Transitions(before, data.inputs, after, episodes=data.episodes)
    return steps, ground_truth(env).decode(data.next_observations)


def test_small_objects_are_counted_and_a_changing_texture_has_none():
    assert count_objects(filmed(300)[0]) == 2
    noise = np.random.default_rng(0).integers(256, size=(101, 16, 16, 3), dtype=np.uint8)
    assert count_objects(Transitions(noise[:-1], np.zeros((100, 0)), noise[1:])) == 0
    assert count_objects(Transitions(0 * noise, np.zeros((101, 0)), 0 * noise)) == 0


def test_a_short_training_finds_the_places():
    data, latents = filmed(1000)
    places = tracked_places(data, 2, 1, seed=0, effort=0.2)(data.next_observations)
    assert score_features(places, latents).r2 > 0.9


@pytest.mark.slow
def test_basis_search_recovers_the_latents_behind_opaque_shapes():
    data, latents = filmed(6000)
    model = basis_search.learn(Problem.from_transitions(data[:5000], n_latents=4))
    assert score_features(model.decode(data.next_observations[5000:]), latents[5000:]).recovery > 0.97
