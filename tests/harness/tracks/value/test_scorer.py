import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from sparse_envs.control import DOMAINS
from sparse_harness import Model
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.value import ridge
from sparse_harness.tracks.value.trial import Truth, fresh_samples, load_truth, score_features, value_errors

estimate_truth = runpy.run_path(str(Path(__file__).parents[4] / "scripts/value_truth.py"))["estimate_truth"]


@pytest.fixture(scope="module")
def score():
    rng = np.random.default_rng(0)
    samples = [fresh_samples(DOMAINS["puddle-world"], rng) for _ in range(2)]
    return lambda decode: score_features(Model(decode), *samples, load_truth("puddle-world"), rng)[0]


def cells(states):
    return np.eye(36)[(states * 5.99).astype(int) @ [6, 1]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_primal", [5, 1_000])
def test_every_solver_equals_scikit_learns_ridge(monkeypatch, form, max_primal):
    monkeypatch.setattr(ridge, "MAX_PRIMAL_FEATURES", max_primal)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 30)) * (rng.random((120, 30)) < 0.3)
    targets = features @ rng.normal(size=30) + rng.normal(size=120)

    def reference(weight, n_samples):
        return Ridge(weight, fit_intercept=False).fit(features[:n_samples], targets[:n_samples]).coef_

    grid = ridge.RIDGE_GRID * np.mean(np.sum(features[:60] ** 2, axis=1))
    best = min(grid, key=lambda weight: np.sum((features[60:] @ reference(weight, 60) - targets[60:]) ** 2))
    chosen = ridge.choose_ridge(form(features[:60]), targets[:60], form(features[60:]), targets[60:])
    assert grid.min() < best < grid.max()
    assert chosen == pytest.approx(best)
    path = ridge.ridge_path(form(features[:60]), targets[:60], best, 20)
    np.testing.assert_allclose(path.T, [reference(best, n_samples) for n_samples in (20, 40, 60)], atol=1e-9)


def test_errors_worked_by_hand():
    truth = Truth(np.zeros((2, 1)), values=np.array([-10.0, -2.0]), variances=np.array([3.0, 1.0]))
    errors = value_errors(np.array([[0.0, -11.0], [0.0, -1.0]]), truth)
    assert errors == {"mapve": pytest.approx(0.3), "rmse": 1.0, "msre": 3.0, "curve": [1.0, 0.3]}


@pytest.mark.parametrize("zeros", [np.zeros, sparse.csr_array])
def test_features_that_are_always_zero_score_one(score, zeros):
    scores = score(lambda states: zeros((len(states), 3)))
    assert scores["curve"] == [1.0] * 100
    assert (scores["mapve"], scores["n_active"]) == (1, 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda features: 1e200 * features,
        lambda features: -1e-200 * features[:, ::-1],
        lambda features: sparse.hstack([sparse.csr_array((len(features), 10**5)), features], format="csr"),
    ],
)
def test_scale_order_and_storage_leave_the_score_alone(score, change):
    plain, changed = score(cells), score(lambda states: change(cells(states)))
    assert changed["mapve"] == pytest.approx(plain["mapve"])
    assert changed["n_active"] == 1
    assert plain["curve"][-1] < plain["curve"][0]


def test_the_ridge_weight_ignores_the_test_values():
    rng = np.random.default_rng(0)
    samples = [fresh_samples(DOMAINS["puddle-world"], rng) for _ in range(2)]
    truth = load_truth("puddle-world")
    # These values would be best met by the strongest ridge.
    shrunk = truth._replace(values=truth.values / 1e6)
    first, second = (
        score_features(Model(cells), *samples, each, rng)[1]["predictions"] for each in (truth, shrunk)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "decode",
    [
        lambda states: np.broadcast_to(1.0, (len(states), 4_097)),
        lambda states: sparse.csr_array((len(states), 500_001)),
    ],
)
def test_too_many_features_are_refused(score, decode):
    with pytest.raises(InvalidModel, match="too many to score"):
        score(decode)


def test_estimates_that_overflow_are_refused():
    with pytest.raises(InvalidModel, match="overflow"):
        value_errors(np.array([[1e200]]), Truth(np.zeros((1, 1)), -np.ones(1), np.ones(1)))


@pytest.mark.parametrize("name", DOMAINS)
def test_shipped_values_agree_with_new_rollouts(name):
    truth = load_truth(name)
    assert len(truth.states) == 5_000
    assert truth.values.max() <= -1
    errors = DOMAINS[name].rollout_returns(truth.states, np.random.default_rng(0)) - truth.values
    assert abs(errors.mean()) < 4 * np.sqrt(truth.variances.mean() / 5_000)
    assert np.mean(errors**2) == pytest.approx(truth.variances.mean(), rel=0.2)


def test_estimated_values_agree_with_on_policy_returns():
    rng = np.random.default_rng(0)
    truth = estimate_truth(DOMAINS["mountain-car"], 400, 3, rng)
    assert truth.values.mean() == pytest.approx(
        fresh_samples(DOMAINS["mountain-car"], rng).returns.mean(), 0.1
    )
