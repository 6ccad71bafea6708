"""With `actions="continuous"` the input is the action itself."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_envs.batch import ALL
from sparse_envs.dynamics.linear import state_moments

both_ids = pytest.mark.parametrize("env_id", ["SparseBandit-v0", "SparseLinear-v0"])


@pytest.mark.filterwarnings("ignore::sparse_envs.RivalBasisWarning")
def test_two_steps_by_hand():
    matrices = {"A_s": [[0.5, 0], [1, 0.25]], "A_a": [[2, 0, 0], [0, 1, -1]]}
    env = gym.make("SparseLinear-v0", actions="continuous", process_noise=0, **matrices)
    world = ground_truth(env)
    assert env.action_space == world.action_space == gym.spaces.Box(-1, 1, (3,), np.float32)
    assert world.n_actions == world.n_inputs == 3
    env.reset(options={"state": [4, 8]})
    for action, state in (([0.5, -1, 1], [3, 4]), ([0, 0.25, 0], [1.5, 4.25])):
        observation, _, _, _, info = env.step(action)
        assert info["inputs"].tolist() == action
        np.testing.assert_allclose(world.decode(observation), state)


@both_ids
def test_probes_are_uniform_on_the_box_and_have_the_exact_moments(env_id):
    world = ground_truth(gym.make(env_id, actions="continuous"))
    states, inputs, next_states = world.probes(100_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.quantile(inputs, [0, 0.25, 1]), [-1, -0.5, 1], atol=0.01)
    np.testing.assert_allclose(next_states, states @ world.A_s.T + inputs @ world.A_a.T)
    mean, covariance = state_moments(world.dynamics.recursion())
    np.testing.assert_allclose(states.mean(axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(states.T), covariance, atol=0.03 * covariance.max())


@both_ids
@pytest.mark.parametrize("seed", range(3))
def test_leaving_out_any_actions_edge_costs_more_than_the_tolerance(env_id, seed):
    world = ground_truth(gym.make(env_id, actions="continuous", n_latents=8, world_seed=seed))
    states, inputs, _ = world.probes(20_000, np.random.default_rng(0))
    losses = world.A_a**2 * inputs.var(axis=0) / states.var(axis=0)[:, None]
    assert losses[world.A_a != 0].min() > 0.01


def test_the_covering_policy_drives_a_batch():
    world = ground_truth(gym.make("SparseLinear-v0", actions="continuous"))
    rng = np.random.default_rng(0)
    batch = world.batch(4, rng)
    actions = world.covering_policy(batch.reset(ALL).observations, np.ones((4, world.n_actions), bool), rng)
    assert all(action in world.action_space for action in actions)
    np.testing.assert_array_equal(batch.step(ALL, actions).inputs, actions)


@pytest.mark.parametrize("action", [[1.01] * 10, [np.nan] * 10, [0] * 9, 3, None, ["0"] * 10, [1j] * 10])
def test_an_action_outside_the_box_is_refused_and_costs_no_step(action):
    env, twin = (gym.make("SparseLinear-v0", actions="continuous") for _ in range(2))
    envs = gym.make_vec("SparseLinear-v0", 1, actions="continuous")
    for each in (env, twin, envs):
        each.reset(seed=0)
    for each, given in ((env, action), (envs, [action])):
        with pytest.raises(ValueError, match=r"Box\(-1.0, 1.0"):
            each.step(given)
    expected = twin.step(np.ones(10))[0]
    np.testing.assert_array_equal(env.step(np.ones(10))[0], expected)
    np.testing.assert_allclose(envs.step(np.ones((1, 10)))[0][0], expected)
