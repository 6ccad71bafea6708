"""Starting from a chosen state, and reading the true states of a batch."""

import gymnasium as gym
import numpy as np
import pytest

import sparse_envs
from sparse_envs import ground_truth
from sparse_envs.batch import ALL
from sparse_envs.vector import BatchVectorEnv

STATE = np.array([8.0, -1.0, 9.0, 0.5, 0.0])


@pytest.mark.parametrize("env_id", ["SparseLinear-v0", "SparsePassive-v0", "CombinationLock-v0"])
@pytest.mark.parametrize("mixing", ["linear", "curved"])
def test_an_intervention_changes_the_start_and_leaves_the_noise(env_id, mixing):
    env = gym.make(env_id, mixing=mixing, process_noise=0.1)
    world = ground_truth(env)
    action = world.A_a[0].argmax()
    np.testing.assert_allclose(world.decode(env.reset(seed=3, options={"state": STATE})[0]), STATE, atol=1e-9)
    after = world.decode(env.step(action)[0])
    start = world.decode(env.reset(seed=3)[0])
    usual = world.decode(env.step(action)[0])
    np.testing.assert_allclose(after - usual, world.A_s @ (STATE - start), atol=1e-9)


def test_the_masks_follow_the_chosen_state():
    info = gym.make("LockedIncrement-v0").reset(options={"state": STATE})[1]
    assert info["action_mask"].tolist() == [True, True, False, True, False]


def test_the_vector_form_takes_one_state_for_all_as_sync_vector_env_does():
    native, peer = (gym.make_vec("SparseLinear-v0", 3, mode) for mode in ("vector_entry_point", "sync"))
    starts = [envs.reset(seed=1, options={"state": STATE})[0] for envs in (native, peer)]
    np.testing.assert_allclose(*starts)
    np.testing.assert_allclose(native.step([0, 1, 2])[0], peer.step([0, 1, 2])[0])


def test_the_vector_form_takes_a_row_for_each_copy_and_resets_only_those_of_the_mask():
    envs = gym.make_vec("VectorIncrement-v0", 3)
    states = np.arange(15.0).reshape(3, 5)
    envs.reset(options={"state": states})
    seen = envs.reset(options={"state": -states, "reset_mask": np.array([False, False, True])})[0]
    np.testing.assert_allclose(ground_truth(envs).decode(seen), states * [[1], [1], [-1]], atol=1e-9)


@pytest.mark.parametrize(
    "state", [[0] * 4, np.zeros((3, 5)), [np.nan] * 5, [1e200] * 5, "zero", [[0], [0, 0]]]
)
def test_a_bad_state_is_refused(state):
    for env in (gym.make("SparseLinear-v0"), gym.make_vec("SparseLinear-v0", 2)):
        with pytest.raises(ValueError, match=r"options\['state'\]"):
            env.reset(options={"state": state})


def test_what_cannot_start_from_a_state_says_so():
    world = ground_truth(gym.make("SparseLinear-v0"))
    batch = world.batch(2, np.random.default_rng(0))
    plain = BatchVectorEnv(batch, 2, world.observation_space, world.n_inputs, world.action_space)
    for env in (
        gym.make("OpenSpiel-v0"),
        sparse_envs.games.env(),
        gym.make("sparse_envs/PuddleWorld-v0"),
        plain,
    ):
        with pytest.raises(ValueError, match="cannot start from a chosen state"):
            env.reset(options={"state": STATE})


@pytest.mark.parametrize("env_id", ["SparseLinear-v0", "CombinationLock-v0", "OpenSpiel-v0"])
def test_a_batch_gives_the_states_behind_its_observations(env_id):
    world = ground_truth(gym.make(env_id))
    batch = world.batch(4, np.random.default_rng(0))
    batch.reset(ALL)
    batch.latents(ALL)[:] = np.nan
    some = np.array([2, 0])
    seen = batch.step(some, np.array([4, 1])).observations
    np.testing.assert_allclose(batch.latents(some), world.decode(seen), atol=1e-9, equal_nan=False)
