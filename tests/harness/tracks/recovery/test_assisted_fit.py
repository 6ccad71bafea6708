"""Without matrices, a nearly true decoder is solved and a wrong one is not, whoever prunes."""

import os

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_baselines import controls
from sparse_envs import ground_truth
from sparse_harness import Model, fit_dynamics, score
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.recovery.fitting.pruning import prune_further
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task, load_suite

# Set this to try worlds that nobody has seen.
KEY = os.environ.get("SPARSE_ENVS_TEST_KEY", "assisted fit")
CONTROLS = (controls.raw, controls.random_rotation, controls.pca, controls.step_counter, controls.no_change)
LINEAR_TASKS = [
    task.name for task in load_suite("core").tasks if task.name not in ("locked-8", "nonlinear-5")
]


def worlds(names):
    return [
        pytest.param(name, index, marks=[pytest.mark.slow] if index or name == "clobber" else [])
        for name in names
        for index in range(20)
    ]


def off_by(error, world, observations, rng):
    """The true decoder, with a random mixture of the unit latents, of size `error`, added to each feature."""
    mixture = rng.normal(size=(world.n_latents, world.n_latents))
    np.fill_diagonal(mixture, 0)
    mixture *= error / np.linalg.norm(mixture, axis=1, keepdims=True)
    unit_decoder = np.linalg.pinv(world.E) / world.decode(observations).std(axis=0)[:, None]
    return Model((np.eye(world.n_latents) + mixture) @ unit_decoder)


@pytest.mark.parametrize(("name", "index"), worlds(LINEAR_TASKS))
def test_3_percent_off_is_solved_and_30_percent_off_or_a_control_is_not(name, index):
    task = find_task(name)
    seeds = run_seeds(KEY, name, index)
    world = task_world(task, seeds)
    trial = open_trial(task, seeds)
    data = trial.problem().collect()
    rng = np.random.default_rng(seeds.learner)
    near, far = (trial.judge(off_by(error, world, data.observations, rng)).scores for error in (0.03, 0.3))
    assert near["solved"] and near["fitted_by_harness"], near["reason"]
    assert not far["solved"]
    for control in CONTROLS if index else [controls.pca]:
        fresh = open_trial(task, seeds)
        assert not fresh.judge(control(fresh.problem())).scores["sparse"], control.__name__


@pytest.mark.parametrize(("name", "index"), worlds(["linear-10"]))
def test_the_true_decoder_is_solved_under_observation_noise(name, index):
    clean = find_task(name)
    task = clean.model_copy(update={"settings": clean.settings | {"observation_noise": 0.2}})
    seeds = run_seeds(KEY, name, index)
    trial = open_trial(task, seeds)
    trial.problem().collect()
    scores = trial.judge(Model(task_world(task, seeds).decode)).scores
    assert scores["solved"] and scores["shd"] == 0


def test_matrices_that_a_learner_returns_get_no_help():
    env = gym.make("VectorIncrement-v0")
    mixing = np.eye(5) + 0.04 * np.roll(np.eye(5), 1, axis=1)
    decoder = mixing @ np.linalg.inv(ground_truth(env).E)
    claimed = score(Model(decoder, state_matrix=np.eye(5), action_matrix=mixing), env)
    assert claimed.reason == "nnz 15 against 10" and score(Model(decoder), env).solved


def test_pruning_drops_the_cheapest_entries_while_the_model_is_valid():
    # The second column is four times as large, so its 0.2 costs more to drop than the 0.5 beside it.
    matrix = np.array([[1.0, 0.2, 0.5], [0.1, 0.0, 2.0]])
    gram = np.diag([1.0, 16.0, 1.0])

    def pruned(n_entries, tolerance):
        def is_valid(candidate):
            return ((candidate - matrix) ** 2 @ gram).sum(axis=1).max() <= tolerance

        return prune_further(matrix, gram, n_entries, is_valid).round(6).tolist()

    assert pruned(4, tolerance=9) == [[1, 0.2, 0.5], [0, 0, 2]]
    assert pruned(2, tolerance=9) == [[1, 0, 0], [0, 0, 2]]
    assert pruned(2, tolerance=0.3) == [[1, 0.2, 0], [0, 0, 2]]


@given(st.integers(0, 10**6), st.booleans())
def test_a_wide_fit_finds_the_true_entries_also_among_copies_of_features(seed, with_copies):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(1500, 4))
    inputs = rng.uniform(-1, 1, size=(1500, 90))
    effects = rng.uniform(0.5, 1, (4, 90)) * (rng.random((4, 90)) < 0.05)
    exact = 0.7 * states + inputs @ effects.T
    columns = np.tile(np.arange(4), 3 if with_copies else 1)
    fitted = fit_dynamics(states[:, columns], inputs, (exact + rng.normal(0, 0.1, exact.shape))[:, columns])
    assert ((fitted.action_matrix != 0) == (effects[columns] != 0)).all()
    assert ((fitted.predict(states[:, columns], inputs) - exact[:, columns]) ** 2).mean() < 1e-3


def test_copies_of_a_feature_far_from_its_origin_are_fitted():
    states = 1024 + np.tile([1.0, -1.0], 64)[:, None].repeat(2, axis=1)
    state_matrix, input_matrix, bias = fit_dynamics(states, np.ones((128, 1)), states)
    np.testing.assert_allclose(states @ state_matrix.T + input_matrix.T + bias, states, atol=1e-2)
