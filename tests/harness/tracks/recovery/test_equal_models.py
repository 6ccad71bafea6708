"""Models that agree on every step that can occur get one score, however they are written."""

from dataclasses import asdict
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sparse_envs import ground_truth
from sparse_harness import Model, Problem, draw_graph, score

N = 4
WORLDS = {
    "counters": ("VectorIncrement-v0", {}),
    "graph": ("SparseLinear-v0", {"n_actions": 8}),
    "bandit": ("SparseBandit-v0", {"n_actions": 12}),
    "passive": ("SparsePassive-v0", {}),
    "lock": ("LockedIncrement-v0", {}),
}


@cache
def made(name):
    env_id, options = WORLDS[name]
    env = gym.make(env_id, n_latents=N, **options)
    return env, ground_truth(env)


def product(state, action, bias):
    return lambda f, u: f @ state.T + u @ action.T + bias


def lookup(state, action, bias):
    return lambda f, u: f @ state.T + action.T[u.argmax(axis=1)] + bias


def wild_on_impossible_inputs(state, action, bias):
    def transition(f, u):
        return f @ state.T + u @ action.T + bias + 50 * (u.sum(axis=1, keepdims=True) - 1) * np.sin(f)

    return transition


def linear_model(world, mixing, shift, error):
    """The decoder and the matrices of the features `mixing @ s + shift`, with an `error` added to `A_s`."""
    state = mixing @ (world.A_s + error) @ np.linalg.inv(mixing)
    return lambda o: world.decode(o) @ mixing.T + shift, state, mixing @ world.A_a, shift - state @ shift


@settings(max_examples=25)
@given(
    name=st.sampled_from(sorted(WORLDS)),
    spelling=st.sampled_from([product, lookup, wild_on_impossible_inputs]),
    shifts=st.lists(st.floats(-100, 100), min_size=2 * N, max_size=2 * N),
    mixed=st.sampled_from([0, 0.1, 1]),
    error=st.sampled_from([0, 0.03, 0.3]),
    seed=st.integers(0, 1000),
)
@example(name="counters", spelling=lookup, shifts=[0] * 2 * N, mixed=0, error=0, seed=0)
def test_a_linear_model_has_the_same_scores_as_matrices_and_as_any_transition(
    name, spelling, shifts, mixed, error, seed
):
    env, world = made(name)
    rng = np.random.default_rng(seed)
    mixing = np.eye(N) + mixed * np.triu(rng.normal(size=(N, N)), 1)
    errors = error * rng.normal(size=(N, N))
    first, second = np.reshape(shifts, (2, N))
    decoder, state, action, bias = linear_model(world, mixing, first, errors)
    expected = score(Model(decoder, state_matrix=state, action_matrix=action, bias=bias), env)
    decoder, *matrices = linear_model(world, mixing, second, errors)
    found = score(Model(decoder, transition=spelling(*matrices)), env)
    assert asdict(found) == pytest.approx(asdict(expected), abs=1e-5)
    assert found.solved or mixed or error


def test_the_truth_about_the_mean_is_solved_as_a_transition():
    env = gym.make("SparseLinear-v0", n_latents=10, n_actions=20, n_parents=1, n_targets=2)
    world = ground_truth(env)
    mean = world.decode(Problem.from_env(env, 2000).collect().observations).mean(axis=0)
    model = Model(
        lambda o: world.decode(o) - mean, transition=lambda f, u: world.transition(f + mean, u) - mean
    )
    result = score(model, env)
    assert result.solved and result.shd == 0


def test_a_linear_truth_behind_monotone_maps_is_solved():
    env, world = made("graph")
    model = Model(
        lambda o: np.sinh(world.decode(o)),
        transition=lambda f, u: np.sinh(world.transition(np.arcsinh(f), u)),
    )
    assert score(model, env).solved


def test_a_bend_that_matrices_cannot_show_does_not_help_a_transition():
    env, world = made("graph")
    bent = Model(world.decode, transition=lambda f, u: world.transition(f, u) + np.cos(9 * f[:, ::-1]))
    assert "mispredicted" in score(bent, env).reason


def test_a_transition_cannot_hide_a_dense_model_in_tiny_weights_or_collinear_features():
    env, world = made("counters")
    scaled = np.diag([1e12, 1, 1, 1])
    hidden = np.zeros((N, N))
    hidden[1, 0] = 0.05
    collinear = np.eye(N)[[0] * N] + 1e-3 * np.diag([0, 1, 1, 1])
    for mixing, error, reason in ((scaled, hidden, "nnz 9 against 8"), (collinear, 0, "mispredicted")):
        decoder, *matrices = linear_model(world, mixing, np.zeros(N), error)
        assert reason in score(Model(decoder, transition=product(*matrices)), env).reason


def test_a_graph_is_drawn_the_same_for_a_lookup_as_for_a_product():
    env, world = made("counters")
    data = Problem.from_env(env, 500).collect()
    decoder, *matrices = linear_model(world, np.eye(N), np.zeros(N), 0)
    for spelling in (product, lookup):
        figure = draw_graph(Model(decoder, transition=spelling(*matrices)), data)
        assert figure.axes[0].get_title() == "8 edges"
