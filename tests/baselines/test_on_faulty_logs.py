"""Learners on simulated logs that have the faults of real ones."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import basis_search, mechanism_sparsity
from sparse_baselines._shared.misfit import Misfit
from sparse_baselines._shared.steps import Steps
from sparse_harness import Problem, score_features

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "fixtures" / "faulty_logs.py"))
FAULTS = GENERATOR["FAULTS"]
PLANTS = GENERATOR["PLANTS"]
faulty_log = GENERATOR["faulty_log"]


def learned(learn, data, latents, seed=0, **settings):
    model = learn(Problem.from_transitions(data, n_latents=latents.shape[1], seed=seed), **settings)
    return model, score_features(model.decode(data.observations), latents).recovery


def misfit(data):
    return Misfit.of(Steps.of(data), np.random.default_rng(0))


@pytest.mark.parametrize("plant", PLANTS)
def test_basis_search_unmixes_a_lagging_plant_with_coloured_noise_and_correlated_inputs(plant):
    log = faulty_log(plant, {"lag", "coloured noise", "correlated inputs"}, seed=7, n_steps=900)
    assert learned(basis_search.learn, *log)[1] > 0.8


@pytest.mark.slow
def test_basis_search_under_random_mixtures_of_faults():
    rng = np.random.default_rng(1)
    recoveries = {plant: [] for plant in PLANTS}
    for seed in range(10_000, 10_010):
        for plant, found in recoveries.items():
            faults = {fault for fault in FAULTS if rng.random() < 0.5}
            found.append(learned(basis_search.learn, *faulty_log(plant, faults, seed))[1])
    print({plant: round(float(np.mean(found)), 2) for plant, found in recoveries.items()})
    assert np.mean(list(recoveries.values())) > 0.88


def test_two_starts_agree_on_a_faulty_log():
    data, latents = faulty_log("servos", {"lag", "coloured noise"}, seed=1)
    first, second = (learned(basis_search.learn, data, latents, seed)[0] for seed in (0, 1))
    assert score_features(first.decode(data.observations), second.decode(data.observations)).recovery > 0.98


@pytest.mark.parametrize(
    ("learn", "settings"),
    [
        (basis_search.learn, {"effort": 0.25}),
        (mechanism_sparsity.learn, {"n_mlp_steps": 100, "n_steps": 20, "n_rounds": 1}),
    ],
    ids=["basis-search", "mechanism-sparsity-linear"],
)
def test_friction_is_not_taken_for_a_bent_mixing(learn, settings):
    data, latents = faulty_log("tanks", {"non-linearity"}, seed=6)
    assert misfit(data).may_be_mixing
    assert not callable(learned(learn, data, latents, **settings)[0].decoder)


@pytest.mark.parametrize("fault", ["lag", "coloured noise"])
def test_a_hidden_state_shows_as_memory(fault):
    found = misfit(faulty_log("rooms", {fault}, seed=0)[0])
    assert found.is_clear and not found.may_be_mixing


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("env", ["VectorIncrement-v0", "SparseBandit-v0", "SparseLinear-v0"])
def test_a_linear_world_shows_no_misfit_however_noisy_its_observations(env, noise):
    assert not misfit(Problem.from_env(gym.make(env, observation_noise=noise), 3000).collect()).is_clear
