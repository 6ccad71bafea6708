"""Every recovery baseline on images, on continuous actions and on the combination lock."""

import inspect
import tracemalloc
from importlib.metadata import distribution

import numpy as np
import pytest

from sparse_baselines._shared.whitening import reduce
from sparse_harness import Problem, Transitions, Unsupported
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task

ENTRIES = distribution("sparse-envs").entry_points.select(group="sparse_envs.learners")
CONTROLS = ["raw", "random-rotation", "pca", "step-counter", "no-change"]
NEURAL = ["mechanism-sparsity-linear", "ivae", "contrastive-dynamics"]
CURIOUS = ["curious", "curious-plus"]
NAMES = [*CONTROLS, "action-inverse", "eigenbasis", "ica", "dictionary", "basis-search", *NEURAL, *CURIOUS]
BRIEF = {
    "effort": 0.02,
    "n_annealing_steps": 10,
    "n_mlp_steps": 3,
    "n_optimiser_steps": 20,
    "n_restarts": 1,
    "n_rounds": 1,
    "n_steps": 3,
}
TASKS = {
    "sprites": ("SparseBandit-v0", {"n_latents": 2, "n_targets": 1, "mixing": "sprites", "image_size": 20}),
    "continuous": ("SparseLinear-v0", {"n_latents": 3, "actions": "continuous"}),
    "lock": ("CombinationLock-v0", {"n_latents": 3}),
}


def learn_briefly(problem, name):
    learn = ENTRIES[name].load()
    known = inspect.signature(learn).parameters
    return learn(problem, **{setting: value for setting, value in BRIEF.items() if setting in known})


def moving_spot(side, n_channels=1, n_steps=80):
    """Return the steps of a spot that two inputs push around a `side` x `side` image."""
    inputs = np.random.default_rng(0).uniform(0.3, 0.7, (n_steps + 1, 2))
    rows, columns = np.exp(-(((np.linspace(0, 1, side) - inputs.T[..., None]) / 0.2) ** 2))
    images = (rows[:, :, None, None] * columns[:, None, :, None]).repeat(n_channels, axis=3)
    return Transitions(images[:-1], inputs[1:], images[1:])


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", NAMES)
def test_a_learner_is_scored_or_declines(name, kind):
    env, settings = TASKS[kind]
    task = Task(name=kind, env=env, settings=settings, budget=300)
    if name in CURIOUS and kind == "sprites":
        with pytest.raises(Unsupported, match="1,200 observations"):
            run_here(learn_briefly, task, name=name)
    else:
        assert 0 < run_here(learn_briefly, task, name=name).scores["recovery"] <= 1


@pytest.mark.parametrize("name", [name for name in NAMES if name not in CURIOUS])
def test_no_array_has_the_square_of_an_images_size(name):
    data = moving_spot(96, n_steps=40)
    learn_briefly(Problem.from_transitions(moving_spot(20), n_latents=2), name)  # Does the imports.
    problem = Problem.from_transitions(data, n_latents=2)
    tracemalloc.start()
    try:
        learn_briefly(problem, name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < problem.n_obs**2  # In bytes, so a quarter of one such array.


@pytest.mark.parametrize("name", ["action-inverse", "eigenbasis", "ica", "ivae", "pca"])
def test_images_need_no_number_of_latents(name):
    data = moving_spot(20, n_steps=30)
    features = learn_briefly(Problem.from_transitions(data), name).decode(data.observations)
    assert np.ptp(features, axis=0).all()


def test_the_reduction_keeps_all_that_varies_in_images_of_low_rank():
    rng = np.random.default_rng(0)
    images = (rng.random((51, 3)) @ rng.random((3, 400)) / 3).reshape(51, 20, 20, 1)
    data = Transitions(images[:-1], np.empty((50, 0)), images[1:])
    reduction = reduce(data, 3)
    restored = reduction.widen(reduction.data.observations - reduction.data.observations[0])
    np.testing.assert_allclose(restored, data.observations - data.observations[0], atol=1e-4)


@pytest.mark.parametrize("name", NEURAL)
def test_a_convolutional_decoder_works_row_by_row_at_any_size(name):
    data = moving_spot(24, n_channels=2)
    model = learn_briefly(Problem.from_transitions(data, n_latents=2), name)
    features = model.decode(data.observations)
    assert callable(model.decoder) and features.shape == (80, 2)
    np.testing.assert_allclose(model.decode(data.observations[7:8]), features[7:8], atol=1e-6)
