"""Each adapter runs its package where that is installed, and takes no step across a reset for a real one."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from sparse_harness import Model, Problem, Transitions, score_features

ADAPTERS = Path(__file__).parents[1] / "adapters"
MIXING = np.array([[1.0, 0.0, 0.0], [0.8, 1.0, 0.0], [-0.6, 0.7, 1.0]])


def episodes(length):
    """Three latents that decay at their own rates, with uniform shocks."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6000 // length, length, 1))
    states = [3 * rng.normal(size=(len(inputs), 3))]
    for step in range(length):
        shocks = rng.uniform(-1, 1, (len(inputs), 3))
        states.append(states[-1] * [0.95, 0.8, 0.6] + 0.1 * inputs[:, step] + shocks)
    latents = np.stack(states, axis=1)
    before, after = latents[:, :-1].reshape(-1, 3), latents[:, 1:].reshape(-1, 3)
    return Transitions(before @ MIXING.T, inputs.reshape(-1, 1), after @ MIXING.T), after


def learner(package):
    pytest.importorskip(package)
    return runpy.run_path(str(ADAPTERS / f"with_{package.lower()}.py"))["learn"]


@pytest.mark.parametrize(
    ("package", "claim", "settings"),
    [
        ("pydmd", "recovery", {"variant": "modes"}),
        ("deeptime", "recovery", {"lag": 1}),
        ("picard", "recovery", {"source": "innovations"}),
        ("pysindy", "r2", {}),
    ],
)
def test_it_finds_what_it_claims_in_episodes_of_one_step(package, claim, settings):
    data, latents = episodes(1)
    model = learner(package)(Problem.from_transitions(data, n_latents=3), **settings)
    assert getattr(score_features(model.decode(data.next_observations), latents), claim) > 0.9


def test_lingam_undoes_a_triangular_mixing():
    data, latents = episodes(1)
    decode = learner("lingam")(vars(data) | {"n_latents": 3, "n_obs": 3, "seed": 0})
    assert score_features(Model(decode).decode(data.next_observations), latents).recovery > 0.9


def test_cebra_finds_a_walk_on_a_sphere_in_episodes_of_one_step():
    rng = np.random.default_rng(0)
    before = normalize(rng.normal(size=(6000, 3)))
    after = normalize(before + 0.3 * rng.normal(size=before.shape))
    data = Transitions(np.sinh(before @ MIXING.T), np.empty((6000, 0)), np.sinh(after @ MIXING.T))
    model = learner("cebra")(Problem.from_transitions(data, n_latents=3), temperature=1.0, n_steps=300)
    assert score_features(model.decode(data.next_observations), after).r2 > 0.9


def test_psid_reads_the_states_from_a_window():
    data, _ = episodes(60)
    model = learner("PSID")(Problem.from_transitions(data, n_latents=3, window=12))
    frames, inputs = data.windows(12)
    assert score_features(model.decode(frames, inputs), frames[:, -1] @ np.linalg.inv(MIXING).T).r2 > 0.9


@pytest.mark.parametrize("file", sorted(ADAPTERS.glob("with_*.py")), ids=lambda file: file.stem)
def test_one_seed_gives_the_same_features_twice(file):
    package = file.stem.removeprefix("with_").replace("psid", "PSID")
    data, _ = episodes(60)

    def features():
        if package == "lingam":
            return learner(package)(vars(data) | {"n_latents": 3, "n_obs": 3, "seed": 0})(data.observations)
        if package == "PSID":
            model = learner(package)(Problem.from_transitions(data, n_latents=3, window=12))
            return model.decode(*data.windows(12))
        settings = {"n_steps": 20} if package == "cebra" else {}
        model = learner(package)(Problem.from_transitions(data, n_latents=3), **settings)
        return model.decode(data.observations)

    np.testing.assert_array_equal(features(), features())


@pytest.mark.parametrize("package", ["pydmd", "deeptime", "picard", "pysindy"])
def test_it_counts_the_latents_where_their_number_is_hidden(package):
    data, _ = episodes(30)
    rng = np.random.default_rng(1)
    sensors = np.linalg.qr(rng.normal(size=(12, 3)))[0].T
    before, after = (
        rows @ sensors + 0.02 * rng.normal(size=(len(rows), 12))
        for rows in (data.observations, data.next_observations)
    )
    settings = {"lag": 1} if package == "deeptime" else {}
    model = learner(package)(Problem.from_transitions(Transitions(before, data.inputs, after)), **settings)
    assert model.decode(after).shape[1] == 3
