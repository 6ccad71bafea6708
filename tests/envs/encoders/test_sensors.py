import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.linalg import null_space

from sparse_envs import ground_truth

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*space m..imum value is -?infinity")


@pytest.mark.parametrize(
    ("env_id", "mixing"),
    [
        *(("SparseLinear-v0", mixing) for mixing in ("linear", "nonlinear", "curved", "mlp", "sprites")),
        ("SparseMechanisms-v0", "linear"),
    ],
)
def test_no_frame_shows_the_directions_that_the_sensors_miss(env_id, mixing):
    env = gym.make(env_id, n_latents=3, n_sensors=2, mixing=mixing)
    world = ground_truth(env)
    state, (unseen,) = np.array([0.3, -0.2, 0.1]), null_space(world.sensors).T
    np.testing.assert_allclose(world.encode(state + unseen), world.encode(state), atol=1e-9)
    assert not np.allclose(world.encode(state + world.sensors[0]), world.encode(state))
    assert not world.invertible
    if env_id == "SparseLinear-v0":
        check_env(env.unwrapped)


@pytest.mark.parametrize("world_seed", range(3))
def test_every_direction_shows_in_the_sensors_over_time(world_seed):
    world = ground_truth(gym.make("SparseLinear-v0", n_latents=6, n_sensors=2, world_seed=world_seed))
    states = world.probes(20_000, np.random.default_rng(0)).states
    later = np.vstack([world.sensors @ np.linalg.matrix_power(world.A_s, lag) for lag in range(20)])
    np.testing.assert_allclose((states @ world.sensors.T).std(axis=0), 1, rtol=0.1)
    assert np.linalg.svd(later @ np.linalg.cholesky(np.cov(states.T)), compute_uv=False).min() > 0.045


def test_as_many_sensors_as_latents_change_nothing():
    plain, sensed = (ground_truth(gym.make("SparseLinear-v0", **more)) for more in ({}, {"n_sensors": 5}))
    assert sensed.sensors is None and (plain.E == sensed.E).all() and (plain.A_s == sensed.A_s).all()


def test_counters_that_no_sensor_can_tell_apart_draw_a_warning():
    with pytest.warns(UserWarning, match="Use more sensors"):
        gym.make("VectorIncrement-v0", n_sensors=2)


@pytest.mark.parametrize("n_sensors", [0, 6, 2.5, True])
def test_a_bad_number_is_named(n_sensors):
    with pytest.raises(ValueError, match="n_sensors"):
        gym.make("SparseLinear-v0", n_sensors=n_sensors)
