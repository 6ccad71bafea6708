"""`basis-search` where no frame shows the state, and the subspace identification that it starts from."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import basis_search
from sparse_baselines.basis_search.decode.hidden_states import PredictionError, Predictor
from sparse_harness import Problem, Transitions, score, score_features, subspace_states
from sparse_harness.running.evaluate import run_here

HIDDEN = {"n_latents": 4, "n_sensors": 2, "actions": "continuous", "horizon": 100}


def spring(n_steps=3000):
    """Return the steps of a pushed spring, of which a noisy sensor shows the place, and its states."""
    rng = np.random.default_rng(0)
    pushes, states = rng.normal(size=(n_steps, 1)), np.zeros((n_steps + 1, 2))
    for time, (push,) in enumerate(pushes):
        states[time + 1] = [[0.8, 0.4], [-0.4, 0.8]] @ states[time] + [0, push]
    sensor = states[:, :1] + rng.normal(0, 0.05, (n_steps + 1, 1))
    return Transitions(sensor[:-1], pushes, sensor[1:]), states


def test_a_springs_two_states_stand_out_and_are_found():
    data, states = spring()
    weights, correlations = subspace_states(data, 8, 4)
    assert correlations[1] > 0.99 and correlations[2] < 0.15
    columns = np.hstack([part[..., 0] for part in data.windows(8)])
    assert score_features(columns @ weights[:2].T, states[7:]).r2 > 0.999


def test_too_few_windows_are_named():
    with pytest.raises(ValueError, match="There are 10 windows of 12 frames"):
        subspace_states(spring(20)[0], 8, 4)


def test_the_refinement_reaches_the_springs_poles_from_a_wrong_start():
    error = PredictionError.of(spring()[0], 12)
    start = Predictor(
        np.array([[0.6, 0.2], [-0.3, 0.5]]), np.array([[0.1], [0.7]]), np.eye(1, 2), np.zeros((2, 1))
    )
    poles = np.sort_complex(np.linalg.eigvals(error.refined(start).A))
    assert poles == pytest.approx([0.8 - 0.4j, 0.8 + 0.4j], abs=0.005)


@pytest.mark.parametrize("n_latents", [4, None])
def test_it_solves_a_small_world_with_or_without_the_number_of_states(n_latents):
    env = gym.make("sparse_envs:SparseLinear-v0", **HIDDEN)
    data = Problem.from_env(env, 10_000).collect()
    model = basis_search.learn(Problem.from_transitions(data, n_latents=n_latents, window=10))
    assert model.window == 10 and score(model, env, tolerance=0.03).solved


def test_it_reads_one_frame_where_that_shows_all():
    env = gym.make("sparse_envs:SparseLinear-v0")
    model = basis_search.learn(Problem.from_env(env, 3000, window=10))
    assert model.window == 1 and score(model, env).solved


def test_steps_out_of_order_give_a_model_of_one_frame():
    data = spring(300)[0]
    apart = Transitions(data.observations[::2], data.inputs[::2], data.next_observations[::2])
    assert basis_search.learn(Problem.from_transitions(apart, window=10)).window == 1


@pytest.mark.slow
@pytest.mark.parametrize("task", ["hidden-10", "hidden-10-narrow"])
def test_it_solves_the_first_rungs(task):
    assert run_here(basis_search.learn, task).scores["solved"]
