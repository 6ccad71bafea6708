"""The curved mixing can be undone, but not by a linear map."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_envs import ground_truth


def curved(env_id="SparseLinear-v0", **arguments):
    world = ground_truth(gym.make(env_id, mixing="curved", **arguments))
    return world, world.probes(4000, np.random.default_rng(0)).states


@given(st.integers(0, 2**63), st.integers(1, 8), st.integers(6, 30))
def test_it_can_be_undone_and_fills_more_dimensions_than_the_state(seed, depth, n_obs):
    world, states = curved("SparsePassive-v0", world_seed=seed, depth=depth, n_obs=n_obs)
    observations = world.encode(states)
    assert world.invertible and not world.linear_encoder and observations.shape == (4000, n_obs)
    assert np.linalg.matrix_rank(observations - observations.mean(axis=0)) == min(n_obs, 10)
    np.testing.assert_allclose(world.decode(observations), states, atol=1e-8)


@pytest.mark.parametrize("n_latents", [4, 10, 20])
@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("n_worlds", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_the_best_linear_decoder_is_far_off(n_latents, depth, n_worlds):
    for seed in range(n_worlds):
        world, states = curved(world_seed=seed, n_latents=n_latents, depth=depth)
        assert world.n_obs == 2 * n_latents
        regressors = np.column_stack([world.encode(states), np.ones(len(states))])
        errors = states - regressors @ np.linalg.lstsq(regressors, states)[0]
        assert (errors.var(axis=0) / states.var(axis=0)).max() > 0.08
