"""The reference that is trained on the true latents."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from sparse_envs import ground_truth
from sparse_harness import Problem, Unsupported, UsageError, evaluate
from sparse_harness.contract.spec import as_rows
from sparse_harness.tracks.recovery.supervised import learner as supervised
from sparse_harness.tracks.recovery.trials.play import covering_ledger, labelled_steps


def steps_of(env, n_steps, **settings):
    world = ground_truth(gym.make(env, **settings))
    return world, *labelled_steps(world, n_steps, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("SparseLinear-v0", {"n_latents": 4, "mixing": "sprites"}),
        ("CombinationLock-v0", {"n_latents": 3}),
        ("OpenSpiel-v0", {"game": "tic_tac_toe"}),
    ],
)
def test_each_label_is_the_state_behind_a_step_of_the_covering_policy(env, settings):
    world, data, latents, later = steps_of(env, 230, **settings)
    np.testing.assert_allclose(as_rows(world.encode(later)), data.next_observations, atol=1e-9)
    np.testing.assert_allclose(as_rows(world.encode(latents)), data.observations, atol=1e-9)
    plain = covering_ledger(world, 230, np.random.default_rng(0)).history()
    np.testing.assert_array_equal(data.next_observations, plain.next_observations)


def test_a_linear_encoder_is_undone_by_a_matrix():
    world, data, latents, _ = steps_of("SparseLinear-v0", 100, n_obs=8)
    decoder = supervised.train_decoder(data.observations, latents - latents.mean(axis=0), (8,), 0.001, 0)
    np.testing.assert_allclose(decoder @ world.E, np.eye(world.n_latents), atol=1e-9)


@pytest.mark.parametrize("image_size", [16, 32, 48])
def test_training_depends_on_its_seed_alone(image_size, monkeypatch):
    monkeypatch.setattr(supervised, "IMAGES", supervised.Schedule((3,), 32))
    world, data, latents, _ = steps_of(
        "SparseLinear-v0", 40, n_latents=4, mixing="sprites", image_size=image_size
    )
    networks = [
        supervised.train_decoder(data.observations, latents, world.observation_shape, 0.01, seed)
        for seed in (0, 0, 1)
    ]
    first, again, other = (network(torch.as_tensor(data.observations)) for network in networks)
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_too_few_steps_are_declined():
    _, data, latents, _ = steps_of("SparseLinear-v0", 19)
    with pytest.raises(Unsupported, match="at least 20 steps"):
        supervised.learn(Problem.from_transitions(data), latents=latents, tolerance=0.01)


def test_it_takes_no_settings_and_cannot_be_checked(invoke):
    with pytest.raises(UsageError, match=r"no settings\. Leave out 'tolerance'"):
        evaluate("supervised", settings={"tolerance": 0.5})
    with pytest.raises(UsageError, match="sparse-envs run supervised"):
        invoke("check", "supervised")


@pytest.mark.slow
def test_it_runs_as_a_learner_does_and_within_the_same_limits(folder):
    Path("mine.toml").write_text(
        '[[tasks]]\nname = "bent"\nenv = "SparseLinear-v0"\nsettings = { n_latents = 4, mixing = "curved" }\n'
    )
    (record,) = evaluate("supervised", suite="mine.toml", worlds=1)
    assert record.solved and record.fitted_by_harness and not record.explored
    assert (record.entry_point, record.steps, record.settings) == ("supervised", 10_000, {})
    assert evaluate("supervised", suite="mine.toml", worlds=1, time_limit_s=0.05)[0].status == "timeout"
    assert evaluate("supervised", suite="mine.toml", worlds=1, memory_limit_mb=20)[0].status == "memory"
    assert evaluate("supervised", tasks=["mountain-car"], worlds=1)[0].status == "unsupported"
