"""`independent-noise` on generators that are written here, and on the published tasks."""

import numpy as np
import pytest
import torch
from scipy import stats

from sparse_baselines.independent_noise import learn
from sparse_baselines.independent_noise.priors import Lags, Prior
from sparse_harness import Problem, Transitions, Unsupported, score_features
from sparse_harness.running.evaluate import run_here

NOISES = {
    "heavy": lambda rng, past: rng.laplace(0, 0.2, past.shape),
    "light": lambda rng, past: rng.uniform(-0.5, 0.5, past.shape),
    "varying": lambda rng, past: rng.normal(0, 0.05 + 0.4 / (1 + np.exp(-3 * np.roll(past, 1, axis=1)))),
}
BENDS = {
    "none": lambda values: values,
    "smooth": lambda values: values + 1.5 * np.tanh(2 * values),
    "leaky": lambda values: np.maximum(values, 0.2 * values),
}


def generate(noise, bend, n_lags, n_latents=3, n_episodes=2000, n_inputs=0):
    """Return a problem with episodes of 12 frames, and all its observations and latents."""
    rng = np.random.default_rng(0)
    first, second, *lags = stats.ortho_group.rvs(n_latents, 2 + n_lags, random_state=rng)
    states = list(rng.normal(size=(n_lags, n_episodes, n_latents)))
    inputs = rng.uniform(-1, 1, (n_episodes, 11, n_inputs))
    effects = rng.normal(size=(n_inputs, n_latents))
    while len(states) < 12:
        mean = 0.7 / n_lags**0.5 * sum(state @ lag for state, lag in zip(states[::-1], lags, strict=False))
        states.append(mean + inputs[:, len(states) - 1] @ effects + NOISES[noise](rng, states[-1]))
    latents = np.stack(states, axis=1)
    frames = BENDS[bend](latents @ first) @ second
    data = Transitions(*map(np.concatenate, (frames[:, :-1], inputs, frames[:, 1:])))
    problem = Problem.from_transitions(data, n_latents=n_latents)
    return problem, np.concatenate(frames), np.concatenate(latents)


def test_clips_are_cut_into_the_past_and_what_follows():
    clip = torch.tensor([[[0, 10], [1, 11], [2, 12], [3, 13]]])
    past, now = Lags(n_lags=2, size=1).steps(clip)
    assert past.tolist() == [[0, 10, 1, 11], [1, 11, 2, 12]] and now.tolist() == [[2], [3]]


def test_the_priors_cost_is_that_of_a_generalised_gaussian():
    past, now = torch.randn(2, 500, 2, generator=torch.Generator().manual_seed(0))
    prior = Prior(past, 3 * now)
    with torch.no_grad():
        density = stats.gennorm(1.6, prior.mean(past), prior.log_scale(past).exp())
        cost = float(prior.independent_cost(past, now))
    assert cost + 2 * np.log(2) == pytest.approx(-density.logpdf(now).sum(axis=1).mean(), abs=0.01)


def test_a_short_training_finds_two_lags_and_the_latents_beside_inputs():
    problem, observations, latents = generate("heavy", "none", 2, n_episodes=500, n_inputs=2)
    assert score_features(learn(problem, n_steps=100, n_layers=0).decode(observations), latents).mcc > 0.97
    assert problem.curves["n_lags"][-1][1] == 2


def test_too_few_steps_are_declined():
    with pytest.raises(Unsupported, match="needs 200"):
        learn(generate("heavy", "none", 1, n_episodes=5)[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "bend", "n_lags"),
    [("heavy", "smooth", 4), ("light", "smooth", 1), ("light", "leaky", 3), ("varying", "smooth", 2)],
)
def test_it_finds_the_lags_and_the_latents_of_other_generators(noise, bend, n_lags):
    problem, observations, latents = generate(noise, bend, n_lags, n_latents=5, n_episodes=9000)
    assert score_features(learn(problem).decode(observations), latents).mcc > 0.95
    assert problem.curves["n_lags"][-1][1] == n_lags


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "least"), [("lag-linear", 0.97), ("lag-nonlinear", 0.95), ("hidden-ring", 0.93)]
)
def test_it_reaches_the_published_figures(task, least):
    assert run_here(learn, task).scores["mcc"] > least
