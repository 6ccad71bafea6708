"""Which shipped learners work on users' own problems, and why the others decline."""

import inspect
from importlib.metadata import distribution

import gymnasium as gym
import numpy as np
import pytest
from scipy.sparse import issparse

from sparse_harness import Problem, Transitions, Unsupported

LEARNERS = {
    entry.name: entry
    for entry in distribution("sparse-envs").entry_points.select(group="sparse_envs.learners")
}
BRIEF = {
    "effort": 0.02,
    "n_annealing_steps": 10,
    "n_mlp_steps": 21,
    "n_optimiser_steps": 20,
    "n_restarts": 1,
    "n_rounds": 1,
    "n_steps": 21,
}


def recording():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 100, (200, 2))
    states = np.zeros((201, 2))
    for step, heat in enumerate(inputs):
        states[step + 1] = [0.5, 0.8] * states[step] + heat + rng.laplace(size=2)
    seen = states @ rng.standard_normal((2, 3)) + 20
    return Problem.from_transitions(Transitions(seen[:-1], inputs, seen[1:]))


PROBLEMS = {
    "discrete-actions": lambda: Problem.from_env(gym.make("CartPole-v1"), 200),
    "continuous-actions": lambda: Problem.from_env(gym.make("Pendulum-v1"), 200),
    "discrete-observations": lambda: Problem.from_env(gym.make("FrozenLake-v1"), 200),
    "recording": recording,
}
# The reason that a learner must give for declining a problem. On every other, it must return a model.
# Pendulum and the recording have no episode that terminates, and FrozenLake's observations are 16 flags.
DECLINED = {
    **{
        (name, kind): "No episode terminated"
        for name in ("scope", "scope-encoder", "scope-literal", "rbf-value")
        for kind in ("continuous-actions", "recording")
    },
    ("tile-coding", "discrete-observations"): "more than 500,000",
    ("fourier", "discrete-observations"): "more than 4,096",
}
MUST_WORK = [(name, kind) for name in LEARNERS for kind in PROBLEMS if (name, kind) not in DECLINED]


def learn_briefly(name, problem):
    learn = LEARNERS[name].load()
    known = inspect.signature(learn).parameters
    return learn(problem, **{setting: value for setting, value in BRIEF.items() if setting in known})


@pytest.mark.parametrize(("name", "kind"), MUST_WORK)
def test_a_learner_returns_a_usable_model(name, kind):
    problem = PROBLEMS[kind]()
    model = learn_briefly(name, problem)
    features = model.decode(PROBLEMS[kind]().collect(100).observations)
    features = features.toarray() if issparse(features) else features
    assert len(features) == 100
    assert np.isfinite(features).all()
    assert np.ptp(features, axis=0).any()
    assert model.dynamics is None or model.action_matrix.shape == (features.shape[1], problem.n_inputs)


@pytest.mark.parametrize(("name", "kind"), DECLINED)
def test_a_learner_declines_and_says_why(name, kind):
    with pytest.raises(Unsupported, match=DECLINED[name, kind]):
        learn_briefly(name, PROBLEMS[kind]())
