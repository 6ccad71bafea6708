import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from sparse_envs import ground_truth
from sparse_harness import BudgetExhausted, Problem, Unsupported


class Walk(gym.Env):
    """Steps by -1, 0 or 1 for five steps. As users' environments do, it reuses its buffer."""

    def __init__(self):
        self.observation_space = spaces.Box(-5, 5, (1,))
        self.action_space = spaces.Discrete(3, start=-1)
        self.position = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position[:], self.time = 0, 0
        return self.position, {}

    def step(self, action):
        self.position += action
        self.time += 1
        return self.position, np.array([action]), self.time == 5, False, {}


class Floored(Walk):
    def action_masks(self):
        return [self.position[0] > 0, True, True]


class Clipping(Walk):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        np.clip(action, 0, 1, out=action)
        return super().step(action[0])


def changed(env, **attributes):
    vars(env).update(attributes)
    return env


def test_every_row_is_a_step_of_the_users_environment():
    problem = Problem.from_env(Walk(), budget=52)
    data = problem.collect()
    moves = data.inputs @ [-1, 0, 1]
    assert (problem.n_obs, problem.n_actions, problem.n_latents, problem.horizon) == (1, 3, None, None)
    assert (
        (data.next_observations - data.observations)[:, 0].tolist() == moves.tolist() == data.rewards.tolist()
    )
    assert [len(episode) for episode in data.split_episodes()] == [5] * 10 + [2]
    with pytest.raises(BudgetExhausted):
        problem.collect(1)


@pytest.mark.parametrize(
    ("name", "n_obs", "n_inputs", "horizon"),
    [("CartPole-v1", 4, 2, 500), ("Pendulum-v1", 3, 1, 200), ("Blackjack-v1", 45, 2, None)],
)
def test_gymnasiums_environments_repeat_from_the_seed(name, n_obs, n_inputs, horizon):
    problems = [Problem.from_env(gym.make(name), 250, seed=seed) for seed in (0, 0, 1)]
    first, again, other = (problem.collect().next_observations for problem in problems)
    assert (first.shape, problems[0].n_inputs, problems[0].horizon) == ((250, n_obs), n_inputs, horizon)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_dictionary_observation_is_flattened():
    space = spaces.Dict(place=spaces.Box(-5, 5, (1,)), side=spaces.Discrete(2))
    env = gym.wrappers.TransformObservation(Walk(), lambda o: {"place": o, "side": int(o[0] > 0)}, space)
    place, left, right = Problem.from_env(env, 50).collect().observations.T
    assert (left.tolist(), right.tolist()) == ((place <= 0).tolist(), (place > 0).tolist())


def test_continuous_actions_are_recorded_as_they_were_chosen():
    data = Problem.from_env(Clipping(), 50).collect()
    assert data.inputs.min() < 0
    np.testing.assert_array_equal(data.actions, data.inputs)
    np.testing.assert_allclose(data.next_observations - data.observations, data.inputs.clip(0), atol=1e-6)


def test_masks_in_the_info_are_respected():
    data = Problem.from_env(
        gym.make(max(name for name in gym.registry if name.startswith("Taxi-"))), 200
    ).collect()
    assert not data.action_masks.all()
    assert data.action_masks[np.arange(200), data.actions].all()


def test_masks_from_a_method_under_a_wrapper_are_respected():
    data = Problem.from_env(gym.wrappers.TimeLimit(Floored(), 4), 200).collect()
    assert (data.next_observations.min(), data.inputs[:, 0].any()) == (0, True)


def test_a_games_inputs_hold_the_reply():
    env = gym.make("OpenSpiel-v0", game="tic_tac_toe")
    data, world = Problem.from_env(env, 100).collect(), ground_truth(env)
    change = world.decode(data.next_observations - data.observations)
    np.testing.assert_allclose(change, data.inputs @ world.A_a.T, atol=1e-9)


def test_env_and_vector_env_share_the_budget_and_the_history():
    problem = Problem.from_env(Walk(), 20)
    problem.env.reset()
    assert problem.env.step(2)[0].tolist() == [1]
    copies = problem.vector_env(3)
    copies.reset()
    assert copies.step(np.array([0, 1, 2]))[0].tolist() == [[-1], [0], [1]]
    assert problem.env.step(2)[0].tolist() == [2]
    assert (problem.remaining, problem.history.rewards.tolist()) == (15, [1, 1, -1, 0, 1])


def test_an_episode_that_another_call_broke_into_cannot_go_on():
    problem = Problem.from_env(Walk(), 20)
    problem.env.reset()
    problem.collect(2)
    with pytest.raises(ResetNeeded):
        problem.env.step(0)


def test_an_environment_that_cannot_be_copied_has_no_vector_form():
    problem = Problem.from_env(changed(Walk(), lock=threading.Lock()), 20)
    with pytest.raises(Unsupported, match="cannot be copied"):
        problem.vector_env(2)
    assert len(problem.collect()) == 20


def test_a_nan_is_refused_at_once_and_the_earlier_steps_are_kept():
    env = gym.wrappers.TransformObservation(Walk(), lambda o: o * (np.nan if o[0] == 3 else 1), None)
    problem = Problem.from_env(env, 20)
    with pytest.raises(ValueError, match="an observation with a NaN"):
        problem.collect(policy=lambda observations, masks: np.array([2]))
    assert problem.history.next_observations.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "as from gym.make"),
        (gym.vector.SyncVectorEnv([Walk]), "a single gymnasium.Env"),
        (changed(Walk(), action_space=spaces.MultiDiscrete([2, 2])), "Use Discrete or Box"),
        (changed(Walk(), observation_space=spaces.Sequence(spaces.Discrete(2))), "cannot be flattened"),
        (changed(Walk(), observation_space=spaces.Box(0, 1, (210, 160, 3))), "100,800 .* limit is 65,536"),
        (changed(Walk(), observation_space=spaces.Box(0, 1, (2,))), "observation_space has 2"),
        (changed(Walk(), action_masks=lambda: [True]), "each of the 3 actions"),
        (gym.wrappers.TransformReward(Walk(), lambda reward: np.inf), "a reward with a NaN or an infinity"),
    ],
)
def test_a_bad_environment_is_refused_with_the_cause(env, message):
    with pytest.raises(ValueError, match=message):
        Problem.from_env(env, 20).collect()


@pytest.mark.parametrize("key", ["action_mask", "action_masks"])
def test_a_mask_in_a_dictionary_observation_is_obeyed(key):
    class Alternating(gym.Env):
        action_space = gym.spaces.Discrete(3)
        observation_space = gym.spaces.Dict({"time": gym.spaces.Box(0, 9), key: gym.spaces.MultiBinary(3)})

        def seen(self):
            return {"time": np.float32([self.time]), key: np.int8([1 - self.time % 2, self.time % 2, 0])}

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return self.seen(), {}

        def step(self, action):
            self.time += 1
            return self.seen(), 0.0, False, self.time == 4, {}

    assert Problem.from_env(Alternating(), budget=40).collect().actions.tolist() == [0, 1] * 20


def test_the_horizon_is_the_least_of_all_time_limits():
    nested = gym.wrappers.TimeLimit(gym.make("Pendulum-v1", max_episode_steps=5), 50)
    without_spec = gym.wrappers.TimeLimit(type(nested.unwrapped)(), 6)
    assert [Problem.from_env(env).horizon for env in (nested, without_spec, without_spec.env)] == [5, 6, None]
