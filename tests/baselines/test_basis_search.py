"""`basis-search` as a whole: on worlds with a ground truth, and on recordings built here."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines.basis_search import learn
from sparse_baselines.basis_search.explore import explore
from sparse_harness import MissingExtraWarning, Problem, Transitions, Unsupported, UsageError, score_features
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task


def reason(env, hide=False, **settings):
    task = Task(
        name="own", description="A test.", env=env, settings=settings, options={"hide_n_latents": hide}
    )
    return run_here(learn, task).scores["reason"]


def recording(a_s, a_a, encode, noise=0.05, n_steps=6000):
    """Return one long episode of uniform actions as a problem, and its latents and observations."""
    rng = np.random.default_rng(0)
    inputs = np.eye(a_a.shape[1])[rng.integers(a_a.shape[1], size=n_steps)]
    shocks = inputs @ a_a.T + noise * rng.standard_normal((n_steps, len(a_s)))
    states = np.zeros((n_steps + 1, len(a_s)))
    for t, shock in enumerate(shocks):
        states[t + 1] = a_s @ states[t] + shock
    seen = encode(states)
    return Problem.from_transitions(Transitions(seen[:-1], inputs, seen[1:])), states, seen


RING = 0.6 * np.eye(4) + 0.3 * np.roll(np.eye(4), 1, axis=1)
PUSHES = np.hstack([np.eye(4), -0.7 * np.eye(4), 0.4 * np.eye(4)])
MIX = np.random.default_rng(1).standard_normal((4, 4))


@pytest.mark.parametrize(
    "task",
    [
        "increment-5",
        "bandit-10",
        "passive-10",
        "linear-10",
        "increment-noisy-20",
        "passive-graph-10",
        "linear-20",
        "locked-8",
        pytest.param("nonlinear-5", marks=pytest.mark.slow),
        pytest.param("bandit-dense-10", marks=pytest.mark.slow),
        "linear-dense-10",
        pytest.param("nonlinear-linear-10", marks=pytest.mark.slow),
        "lock-12",
        *(
            pytest.param(rung, marks=pytest.mark.slow)
            for rung in ("dense-32", "few-actions-24", "curved-4", "curved-10", "sprites-2")
        ),
    ],
)
def test_solves_a_world_of(task):
    assert run_here(learn, task, world=1).scores["reason"] is None


@pytest.mark.parametrize("task", ["tic-tac-toe", pytest.param("clobber", marks=pytest.mark.slow)])
def test_solves_the_game(task):
    pytest.importorskip("pyspiel")
    assert run_here(learn, task).scores["reason"] is None


@pytest.mark.slow
def test_solves_fewer_actions_than_latents():
    assert run_here(learn, "linear-few-actions-10", world=10).scores["reason"] is None


@pytest.mark.slow
def test_solves_80_latents_with_half_as_many_actions():
    rng = np.random.default_rng(0)
    a_s = np.diag(rng.uniform(-0.5, 0.5, 80))
    for shift in (1, 7):
        a_s += np.roll(np.diag(rng.choice([-0.3, 0.3], 80)), shift, axis=1)
    a_a = sum(np.roll(np.eye(80, 40), shift, axis=0) * rng.uniform(0.5, 1, 40) for shift in (0, 23, 40))
    rotation = np.linalg.qr(rng.standard_normal((80, 80)))[0]
    problem, states, seen = recording(a_s, a_a, lambda s: s @ rotation, n_steps=20_000)
    assert score_features(learn(problem).decode(seen), states).recovery > 0.99


@pytest.mark.slow
def test_solves_200_counters():
    assert reason("VectorIncrement-v0", n_latents=200) is None


@pytest.mark.parametrize(
    "settings",
    [
        {"observation_noise": 0.05},
        {"observation_noise": 0.02, "n_obs": 30, "hide": True},
        {"process_noise": 0},
        pytest.param({"n_actions": 10}, marks=pytest.mark.slow),
        {"condition_number": 10_000},
    ],
    ids=str,
)
def test_solves_a_linear_world_with(settings):
    assert reason("SparseLinear-v0", n_latents=10, **settings) is None


def test_an_offset_in_the_observations_changes_neither_the_graph_nor_the_predictions():
    problem, states, seen = recording(RING, PUSHES, lambda s: s @ MIX + 3.0)
    model = learn(problem)
    features = model.decode(seen)
    assert score_features(features, states).recovery > 0.99
    assert (np.count_nonzero(model.state_matrix), np.count_nonzero(model.action_matrix)) == (8, 12)
    errors = model.dynamics.predict(features[:-1], problem.history.inputs) - features[1:]
    assert abs(errors.mean(axis=0)).max() < 0.01


def test_a_system_without_inputs_gets_a_bias():
    rng = np.random.default_rng(0)
    rates = np.array([0.9, 0.5, -0.3])
    states = np.zeros((4000, 3))
    for t in range(len(states) - 1):
        states[t + 1] = rates * states[t] + 1 + rng.standard_normal(3)
    seen = states @ MIX[:3, :3]
    model = learn(Problem.from_transitions(Transitions(seen[:-1], np.zeros((3999, 0)), seen[1:])))
    assert np.count_nonzero(model.state_matrix) == 3
    assert np.sort(model.state_matrix.diagonal()) == pytest.approx(np.sort(rates), abs=0.05)
    features = model.decode(seen)
    assert abs((model.dynamics.predict(features, np.zeros((4000, 0))) - features).mean(axis=0)).max() < 0.01


def three_mild_layers(states):
    for rotation in np.linalg.qr(np.random.default_rng(2).standard_normal((3, 4, 4)))[0]:
        states = states @ rotation
        states = np.maximum(states, 0.5 * states)
    return states


@pytest.mark.parametrize("encode", [three_mild_layers, lambda s: np.sinh(s @ MIX) @ MIX])
def test_undoes_warps_that_no_task_uses(encode):
    problem, states, seen = recording(RING, PUSHES, encode)
    found = score_features(learn(problem, effort=0.25).decode(seen), states)
    assert found.recovery > 0.97
    assert found.rec_loss < score_features(seen, states).rec_loss / 5


def rolled(states):
    """Bend four latents into eight dimensions, by maps that no task uses."""
    mixed = states @ np.linalg.qr(MIX)[0]
    return np.hstack([np.sin(0.8 * mixed), np.cos(0.8 * mixed)])


def curved_problem():
    problem, states, seen = recording(RING, PUSHES, rolled)
    return Problem.from_transitions(problem.collect(), n_latents=4), states, seen


def test_the_network_flattens_a_surface_that_no_task_uses():
    problem, states, seen = curved_problem()
    model = learn(problem, effort=0.2)
    features = model.decode(seen)
    assert score_features(features, states).recovery > 0.97
    errors = model.dynamics.predict(features[:-1], problem.history.inputs) - features[1:]
    assert np.mean(errors**2) < 0.05


def test_without_torch_a_curved_surface_gets_a_warning_and_a_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    problem, _, seen = curved_problem()
    with pytest.warns(MissingExtraWarning, match=r"\[torch\]"):
        model = learn(problem, effort=0.05)
    assert model.decode(seen).shape == (len(seen), 4)


def test_steering_ends_in_an_environment_with_an_action_that_is_never_legal():
    class Padded(gym.Wrapper):
        def reset(self, **arguments):
            return self.env.reset(**arguments)[0], {"action_mask": np.array([1, 1, 1, 0])}

        def step(self, action):
            return *self.env.step(action)[:4], {"action_mask": np.array([1, 1, 1, 0])}

    problem = Problem.from_env(Padded(gym.make("FrozenLake-v1")), 1000)
    data = explore(problem, np.random.default_rng(0))
    assert len(data) == 1000 and np.unique(data.actions).tolist() == [0, 1, 2]


def test_steering_takes_an_environment_whose_resets_give_no_mask():
    class LateMask(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"action_mask": np.array([1, 1, 1, 0])}

    data = explore(Problem.from_env(LateMask(gym.make("FrozenLake-v1")), 300), np.random.default_rng(0))
    assert len(data) == 300 and data.action_masks[np.arange(300), data.actions].all()


def test_a_run_repeats():
    first, second = (learn(recording(RING, PUSHES, lambda s: s @ MIX)[0]) for _ in range(2))
    assert np.array_equal(first.decoder, second.decoder)


def test_discrete_observations_keep_a_linear_decoder():
    assert not callable(learn(Problem.from_env(gym.make("FrozenLake-v1"), 2000), effort=0.05).decoder)


def test_refuses_observations_that_never_change():
    still = np.ones((20, 2))
    with pytest.raises(Unsupported, match="never change"):
        learn(Problem.from_transitions(Transitions(still, still, still)))


@pytest.mark.parametrize("effort", [0, -1, "much", True, float("nan"), 1e9])
def test_refuses_a_bad_effort_before_taking_a_step(effort):
    problem = Problem.from_env(gym.make("CartPole-v1"), 100)
    with pytest.raises(UsageError, match="effort"):
        learn(problem, effort=effort)
    assert problem.remaining == 100
