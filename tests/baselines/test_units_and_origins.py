"""The same log in other units, about other origins, or with idle inputs gives the same features."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparse_baselines import (
    action_inverse,
    basis_search,
    contrastive_dynamics,
    curious,
    dictionary,
    eigenbasis,
    ica,
    ivae,
    mechanism_sparsity,
    mechanism_sparsity_vae,
    sparse_jacobians,
)
from sparse_baselines._shared.standard import standardise
from sparse_envs import ground_truth
from sparse_harness import Dynamics, Problem, Transitions, score_features

seeds = st.integers(0, 10_000)
LEARNERS = {
    "action-inverse": action_inverse.learn,
    "eigenbasis": eigenbasis.learn,
    "ica": ica.learn,
    "dictionary": partial(dictionary.learn, n_restarts=1),
    "basis-search": partial(basis_search.learn, effort=0.1),
    "curious-plus": partial(curious.learn_plus, n_restarts=2, n_annealing_steps=30),
    "mechanism-sparsity-linear": partial(mechanism_sparsity.learn, n_steps=20, n_rounds=1, n_restarts=2),
    "ivae": partial(ivae.learn, n_steps=20),
    "contrastive-dynamics": partial(contrastive_dynamics.learn, n_steps=20),
}


def heated_rooms(n_sensors=3, sensor_noise=0.0):
    """Return a log of three rooms with a heater each, and their temperatures."""
    rng = np.random.default_rng(0)
    heat = rng.uniform(0, 1, (600, 3))
    rooms = np.zeros((601, 3))
    for step, push in enumerate(heat):
        rooms[step + 1] = [0.9, 0.7, 0.5] * rooms[step] + push + 0.03 * rng.laplace(size=3)
    seen = rooms @ rng.standard_normal((3, n_sensors)) + rng.normal(0, sensor_noise, (601, n_sensors))
    return Transitions(seen[:-1], heat, seen[1:]), rooms[:-1]


def rescaled(table, rng):
    """Give each column a unit from a millionth to a million, and an origin up to 1,000 such units away."""
    n_columns = table.shape[-1]
    return (table + rng.uniform(-1e3, 1e3, n_columns)) * 10 ** rng.uniform(-6, 6, n_columns)


def disguised(data, seed):
    """Return the log with every column rescaled, a stuck sensor, and a constant and two repeated inputs."""
    rng = np.random.default_rng(seed)
    ones = np.ones((len(data), 1))
    seen = np.stack([np.hstack([rows, ones]) for rows in (data.observations, data.next_observations)])
    before, after = rescaled(seen, rng)
    inputs = np.hstack([ones, data.inputs, data.inputs[:, :1], 1 - data.inputs[:, 1:2]])
    return Transitions(before, rescaled(inputs, rng), after)


def features(learn, data, n_latents=3):
    return learn(Problem.from_transitions(data, n_latents=n_latents)).decode(data.observations)


@given(seeds)
def test_the_standard_steps_are_the_same_in_any_units(seed):
    data = heated_rooms(5, 0.1)[0]
    plain = standardise(data)[1]
    other = standardise(disguised(data, seed))[1]
    np.testing.assert_allclose(other.observations, plain.observations, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(other.inputs, plain.inputs, atol=1e-9)


@given(seeds)
def test_dynamics_predict_the_same_in_a_problems_own_coordinates(seed):
    rng = np.random.default_rng(seed)
    data = disguised(heated_rooms()[0], seed)
    standard, steps = standardise(data)
    rows = rng.standard_normal((2, 3))
    dynamics = Dynamics(rng.standard_normal((2, 2)), rng.standard_normal((2, 3)), rng.standard_normal(2))
    own = data.observations @ standard.decoder(rows).T
    change = dynamics.predict(steps.observations @ rows.T, steps.inputs) - steps.observations @ rows.T
    np.testing.assert_allclose(
        standard.dynamics(dynamics, rows).predict(own, data.inputs) - own, change, atol=1e-6
    )
    np.testing.assert_allclose(standard(data.observations), steps.observations, atol=1e-6)


@pytest.mark.parametrize("name", LEARNERS)
@settings(max_examples=2)
@given(seed=seeds)
def test_a_learner_finds_the_same_features_in_any_units(name, seed):
    data = heated_rooms()[0]
    learn = LEARNERS[name]
    assert score_features(features(learn, disguised(data, seed)), features(learn, data)).recovery > 0.999


@pytest.mark.parametrize("module", [sparse_jacobians, mechanism_sparsity_vae])
def test_a_learner_of_mechanisms_finds_the_same_features_in_any_unlike_units(module):
    data = heated_rooms(4, 0.01)[0]
    found = []
    for rng in map(np.random.default_rng, (0, 1)):
        before, after = rescaled(np.stack([data.observations, data.next_observations]), rng)
        log = Transitions(before, rescaled(data.inputs, rng), after)
        found.append(features(partial(module.learn, n_steps=6), log))
    assert score_features(*found).recovery > 0.99


@pytest.mark.parametrize("n_latents", [3, None])
@pytest.mark.parametrize("name", ["action-inverse", "eigenbasis", "basis-search"])
def test_spare_noisy_sensors_in_unlike_units_hide_no_latent(name, n_latents):
    data, rooms = heated_rooms(8, 0.01)
    assert score_features(features(LEARNERS[name], disguised(data, 1), n_latents), rooms).recovery > 0.97


def test_a_sensor_of_pure_noise_does_not_displace_a_latent():
    data, rooms = heated_rooms()
    junk = np.random.default_rng(1).normal(0, 1e4, (601, 1))
    data = Transitions(
        np.hstack([data.observations, junk[:-1]]), data.inputs, np.hstack([data.next_observations, junk[1:]])
    )
    assert score_features(features(LEARNERS["basis-search"], data), rooms).recovery > 0.99


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("action-inverse", "VectorIncrement-v0"),
        ("dictionary", "VectorIncrement-v0"),
        ("basis-search", "VectorIncrement-v0"),
        ("basis-search", "SparseLinear-v0"),
        ("basis-search", "SparseBandit-v0"),
    ],
)
def test_discrete_actions_are_learned_from_rescaled_observations(name, env):
    env = gym.make(env, n_latents=10)
    data = Problem.from_env(env, 3000).collect()
    before, after = rescaled(np.stack([data.observations, data.next_observations]), np.random.default_rng(0))
    found = features(LEARNERS[name], Transitions(before, data.inputs, after), 10)
    assert score_features(found, ground_truth(env).decode(data.observations)).recovery > 0.98


@pytest.mark.parametrize("name", ["dictionary", "curious-plus", "basis-search"])
@pytest.mark.parametrize(("n_deviations", "is_shuffled"), [(0.2, False), (5, True)])
def test_offset_sensors_do_not_hide_the_sparse_effects_of_discrete_actions(name, n_deviations, is_shuffled):
    env = gym.make("SparseBandit-v0", n_latents=6, n_actions=24, n_targets=2)
    data = Problem.from_env(env, 3000).collect()
    offset = n_deviations * data.observations.std(axis=0)
    rows = np.random.default_rng(0).permutation(len(data)) if is_shuffled else slice(None)
    log = Transitions(
        data.observations[rows] + offset, data.inputs[rows], data.next_observations[rows] + offset
    )
    learn = {"dictionary": dictionary.learn, "curious-plus": curious.learn_plus}.get(name, LEARNERS[name])
    latents = ground_truth(env).decode(data.observations[rows])
    assert score_features(features(learn, log, 6), latents).recovery > 0.99


@pytest.mark.filterwarnings("ignore::sparse_envs.RivalBasisWarning")
@pytest.mark.parametrize("name", ["action-inverse", "dictionary"])
def test_with_one_action_a_latent_the_episodes_starts_give_the_origin(name):
    env = gym.make("SparseLinear-v0", A_s=np.diag([0.9, 0.7, 0.5]), A_a=np.eye(3))
    data = Problem.from_env(env, 10_000).collect()
    offset = 5 * data.observations.std(axis=0)
    log = Transitions(data.observations + offset, data.inputs, data.next_observations + offset)
    latents = ground_truth(env).decode(data.observations)
    assert score_features(features(LEARNERS[name], log), latents).recovery > 0.99


@pytest.mark.parametrize("name", ["basis-search", "curious-plus", "ica"])
def test_a_models_matrices_are_in_the_logs_own_units(name):
    data = heated_rooms()[0]
    data = Transitions(
        data.observations + 20,
        np.hstack([100 * data.inputs - 7, np.full((600, 1), 5)]),
        data.next_observations + 20,
    )
    model = LEARNERS[name](Problem.from_transitions(data))
    after = model.decode(data.next_observations)
    errors = model.dynamics.predict(model.decode(data.observations), data.inputs) - after
    assert (np.mean(errors**2, axis=0) < 0.05 * after.var(axis=0)).all()
