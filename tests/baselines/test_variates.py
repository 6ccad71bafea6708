"""The setting `n_components`, with which a learner reads more principal components than it has features."""

from functools import partial
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import dictionary
from sparse_baselines._shared.variates import standardise_to_variates, whiten_variates
from sparse_baselines.curious import learn_plus
from sparse_harness import Problem, Transitions, Unsupported, score_features

BRIEF = {"n_steps": 21, "n_mlp_steps": 21}
LEARNERS = {
    "dictionary:learn": {"n_restarts": 2},
    "curious:learn_plus": {"n_restarts": 2, "n_annealing_steps": 100},
    "mechanism_sparsity:learn": {**BRIEF, "n_rounds": 1, "n_restarts": 2},
    "ivae:learn": BRIEF,
    "contrastive_dynamics:learn": BRIEF,
}
EFFECTS = np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])


def load(entry_point):
    module, function = entry_point.split(":")
    if "n_mlp_steps" in LEARNERS[entry_point]:
        pytest.importorskip("torch")
    return partial(getattr(import_module(f"sparse_baselines.{module}"), function), **LEARNERS[entry_point])


def cluttered_images(n_steps=300):
    """Return two latents and their images, in which three loud, random patterns lead the components."""
    rng = np.random.default_rng(0)
    actions = rng.integers(4, size=n_steps)
    states = np.zeros((n_steps + 1, 2))
    for t, action in enumerate(actions):
        states[t + 1] = [0.7, 0.3] * states[t] + EFFECTS[action] + 0.02 * rng.standard_normal(2)
    clutter = 5 * rng.standard_normal((n_steps + 1, 3))
    clutter[0] = 0.0
    pixels = 0.5 + 0.003 * np.hstack([states, clutter]) @ rng.standard_normal((5, 33 * 33))
    images = pixels.reshape(-1, 33, 33, 1)
    episodes = np.zeros(n_steps, dtype=int)
    return states[:-1], Transitions(images[:-1], np.eye(4)[actions], images[1:], episodes=episodes)


def learned(learn, **settings):
    states, data = cluttered_images()
    model = learn(Problem.from_transitions(data, n_latents=2), **settings)
    return score_features(model.decode(data.observations), states)


def test_the_leading_components_lose_latents_that_are_quieter_than_clutter():
    assert learned(dictionary.learn).rec_loss > 0.9


@pytest.mark.parametrize("entry_point", LEARNERS)
def test_more_components_keep_those_latents(entry_point):
    assert learned(load(entry_point), n_components=8).rec_loss < 0.01


@pytest.mark.parametrize("entry_point", list(LEARNERS)[:2])
def test_the_first_image_serves_as_the_origin_of_the_actions_effects(entry_point):
    assert learned(load(entry_point), n_components=8).recovery > 0.99


@pytest.mark.parametrize("entry_point", list(LEARNERS)[2:])
def test_an_mlp_reads_all_the_components_and_starts_from_the_best_predicted(entry_point):
    assert learned(load(entry_point), n_components=8, encoder="mlp", n_mlp_steps=2).rec_loss < 0.1


def test_the_variates_are_white_and_never_fewer_than_the_features():
    before, after = np.random.default_rng(0).standard_normal((2, 200, 5))
    whitening, steps, n_features = whiten_variates(Transitions(before, after[:, :1], after), 3, 1)
    assert n_features == 3
    np.testing.assert_allclose(np.cov(steps.all_features().T, bias=True), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(whitening(before), steps.before, atol=1e-9)


def test_the_standard_map_gives_the_variates_of_new_observations():
    _, data = cluttered_images(50)
    standard, kept = standardise_to_variates(data, 2, 8)
    np.testing.assert_allclose(standard(data.next_observations), kept.next_observations, atol=1e-4)


def test_curious_plus_plays_uniformly_only_where_its_agent_cannot_read_the_observations():
    def model(n_obs):
        env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=2, n_obs=n_obs)
        problem = Problem.from_env(env, 200, n_latents=2)
        return learn_plus(problem, n_components=4, n_restarts=1, n_annealing_steps=5)

    assert model(4).policy is not None
    wide = model(1100)
    assert wide.policy is None
    assert wide.decoder.shape == (2, 1100)


def test_curious_plus_still_refuses_too_many_inputs():
    ones = np.ones((1030, 1025))
    problem = Problem.from_transitions(Transitions(ones[:, :2], ones, ones[:, :2]))
    with pytest.raises(Unsupported, match="1,025 inputs"):
        learn_plus(problem, n_components=4)


@pytest.mark.parametrize("entry_point", LEARNERS)
def test_a_hidden_number_of_latents_is_found(entry_point):
    rng = np.random.default_rng(0)
    before, after = rng.standard_normal((2, 100, 1)) * [1.0, 2.0, -1.0]
    data = Transitions(before, rng.standard_normal((100, 1)), after)
    model = load(entry_point)(Problem.from_transitions(data), n_components=8)
    assert model.decode(before).shape == (100, 1)


@pytest.mark.parametrize("entry_point", LEARNERS)
def test_constant_observations_are_refused(entry_point):
    still = Transitions(np.ones((20, 2)), np.arange(20.0)[:, None], np.ones((20, 2)))
    with pytest.raises(Unsupported, match="never change"):
        load(entry_point)(Problem.from_transitions(still), n_components=8)


@pytest.mark.parametrize("entry_point", LEARNERS)
@pytest.mark.parametrize("n_components", [0, 257, 2.5])
def test_a_bad_number_is_named_before_any_step_is_spent(entry_point, n_components):
    problem = Problem.from_transitions(Transitions(*np.ones((3, 9, 2))))
    with pytest.raises(ValueError, match=f"n_components={n_components}"):
        load(entry_point)(problem, n_components=n_components)
    assert problem.remaining == problem.budget
