"""`curious` and `curious-plus` as a user meets them."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines.curious import learn, learn_plus
from sparse_harness import Problem, Transitions, Unsupported, score, score_features
from sparse_harness.running.evaluate import run_here

PAPER_CURVES = {"train_return", "eval_return", "train_loss", "cos", "nnz", "fit_loss", "rec_loss"}
SHORT = {learn: {"n_optimiser_steps": 100}, learn_plus: {"n_restarts": 2, "n_annealing_steps": 50}}
both = pytest.mark.parametrize("learner", [learn, learn_plus])


def increment(budget=1000, n_latents=3, **settings):
    env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=n_latents, **settings)
    return Problem.from_env(env, budget, n_latents=n_latents), env


def recording(n_latents=2):
    problem, env = increment(400, n_latents, condition_number=1)
    return Problem.from_transitions(problem.collect()), env


@pytest.mark.parametrize(
    "task",
    [
        "increment-5",
        pytest.param("bandit-10", marks=pytest.mark.slow),
        "passive-10",
        "locked-8",
        pytest.param("tic-tac-toe", marks=pytest.mark.slow),
    ],
)
def test_plus_solves(task):
    scores = run_here(learn_plus, task).scores
    assert scores["solved"], scores["reason"]


def test_plus_solves_the_papers_task_and_earns_the_best_return():
    scores = run_here(learn_plus, "paper-3").scores
    assert scores["solved"]
    assert scores["eval_return"] == 20 - np.ceil(20 / 3)


def test_plus_finds_a_hidden_number_of_latents():
    env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=3, n_obs=8, observation_noise=0.01)
    assert score(learn_plus(Problem.from_env(env, 2000)), env).solved


def test_curiosity_alone_opens_more_of_the_lock_than_no_reward_at_all():
    curious = run_here(learn_plus, "locked-8", reward_weight=0).scores
    idle = run_here(learn_plus, "locked-8", reward_weight=0, curiosity=0).scores
    assert not idle["solved"]
    assert curious["recovery"] > idle["recovery"]


@pytest.mark.parametrize("design", ["joint-features", "joint-observations", "joint-inverse"])
def test_each_joint_design_learns_to_predict(design):
    problem, env = recording()
    settings = {"sparsity_weight": 1e-3, "start_deviation": 0, "learning_rate": 0.02}
    assert score(learn(problem, design=design, n_optimiser_steps=1500, **settings), env).valid


@pytest.mark.parametrize("design", ["two-stage", "joint-features"])
def test_a_count_and_a_ball_bind_the_returned_model(design):
    def entries(**settings):
        return abs(np.hstack(learn(recording()[0], design=design, **SHORT[learn], **settings).dynamics[:2]))

    assert np.count_nonzero(entries(sparsity="count", n_nonzero=3)) == 3
    assert entries(sparsity="ball", radius=0.5).sum() == pytest.approx(0.5)


@pytest.mark.parametrize(("n_nonzero", "tightens"), [(8, True), (1, False)])
def test_the_temperature_tightens_a_loose_count_and_relaxes_an_impossible_one(n_nonzero, tightens):
    problem = recording()[0]
    learn(problem, sparsity="count", n_nonzero=n_nonzero, temperature=True, n_optimiser_steps=2000)
    strength = problem.curves["strength"][-1, 1]
    assert strength > 1 if tightens else strength < 1


@both
def test_curiosity_is_the_gap_between_the_two_returns(learner):
    def gap(curiosity):
        problem = increment(400)[0]
        learner(problem, curiosity=curiosity, **SHORT[learner])
        return problem.curves["train_return"][:, 1] - problem.curves["eval_return"][:, 1]

    once = gap(1)
    assert not gap(0).any()
    assert gap(3)[0] == pytest.approx(3 * once[0])
    assert once[0] == pytest.approx(20)  # Nothing is known yet, so each of the 20 steps earns 1.
    assert once[-1] < once[0] / 4


@both
def test_a_run_spends_its_budget_logs_the_papers_curves_and_repeats(learner):
    problems = [increment(1007)[0] for _ in range(2)]
    first, second = (learner(problem, **SHORT[learner]) for problem in problems)
    assert problems[0].remaining == 0
    assert problems[0].curves.keys() >= PAPER_CURVES
    assert all(np.isfinite(curve).all() for curve in problems[0].curves.values())
    np.testing.assert_array_equal(first.decoder, second.decoder)


@both
@pytest.mark.parametrize("name", ["LockedIncrement-v0", "OpenSpiel-v0"])
def test_only_legal_actions_are_taken(learner, name):
    problem = Problem.from_env(gym.make(f"sparse_envs:{name}"), 400)
    model = learner(problem, **SHORT[learner])
    data = problem.history
    assert not data.action_masks.all()
    for actions in data.actions, model.policy(data.observations, data.action_masks):
        assert data.action_masks[np.arange(len(data)), actions].all()


@both
@pytest.mark.parametrize(("name", "acts"), [("CartPole-v1", True), ("Pendulum-v1", False)])
def test_a_users_environment_gets_a_policy_unless_its_actions_are_a_box(learner, name, acts):
    problem = Problem.from_env(gym.make(name), 1000)
    model = learner(problem, **SHORT[learner])
    assert problem.remaining == 0
    assert model.action_matrix.shape[1] == problem.n_inputs
    assert (model.policy is not None) == acts


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 100)])
def test_plus_unmixes_a_recording_without_inputs_in_any_units(scale, offset):
    rng = np.random.default_rng(0)
    states = np.zeros((3000, 3))
    for time, noise in enumerate(rng.standard_normal((2999, 3))):
        states[time + 1] = [0.9, 0.3, -0.6] * states[time] + noise
    seen = scale * states @ rng.standard_normal((3, 3)) + offset
    data = Transitions(seen[:-1], np.zeros((2999, 0)), seen[1:])
    model = learn_plus(Problem.from_transitions(data, n_latents=3))
    assert model.policy is None
    assert score_features(model.decode(seen), states).recovery > 0.98


@both
@pytest.mark.parametrize("budget", [1, 3])
def test_a_budget_below_one_episode_still_gives_a_model(learner, budget):
    assert learner(increment(budget)[0], **SHORT[learner]).decoder.shape[1] == 3


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        (learn, {"design": "joint"}, "design='joint'.*'joint-features'"),
        (learn, {"sparsity": "l1"}, "sparsity='l1'.*'penalty'"),
        (learn, {"p": 2}, "p=2"),
        (learn, {"n_optimisers": 3}, "n_optimisers=3"),
        (learn, {"temperature": "no"}, "temperature='no'"),
        (learn, {"curiosity": float("nan")}, "curiosity=nan"),
        (learn_plus, {"n_restarts": 0}, "n_restarts=0"),
        (learn_plus, {"buffer_size": 0.5}, "buffer_size=0.5"),
    ],
)
def test_a_bad_setting_is_named_before_any_step_is_spent(learner, settings, message):
    problem = increment()[0]
    with pytest.raises(ValueError, match=message):
        learner(problem, **settings)
    assert problem.remaining == problem.budget


@both
def test_too_many_observations_are_refused_at_once(learner):
    with pytest.raises(Unsupported, match="2,000 observations"):
        learner(increment(n_obs=2000)[0])


def test_plus_refuses_observations_that_never_change():
    still = Transitions(np.ones((20, 2)), np.ones((20, 1)), np.ones((20, 2)))
    with pytest.raises(Unsupported, match="never change"):
        learn_plus(Problem.from_transitions(still))


@both
def test_too_many_features_are_refused(learner):
    rng = np.random.default_rng(0)
    noise = Transitions(rng.random((300, 129)), np.ones((300, 1)), rng.random((300, 129)))
    with pytest.raises(Unsupported, match="129 features"):
        learner(Problem.from_transitions(noise))
