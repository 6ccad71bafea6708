"""The combination lock's rules, who opens it, and who does not."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_envs.batch import ALL, uniform_actions
from sparse_harness import Model, score


def lock(n_latents, **arguments):
    return gym.make("CombinationLock-v0", n_latents=n_latents, **arguments)


def least_tried(world):
    counts = np.zeros(world.n_actions)

    def policy(masks, rng):
        actions = np.zeros(len(masks), dtype=int)
        for copy in rng.permutation(len(masks)):
            actions[copy] = np.where(masks[copy], counts + rng.random(len(counts)), np.inf).argmin()
            counts[actions[copy]] += 1
        return actions

    return policy


def n_counters_moved(world, policy, seed):
    rng = np.random.default_rng(seed)
    batch = world.batch(10_000 // world.horizon, rng)
    masks = batch.reset(ALL).masks
    moved = np.zeros(world.n_latents, dtype=bool)
    for _ in range(world.horizon):
        masks = batch.step(ALL, policy(masks, rng)).masks
        moved |= batch.latents(ALL).any(axis=0)
    return moved.sum()


def test_the_rules_by_hand():
    env = lock(2, world_seed=1)
    world = ground_truth(env)
    up = world.A_a.argmax(axis=1)
    down = world.A_a.argmin(axis=1)

    def play(*actions):
        for action in actions:
            observation, reward, _, _, info = env.step(action)
        return world.decode(observation).round(9).tolist(), reward, info["action_mask"].sum()

    env.reset()
    assert play(*[up[0]] * 7, up[1]) == ([7, 0], 0, 2)
    assert play(up[0]) == ([8, 0], 0, 4)
    assert play(down[1], *[up[1]] * 9) == ([8, 8], 0, 4)
    assert play(down[0]) == ([7, 8], 1, 2)
    assert not env.step(down[1])[4]["inputs"].any()


def test_each_counter_has_one_up_and_one_down_action_in_an_order_of_the_worlds_own():
    first, second = (ground_truth(lock(6, world_seed=seed)) for seed in (0, 1))
    np.testing.assert_array_equal(first.A_s, np.eye(6))
    np.testing.assert_array_equal(np.sort(first.A_a), [[-1, *[0] * 10, 1]] * 6)
    np.testing.assert_array_equal(abs(first.A_a).sum(axis=0), 1)
    assert not np.array_equal(first.A_a, second.A_a)


@pytest.mark.parametrize("n_latents", [6, 12])
@pytest.mark.parametrize("seed", range(3))
def test_undirected_play_never_reaches_the_end(n_latents, seed):
    world = ground_truth(lock(n_latents, world_seed=seed))
    assert n_counters_moved(world, uniform_actions, seed) <= 4
    assert n_counters_moved(world, least_tried(world), seed) <= 5


@pytest.mark.parametrize("n_latents", [1, 3, 12, 32])
def test_the_covering_policy_opens_it_and_gives_data_that_solve_it(n_latents):
    env = lock(n_latents)
    world = ground_truth(env)
    assert world.probes(4096, np.random.default_rng(0)).inputs.sum(axis=0).min() >= 5
    assert score(Model(world.decode), env).solved
