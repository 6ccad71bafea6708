"""What users do with CartPole or Taxi works here too, or is refused as it is there."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from sparse_harness import Problem

LINEAR = "sparse_envs:SparseLinear-v0"
LOCKED = "sparse_envs:LockedIncrement-v0"
GAME = "sparse_envs:OpenSpiel-v0"


def episode_length(env):
    env.reset(seed=0)
    return next(step for step in range(1, 1001) if np.any(env.step(env.action_space.sample())[3]))


@pytest.mark.parametrize("env_id", [LINEAR, GAME])
def test_unbounded_observations_cannot_be_rescaled_and_can_be_normalised(env_id):
    with pytest.raises((ValueError, AssertionError)):
        gym.wrappers.RescaleObservation(gym.make(env_id), 0.0, 1.0)
    env = gym.wrappers.NormalizeObservation(gym.make(env_id))
    env.reset(seed=0)
    assert np.ptp(env.step(0)[0]) > 0 or np.ptp(env.step(1)[0]) > 0


@pytest.mark.parametrize(("limit", "length"), [(None, 7), (-1, 7), (4, 4), (200, 7)])
def test_max_episode_steps_caps_single_and_vector_episodes_alike(limit, length):
    arguments = {"horizon": 7, "max_episode_steps": limit, "observation_noise": 0.1}
    assert episode_length(gym.make(LINEAR, **arguments)) == length
    assert Problem.from_env(gym.make(LINEAR, **arguments)).horizon == length
    native, peer = (gym.make_vec(LINEAR, 2, mode, **arguments) for mode in ("vector_entry_point", "sync"))
    assert np.allclose(native.reset(seed=3)[0], peer.reset(seed=3)[0])
    for step in range(20):
        ours, theirs = (env.step(np.array([step % 3, 1]))[:4] for env in (native, peer))
        assert all(np.allclose(one, other) for one, other in zip(ours, theirs, strict=True))
    assert episode_length(gym.make_vec(native.spec)) == native.spec.max_episode_steps == length


def test_a_spec_holds_the_horizon_and_remakes_its_environment():
    env = gym.make(LINEAR, horizon=7)
    saved = EnvSpec.from_json(env.spec.to_json())
    assert saved.max_episode_steps == 7 and gym.make(saved).spec == env.spec
    assert episode_length(gym.make(saved)) == episode_length(gym.make_vec(saved, 2)) == 7
    assert episode_length(gym.make(saved, horizon=9, max_episode_steps=-1)) == 9


@pytest.mark.parametrize("env_id", [LINEAR, GAME])
def test_time_aware_observations_count_up_to_the_horizon(env_id):
    env = gym.wrappers.TimeAwareObservation(gym.make(env_id, horizon=2), normalize_time=True)
    assert [env.reset(seed=0)[0][-1], env.step(0)[0][-1], env.step(1)[0][-1]] == [0, 0.5, 1]


@pytest.mark.parametrize("make", [lambda: gym.make(LOCKED), lambda: Problem.from_env(gym.make(LOCKED)).env])
def test_the_action_space_samples_from_a_boolean_mask(make):
    env = make()
    mask = env.reset(seed=0)[1]["action_mask"]
    space = pickle.loads(pickle.dumps(env.action_space))
    assert mask.dtype == bool and space == gym.spaces.Discrete(len(mask))
    assert {space.sample(form) for form in (mask, mask.astype(np.int8), mask.tolist()) * 10} == {0}


def test_a_games_action_space_samples_only_legal_moves():
    env = gym.make(GAME)
    env.reset(seed=0)
    mask = env.step(4)[4]["action_mask"]
    env.action_space.seed(0)
    assert {env.action_space.sample(mask) for _ in range(200)} == set(np.flatnonzero(mask))


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_vector_action_space_samples_from_the_masks(mode):
    env = gym.make_vec(LOCKED, 30, mode)
    masks = env.reset(seed=0)[1]["action_mask"]
    assert (
        env.action_space.sample(masks).tolist() == env.action_space.sample(tuple(masks)).tolist() == [0] * 30
    )
