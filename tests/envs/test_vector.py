import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import sparse_envs  # noqa: F401

CASES = [
    ("VectorIncrement-v0", {}),
    ("LockedIncrement-v0", {}),
    ("SparseBandit-v0", {"mixing": "nonlinear"}),
    ("SparsePassive-v0", {"n_parents": 1}),
    ("SparseLinear-v0", {"n_obs": 7, "observation_noise": 0.1}),
    ("CombinationLock-v0", {"n_latents": 3, "initial_deviation": 10}),
    ("SparseLinear-v0", {"actions": "continuous", "mixing": "curved", "observation_noise": 0.1}),
    ("SparseBandit-v0", {"actions": "continuous"}),
    ("SparseLinear-v0", {"n_latents": 4, "mixing": "sprites"}),
    ("SparseLinear-v0", {"n_sensors": 3, "observation_noise": 0.1}),
    ("LagLinear-v0", {"observation_noise": 0.1}),
    ("LagNonlinear-v0", {}),
    ("SparseLinear-v0", {"n_changed": 2, "rewire": True}),
    ("SparseReach-v0", {"actions": "discrete", "process_noise": 0, "initial_deviation": 0}),
    ("SparseReach-v0", {"actions": "continuous", "observation_noise": 0.1}),
    ("SparseReach-v0", {"actions": "discrete", "n_latents": 4, "mixing": "sprites"}),
    ("HiddenRing-v0", {}),
]


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other)
    elif theirs is None:
        assert ours is None
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("staggered", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize(("env_id", "arguments"), CASES)
def test_it_equals_sync_vector_env_across_episode_ends(env_id, arguments, mode, staggered):
    native = gym.make_vec(env_id, 3, autoreset_mode=mode, horizon=9, **arguments)
    peer = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, horizon=9, **arguments)
    assert type(native) is not type(peer) and native.metadata["autoreset_mode"] == mode
    assert_same(native.reset(seed=5), peer.reset(seed=5))
    rng = np.random.default_rng(0)
    for time in range(40):
        if arguments.get("actions") == "continuous":
            actions = rng.uniform(-1, 1, native.action_space.shape)
        else:
            actions = rng.integers(min(native.single_action_space.n, 2 + 4 * (time % 2)), size=3)
        step = peer.step(actions)
        assert_same(native.step(actions), step)
        mask = step[3] & (mode is AutoresetMode.DISABLED)
        mask[1] |= staggered and time == 3
        if mask.any():
            assert_same(native.reset(options={"reset_mask": mask}), peer.reset(options={"reset_mask": mask}))


def test_returns_are_the_callers_to_change_and_a_copy_continues():
    envs = gym.make_vec("LockedIncrement-v0", 2, process_noise=0.1, horizon=3)
    envs.reset(seed=0)
    twin = copy.deepcopy(envs)
    for _ in range(9):
        *arrays, info = step = envs.step([0, 0])
        assert_same(step, twin.step([0, 0]))
        for array in (*arrays, *info.values()):
            array[...] = 0


@pytest.mark.parametrize("actions", [[0, 5], [-1, 0], [0], [0.0, 1.0]])
def test_bad_actions_are_refused(actions):
    envs = gym.make_vec("VectorIncrement-v0", 2)
    envs.reset()
    with pytest.raises(ValueError, match="Expected 2 action"):
        envs.step(actions)


def test_without_autoreset_an_ended_copy_must_be_reset():
    envs = gym.make_vec("VectorIncrement-v0", 1, horizon=2, autoreset_mode="Disabled")
    envs.reset()
    envs.step([0])
    envs.step([0])
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0])


def test_too_many_copies_are_refused():
    with pytest.raises(ValueError, match="fewer copies"):
        gym.make_vec("SparseLinear-v0", 1_000_000)
