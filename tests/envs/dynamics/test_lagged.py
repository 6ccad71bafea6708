"""The three temporal worlds, against their published equations."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

from sparse_envs import ground_truth

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*space m..imum value is -?infinity")
FRAMES = {"LagLinear-v0": (6, 8), "LagNonlinear-v0": (3, 8), "HiddenRing-v0": (10, 2)}


def leaky(values):
    return np.where(values > 0, values, 0.2 * values)


def unleaky(values):
    return np.where(values > 0, values, 5 * values)


def episodes(env_id, n_episodes=2000, **arguments):
    """Return the world, and the `(n_frames, n_episodes, n_obs)` observations of whole episodes."""
    envs = gym.make_vec(env_id, n_episodes, **arguments)
    frames, is_over = [envs.reset(seed=0)[0]], False
    while not is_over:
        observations, _, _, truncated, _ = envs.step(np.zeros(n_episodes, int))
        frames.append(observations)
        is_over = truncated.all()
    return ground_truth(envs), np.array(frames)


def follows(values, distribution):
    return stats.kstest(values.ravel(), distribution.cdf).pvalue > 0.001


@pytest.mark.parametrize("env_id", FRAMES)
def test_it_has_the_published_sizes_and_gymnasium_accepts_it(env_id):
    check_env(gym.make(env_id).unwrapped)
    assert episodes(env_id, 3)[1].shape == (FRAMES[env_id][0], 3, FRAMES[env_id][1])


def test_linear_lags_have_laplace_noise():
    world, frames = episodes("LagLinear-v0")
    z, (first, second) = world.decode(frames), world.dynamics.B
    assert follows(z[:2], stats.norm)
    assert follows(z[2:] - z[1:-1] @ first - z[:-2] @ second, stats.laplace(0, 0.1))


def test_bent_lags_have_noise_in_proportion_to_the_past():
    world, frames = episodes("LagNonlinear-v0")
    z, (first, second) = world.decode(frames), world.dynamics.B
    noise = (unleaky(z[2]) - leaky(z[1] @ first) - leaky(z[0] @ second)) / ((z[0] + z[1]) / 2)
    assert follows(z[:2], stats.norm) and follows(noise, stats.norm(0, 0.1))


def test_the_ring_turns_and_shows_two_latents():
    world, frames = episodes("HiddenRing-v0", n_sensors=3)
    z = world.decode(frames)
    assert follows((z[1:] - 0.99 * z[:-1][..., [2, 0, 1]]) / z[:-1], stats.norm(0, 0.1))
    hidden, seen = episodes("HiddenRing-v0")
    np.testing.assert_allclose(seen, hidden.encode(z * [1, 1, 0]), atol=1e-9)
    with pytest.raises(ValueError, match="fewer sensors than latents"):
        hidden.decode(seen)


def test_the_matrices_have_unit_columns_and_the_mixing_is_two_rotated_leaky_relus():
    world = ground_truth(gym.make("LagLinear-v0", world_seed=4))
    np.testing.assert_allclose(np.linalg.norm(world.dynamics.B, axis=1), 1)
    rotations = world.encoder.layers[1].weights, world.E
    for rotation in rotations:
        np.testing.assert_allclose(rotation @ rotation.T, np.eye(8), atol=1e-12)
    z = np.random.default_rng(0).normal(size=(20, 8))
    np.testing.assert_allclose(world.encode(z), leaky(leaky(z) @ rotations[0].T) @ rotations[1].T)


def test_one_state_cannot_start_an_episode():
    with pytest.raises(ValueError, match="state"):
        gym.make("LagLinear-v0").reset(options={"state": np.zeros(8)})
