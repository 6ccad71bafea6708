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
    assert env.spec.max_episode_steps == 7 and gym.make(saved).spec == env.spec
    assert episode_length(gym.make(saved)) == episode_length(gym.make_vec(saved, 2)) == 7
    assert episode_length(gym.make(saved, horizon=9, max_episode_steps=-1)) == 9


@pytest.mark.parametrize(
    "kept",
    [
        lambda spec: spec,
        lambda spec: EnvSpec.from_json(spec.to_json()),
        lambda s: pickle.loads(pickle.dumps(s)),
    ],
    ids=["as it is", "json", "pickle"],
)
def test_a_spec_is_remade_with_a_longer_horizon_and_keeps_a_limit_that_was_set(kept):
    spec = kept(gym.make(LINEAR).spec)
    longer = gym.make(spec, horizon=300)
    assert episode_length(longer) == longer.spec.max_episode_steps == 300
    for mode in ("vector_entry_point", "sync"):
        assert episode_length(gym.make_vec(spec, 2, mode, horizon=300)) == 300
    assert episode_length(gym.make_vec(kept(gym.make_vec(LINEAR, 2).spec), horizon=300)) == 300
    assert episode_length(gym.make(kept(gym.wrappers.FlattenObservation(longer).spec), horizon=400)) == 400
    assert episode_length(gym.make(spec, horizon=300, max_episode_steps=50)) == 50
    assert episode_length(gym.make(kept(gym.make(LINEAR, max_episode_steps=20).spec), horizon=300)) == 20
    assert episode_length(gym.make(spec)) == 50


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_vector_spec_keeps_its_autoreset_mode_in_json(mode):
    saved = EnvSpec.from_json(gym.make_vec(LINEAR, 2, autoreset_mode=mode).spec.to_json())
    assert gym.make_vec(saved).metadata["autoreset_mode"] is mode


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        *(
            (name, {})
            for name, spec in gym.registry.items()
            if str(spec.entry_point).startswith("sparse_envs")
        ),
        (LINEAR, {"actions": "continuous"}),
    ],
)
def test_the_infos_of_reset_and_step_stack_as_minari_records_them(env_id, arguments):
    def layout(info):
        return {key: (value.shape, value.dtype) for key, value in info.items()}

    env = gym.make(env_id, **arguments)
    first = env.reset(seed=0)[1]
    assert layout(first) == layout(env.step(env.action_space.sample())[4])
    assert not np.any(first.get("inputs", 0))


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
