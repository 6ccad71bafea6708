import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import dictionary, ica
from sparse_harness import Problem, Transitions, Unsupported, score, score_features
from sparse_harness.running.evaluate import run_here


def autoregression(shocks, state_matrix, rng):
    """Return the latents, and a recording of them under a dense encoder with an offset."""
    states = np.zeros((len(shocks) + 1, shocks.shape[1]))
    for t, shock in enumerate(shocks):
        states[t + 1] = state_matrix @ states[t] + shock
    seen = states @ rng.standard_normal((shocks.shape[1], 6)) + 3.0
    return states[:-1], Transitions(seen[:-1], np.empty((len(shocks), 0)), seen[1:])


def recovery(learn, states, data, **settings):
    model = learn(Problem.from_transitions(data), **settings)
    return score_features(model.decode(data.observations), states).recovery


def test_ica_on_observations_unmixes_independent_latents():
    rng = np.random.default_rng(0)
    states, data = autoregression(rng.uniform(-1, 1, (4000, 3)), np.zeros((3, 3)), rng)
    assert recovery(ica.learn, states, data, source="observations") > 0.99


def test_only_the_residuals_of_coupled_latents_are_independent():
    rng = np.random.default_rng(0)
    coupling = np.array([[0.5, 0.0, 0.2], [0.8, 0.4, 0.0], [0.0, 0.7, 0.3]])
    states, data = autoregression(rng.laplace(size=(4000, 3)), coupling, rng)
    assert recovery(ica.learn, states, data, source="residuals") > 0.99
    assert recovery(ica.learn, states, data, source="observations") < 0.9


def test_ica_keeps_the_drift_of_counters_and_so_every_dimension():
    scores = run_here(ica.learn, "increment-noisy-20", source="residuals", contrast="cube").scores
    assert scores["recovery"] > 0.99


@pytest.mark.parametrize("task", ["increment-5", "bandit-10", "increment-noisy-20"])
def test_dictionary_solves_worlds_whose_actions_move_few_latents(task):
    assert run_here(dictionary.learn, task).scores["solved"]


def test_dictionary_completes_the_basis_where_actions_are_few():
    env = gym.make("sparse_envs:SparseLinear-v0", A_s=0.5 * np.eye(4), A_a=np.eye(4)[:, :2])
    assert np.linalg.matrix_rank(dictionary.learn(Problem.from_env(env, 500)).decoder) == 4


def test_dictionary_refuses_a_world_without_a_choice_of_action():
    with pytest.raises(Unsupported, match="inputs never vary"):
        run_here(dictionary.learn, "passive-10")


def test_ica_solves_a_graph_with_laplace_innovations():
    assert run_here(ica.learn, "passive-graph-10").scores["solved"]


@pytest.mark.parametrize("learn", [ica.learn, dictionary.learn])
def test_a_model_has_matrices_to_read_but_is_scored_on_the_harnesss_own(learn):
    env = gym.make("VectorIncrement-v0", n_latents=3)
    problem = Problem.from_env(env, 1000)
    model = learn(problem)
    data = problem.history
    predicted = model.dynamics.predict(model.decode(data.observations), data.inputs)
    np.testing.assert_allclose(predicted, model.decode(data.next_observations), atol=0.1)
    assert score(model, env, data=data).fitted_by_harness
