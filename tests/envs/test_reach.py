import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.optimize import linprog

from sparse_envs import ground_truth
from sparse_harness.tracks.transfer.adapter import Scales
from sparse_harness.tracks.transfer.planner import Planner

pytestmark = pytest.mark.filterwarnings("ignore:.*space m..imum value is -?infinity")
every_kind = pytest.mark.parametrize("actions", ["discrete", "continuous"])


def final_distance(policy, actions, n_episodes=100):
    """Return the mean squared distance at the end of episodes of `policy(observations, steps left)`."""
    envs = gym.make_vec("SparseReach-v0", n_episodes, actions=actions)
    observations, _ = envs.reset(seed=1000)
    for steps_left in range(50, 0, -1):
        observations, rewards, *_ = envs.step(policy(observations, steps_left))
    return -rewards.mean()


def best_constant(actions):
    """A continuous constant ends where it leads, and the goals lie about 0, so there 0 is the best."""
    constants = range(10) if actions == "discrete" else [np.zeros(10)]
    return min(final_distance(lambda *_, each=each: np.array([each] * 100), actions) for each in constants)


def planned(actions):
    world, rng = ground_truth(gym.make("SparseReach-v0", actions=actions)), np.random.default_rng(0)
    scales, planners = Scales.of(world.probes(4096, rng).states), []

    def policy(observations, steps_left):
        states, goals = (world.decode(observations[name]) for name in ("observation", "goal"))
        if steps_left > 8:
            return world.covering_policy(states, np.ones((len(states), 10), bool), rng)
        if not planners:
            planners.append(Planner(world.transition, scales, world.dynamics.actions, goals, 8, rng))
        return planners[0].act(states)

    return final_distance(policy, actions)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"actions": "discrete", "observation_noise": 0.1}, {"n_latents": 4, "mixing": "sprites"}],
)
def test_gymnasium_accepts_it_and_it_is_the_world_of_sparse_linear(arguments):
    env = gym.make("SparseReach-v0", **arguments)
    check_env(env.unwrapped)
    world, plain = (
        ground_truth(env),
        ground_truth(gym.make("SparseLinear-v0", **{"actions": "continuous"} | arguments)),
    )
    assert (world.A_s == plain.A_s).all() and (world.E == plain.E).all()
    envs = gym.make_vec("SparseReach-v0", 2, render_mode="rgb_array", **arguments)
    assert envs.observation_space.contains(envs.reset(seed=0)[0]) and len(envs.render()) == 2


def test_the_reward_is_minus_the_squared_distance_in_deviations():
    env = gym.make("SparseReach-v0")
    world = ground_truth(env)
    deviations = world.probes(100_000, np.random.default_rng(0)).states.std(axis=0)
    first, _ = env.reset(seed=0)
    pair, reward, *_ = env.step(np.full(10, 0.5))
    gap = world.decode(pair["observation"]) - world.decode(pair["goal"])
    assert reward == pytest.approx(-((gap / deviations) ** 2).sum(), rel=0.03)
    assert (pair["goal"] == first["goal"]).all() and (env.reset()[0]["goal"] != first["goal"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_some_legal_actions_reach_the_goal(seed):
    env = gym.make("SparseReach-v0", actions="continuous", horizon=2, initial_deviation=5, keep_dynamics=True)
    world = ground_truth(env)
    pair, _ = env.reset(seed=seed)
    gap = world.decode(pair["goal"]) - world.A_s @ world.A_s @ world.decode(pair["observation"])
    effects = np.hstack([world.A_s @ world.A_a, world.A_a])
    assert linprog(np.zeros(20), A_eq=effects, b_eq=gap, bounds=(-1, 1)).success


@every_kind
def test_a_constant_action_ends_five_times_as_far_as_the_planner(actions):
    constant, planner = best_constant(actions), planned(actions)
    print(f"constant {constant:.3f}, planner {planner:.3f}")
    assert constant > 5 * planner


@pytest.mark.slow
@pytest.mark.parametrize(("actions", "share"), [("continuous", 1 / 2), ("discrete", 1 / 3)])
def test_ppo_closes_a_share_of_that_gap(actions, share):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env(lambda: gym.make("SparseReach-v0", actions=actions), 16, seed=0)
    agent = PPO("MultiInputPolicy", envs, n_steps=128, batch_size=256, gamma=0.3, learning_rate=2e-3, seed=0)
    agent.learn(200_000)
    learned = final_distance(lambda pairs, _: agent.predict(pairs, deterministic=True)[0], actions)
    constant, planner = best_constant(actions), planned(actions)
    print(f"constant {constant:.3f}, PPO {learned:.3f}, planner {planner:.3f}")
    assert constant - learned > share * (constant - planner)
