import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from sparse_envs import ground_truth
from sparse_harness.tracks.transfer.adapter import Scales
from sparse_harness.tracks.transfer.judge import goal_error
from sparse_harness.tracks.transfer.planner import DAMPING, Planner, bounded_least_squares

pytestmark = pytest.mark.filterwarnings("ignore::sparse_envs.RivalBasisWarning")


def true_goal_error(world, n_rounds=1):
    rng = np.random.default_rng(0)
    states = world.probes(4096, rng).states

    def plan(goals, n_steps):
        return Planner(world.transition, Scales.of(states), world.dynamics.actions, goals, n_steps, rng)

    return np.mean([goal_error(world, np.copy, plan, states.std(axis=0), rng) for _ in range(n_rounds)])


@given(st.integers(0, 10**6), st.sampled_from([0.3, 3, 10]))
def test_the_bounded_solver_agrees_with_scipy(seed, distance):
    rng = np.random.default_rng(seed)
    effects, gap, start = rng.normal(size=(12, 4)), distance * rng.normal(size=4), rng.uniform(-1, 1, 12)
    matrix = np.vstack([effects.T, np.sqrt(DAMPING) * np.eye(12)])
    target = np.append(gap, np.zeros(12)) + matrix @ start
    (found,) = bounded_least_squares(effects[None], gap[None], start[None])
    best = lsq_linear(matrix, target, bounds=(-1, 1), method="bvls").cost
    assert ((matrix @ found - target) ** 2).sum() / 2 == pytest.approx(best, rel=0.01, abs=1e-3)


def test_without_noise_it_reaches_goals_through_a_chain_with_one_input():
    chain = {"A_s": [[0.6, 0, 0], [0.7, 0.6, 0], [0, 0.7, 0.6]], "A_a": [[1], [0], [0]]}
    world = ground_truth(gym.make("SparseLinear-v0", **chain, actions="continuous", process_noise=0))
    assert true_goal_error(world) < 0.01


def test_under_noise_it_leaves_only_that_of_the_last_step():
    """Each latent has an input of its own, so no policy does better than to undo all earlier noise.

    The goals' variance is that of 8 uniform inputs. A sample of 4 times 16 has an inverse of 64 / 58 times.
    """
    matrices = {"A_s": 0.5 * np.eye(4), "A_a": np.eye(4), "initial_deviation": 0, "process_noise": 0.15}
    world = ground_truth(gym.make("SparseLinear-v0", **matrices, actions="continuous"))
    optimum = 0.15**2 / (58 / 64 * sum(0.25**lag for lag in range(8)) / 3)
    found = true_goal_error(world, n_rounds=40)
    print(f"planner {found:.4f}, optimum {optimum:.4f}")
    assert found == pytest.approx(optimum, rel=0.1)


def test_it_steers_non_linear_mechanisms():
    assert true_goal_error(ground_truth(gym.make("SparseMechanisms-v0"))) < 0.05


def test_a_policy_that_ignores_its_goal_has_1_or_more():
    class Idle:
        def act(self, features):
            return np.zeros((len(features), 10))

    world, rng = ground_truth(gym.make("SparseLinear-v0", actions="continuous")), np.random.default_rng(0)
    assert goal_error(world, np.copy, lambda *_: Idle(), np.ones(5), rng) >= 1
