import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import BudgetExhausted, Model
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task


def pose(name="increment-5", repeat=0, **changes):
    task, seeds = find_task(name).model_copy(update=changes), run_seeds("dev", name, 0, repeat)
    return open_trial(task, seeds).problem(), task_world(task, seeds)


@given(n_steps=st.integers(1, 130), n_copies=st.integers(1, 4))
def test_every_way_of_stepping_shares_one_budget_and_no_row_crosses_a_reset(n_steps, n_copies):
    problem, world = pose("linear-10", budget=500, settings={"process_noise": 0, "horizon": 20})
    problem.env.reset()
    problem.env.step(1)
    assert len(problem.collect(n_steps)) == n_steps
    problem.env.step(2)
    envs = problem.vector_env(n_copies)
    envs.reset()
    for _ in range(45):  # Two of these calls only reset.
        envs.step(envs.action_space.sample())
    data = problem.history
    assert len(data) == 2 + n_steps + 43 * n_copies == 500 - problem.remaining
    predicted = world.decode(data.observations) @ world.A_s.T + data.inputs @ world.A_a.T
    np.testing.assert_allclose(world.decode(data.next_observations), predicted, atol=1e-9)
    for episode in data.split_episodes():
        np.testing.assert_array_equal(episode.observations[1:], episode.next_observations[:-1])


def test_at_most_one_episode_is_cut_short():
    problem, _ = pose()
    assert [len(episode) for episode in problem.collect(67).split_episodes()] == [20, 20, 20, 7]
    assert [len(episode) for episode in problem.collect(n_episodes=3).split_episodes()] == [20] * 3


def test_the_default_data_is_the_same_whatever_the_learners_seed():
    (first, _), (second, _) = pose("bandit-10"), pose("bandit-10", repeat=1)
    assert first.seed != second.seed
    np.testing.assert_array_equal(first.collect().next_observations, second.collect().next_observations)
    assert not first.explored


def test_steps_and_resets_stop_at_the_budget():
    problem, _ = pose(budget=30)
    with pytest.raises(BudgetExhausted, match="30 remain"):
        problem.collect(31)
    assert len(problem.collect()) == 30
    problem.env.reset()
    for spend in (problem.collect, lambda: problem.env.step(0), lambda: problem.vector_env(28).reset()):
        with pytest.raises(BudgetExhausted):
            spend()
    assert len(problem.history) == 30


def test_a_seed_cannot_replay_an_episode():
    env = pose("linear-10")[0].env
    assert env.spec is None and not np.allclose(env.reset(seed=0)[0], env.reset(seed=0)[0])


def test_default_play_is_legal_and_a_policy_sees_the_masks():
    problem, _ = pose("locked-8")
    data = problem.collect(2000)
    assert data.action_masks[np.arange(2000), data.actions].all() and not data.action_masks[:, 7].any()
    data = problem.collect(n_episodes=1, policy=lambda observations, masks: masks.sum(axis=1) - 1)
    assert data.actions.tolist() == [k for k in range(7) for _ in range(4)] + [7] * 12 and problem.explored


def test_bad_requests_cost_nothing():
    problem, _ = pose()
    with pytest.raises(ValueError, match="Expected 500 action"):
        problem.collect(policy=lambda observations, masks: 0)
    with pytest.raises(gym.error.ResetNeeded):
        problem.env.step(0)
    with pytest.raises(ValueError, match="not both"):
        problem.collect(5, n_episodes=1)
    with pytest.raises(ValueError, match="single numbers"):
        problem.log(loss=[1, 2])
    assert problem.remaining == 10_000


def test_a_task_can_hide_its_dimension():
    assert (pose("increment-noisy-20")[0].n_latents, pose()[0].n_latents) == (None, 5)


def test_a_policy_is_played_off_the_budget_and_curves_are_kept():
    world = pose()[1]

    def learn(problem):
        problem.collect(100)
        problem.log(loss=3)
        return Model(world.decode, policy=lambda seen, masks: world.decode(seen).argmin(axis=1))

    outcome = run_here(learn, "increment-5")
    assert outcome.scores["eval_return"] == 16 and 8 < outcome.scores["random_return"] < 12
    assert outcome.arrays["curve/loss"].tolist() == [[100, 3]]
