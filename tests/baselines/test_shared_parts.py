"""What several learners share, against hand-worked cases and independent calculations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_baselines._shared.arrays import refit_on_support, regress
from sparse_baselines._shared.basis_changes import basis_gradient, cancelling_shears
from sparse_baselines._shared.misfit import looks_linear, nonlinearity
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import leading_axes, whiten, whiten_features, whiten_moments
from sparse_harness import Transitions

seeds = st.integers(0, 10_000)


def in_basis(model, basis):
    n = len(basis)
    return basis @ np.hstack([model[:, :n] @ np.linalg.inv(basis), model[:, n:]])


@given(seeds)
def test_every_whitening_gives_unit_covariance_and_drops_empty_directions(seed):
    rng = np.random.default_rng(seed)
    before, after = rng.standard_normal((2, 100, 3)) @ rng.standard_normal((3, 5))
    data = Transitions(before, np.ones((100, 1)), after)
    steps = Steps.of(data)
    for white in whiten(data, None)[1], steps.mapped(whiten_features(steps)):
        assert np.cov(white.all_features().T) == pytest.approx(np.eye(3), abs=0.01)
    matrix, missed = whiten_moments(before)
    assert matrix @ before.T @ before @ matrix.T / 100 == pytest.approx(np.eye(3), abs=1e-6)
    assert before @ missed.T == pytest.approx(np.zeros((100, 2)), abs=1e-6)


def test_rows_that_hold_only_rounding_have_no_whitening():
    matrix, missed = whiten_moments(1e-15 * np.eye(2))
    assert (len(matrix), len(missed)) == (0, 2)


@given(seeds)
def test_a_refit_is_least_squares_on_the_supported_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((30, 5))
    y = rng.standard_normal((30, 3))
    support = rng.random((3, 5)) < 0.5
    expected = [np.linalg.lstsq(x * kept, target)[0] for kept, target in zip(support, y.T, strict=True)]
    weights = refit_on_support(x.T @ x, y.T @ x, support)
    np.testing.assert_allclose(weights, expected, atol=1e-9)
    assert not weights[~support].any()


def test_a_regression_takes_repeated_and_empty_columns():
    x = np.array([[1.0, 1, 0], [2, 2, 0]])
    assert regress(x, np.array([[3.0], [1]]))[1].ravel() == pytest.approx([2, -1])


@pytest.mark.parametrize("zero", [(0, 3), (2, 1), (0, 1)], ids=["row", "column", "both"])
@given(seed=seeds)
def test_a_shear_that_fills_an_entry_is_undone_by_a_cancelling_one(zero, seed):
    model = np.random.default_rng(seed).uniform(0.5, 1.5, (3, 5))
    model[zero] = 0.0
    basis = np.array([[1.0, 0.7, 0], [0, 1, 0], [0, 0, 1]])
    shears = cancelling_shears(in_basis(model, basis))
    found = shears[np.flatnonzero(np.isfinite(shears.c))].applied_to(basis)
    assert abs(found - np.eye(3)).max(axis=(1, 2)).min() < 1e-9


@given(seeds)
def test_the_basis_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    model, slopes = rng.standard_normal((2, 3, 5))
    move = 1e-7 * rng.standard_normal((3, 3))
    change = np.vdot(slopes, in_basis(model, np.eye(3) + move) - model)
    assert np.vdot(basis_gradient(model, slopes), move) == pytest.approx(change, abs=1e-11)


@pytest.mark.parametrize(("bend", "in_mean", "anywhere"), [("none", 0, 0), ("mean", 1, 1), ("spread", 0, 1)])
def test_only_the_finer_test_of_linearity_sees_a_bend_in_the_spread(bend, in_mean, anywhere):
    rng = np.random.default_rng(0)
    before, noise = rng.standard_normal((2, 5000, 2))
    after = {"none": before + noise, "mean": abs(before) + 0.3 * noise, "spread": before * noise}[bend]
    steps = Steps(before, np.ones((5000, 1)), after)
    assert looks_linear(steps, 0) != in_mean
    assert (nonlinearity(steps, rng) > 0.03) == anywhere


def test_the_leading_axes_are_those_of_a_full_decomposition():
    rng = np.random.default_rng(0)
    rows = (
        rng.normal(size=(900, 300)) * 0.7 ** np.arange(300) @ np.linalg.qr(rng.normal(size=(300, 300)))[0] + 3
    )
    exact = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:6]
    found = leading_axes(np.split(rows.astype(np.float32), [100]), 6)
    np.testing.assert_allclose(abs(found @ exact.T), np.eye(6), atol=1e-4)
