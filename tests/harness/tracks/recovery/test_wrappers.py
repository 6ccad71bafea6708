"""Scores come from the world, so a wrapper that makes the environment differ from it is refused."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from sparse_envs import ground_truth
from sparse_harness import Model, UsageError, evaluate, score

ID = "VectorIncrement-v0"
TRUTH = Model(np.linalg.inv(ground_truth(gym.make(ID)).E))


class Lagging(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return 0.5 * observation, *rest


def mapped(function):
    return lambda env: wrappers.TransformObservation(env, function, env.observation_space)


CHANGING = {
    "zeros": mapped(lambda o: 0 * o),
    "cubes": mapped(lambda o: o**3),
    "a plain wrapper": Lagging,
    "stacked frames": lambda env: wrappers.FrameStackObservation(env, 2),
    "other actions": lambda env: wrappers.TransformAction(env, lambda a: 4 - a, env.action_space),
    "under a passive one": lambda env: wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(env)),
}


@pytest.mark.parametrize("wrap", CHANGING.values(), ids=CHANGING)
def test_score_refuses_a_wrapper_that_changes_what_is_seen_or_done(wrap):
    with pytest.raises(ValueError, match="scores come from the unwrapped world"):
        score(TRUTH, wrap(gym.make(ID)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.vector.TransformObservation(gym.make_vec(ID, 2), lambda o: o**3),
        lambda: gym.make_vec(ID, 2, vectorization_mode="sync", wrappers=[Lagging]),
    ],
)
def test_so_it_does_in_and_around_vector_environments(make):
    with pytest.raises(ValueError, match="shows other observations"):
        score(TRUTH, make())


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.FlattenObservation,
        lambda env: wrappers.DtypeObservation(env, np.float32),
        lambda env: wrappers.TimeLimit(wrappers.NormalizeReward(env), 7),
    ],
)
def test_a_wrapper_that_no_score_depends_on_passes_and_is_left_where_it_was(wrap):
    env, twin = wrap(gym.make(ID)), wrap(gym.make(ID))
    for each in (env, twin):
        each.reset(seed=1)
        each.step(2)
    assert score(TRUTH, env).solved
    np.testing.assert_equal(env.step(3)[:4], twin.step(3)[:4])


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (CHANGING["zeros"], "TransformObservation shows other observations"),
        (lambda env: wrappers.TransformReward(env, lambda reward: -1.0), "gives other rewards"),
        (lambda env: wrappers.TimeLimit(env, 3), "ends its episodes at other times"),
    ],
)
def test_a_suite_refuses_an_id_whose_wrappers_a_run_would_drop(wrap, message, folder, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Wrapped-v0", lambda **settings: wrap(gym.make(ID, **settings)))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    Path("mine.toml").write_text('[[tasks]]\nname = "wrapped"\nenv = "Wrapped-v0"')
    with pytest.raises(UsageError, match=f"task 'wrapped'.*{message}"):
        evaluate("action-inverse", suite="mine.toml")
