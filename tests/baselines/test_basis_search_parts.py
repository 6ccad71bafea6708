"""The stages of `basis-search`, each against a planted answer or finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from sparse_baselines._shared.arrays import unit_rows
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features
from sparse_baselines.basis_search.decode.flow import Flow, residual_loss
from sparse_baselines.basis_search.decode.network import driven_features
from sparse_baselines.basis_search.explore import LeastTried
from sparse_baselines.basis_search.fit import System, fit_system
from sparse_baselines.basis_search.search import sparse_model
from sparse_baselines.basis_search.search.annealing import annealed, schedule
from sparse_baselines.basis_search.search.dense_rows import are_evident, descended_rows
from sparse_baselines.basis_search.search.exact import independent_basis
from sparse_baselines.basis_search.search.local import polish, walk
from sparse_baselines.basis_search.search.rows import Effects, action_basis
from sparse_harness import score_features


def exact_ring():
    """Return a system of 15 entries whose sparsest basis is the identity."""
    state = np.diag([0.9, 0.7, 0.5, 0.3, -0.4]) + 0.5 * np.roll(np.eye(5), 1, axis=1)
    return System(state, np.eye(5), np.zeros((5, 5)), np.eye(10), np.eye(10), 0.02)


def test_least_tried_spreads_a_batch_over_the_rare_legal_actions():
    policy = LeastTried(4, np.array([0, 0, 0, 0, 0, 1, 1]), np.random.default_rng(0))
    actions = policy(np.zeros((6, 1)), np.tile([True, True, True, False], (6, 1)))
    assert np.bincount(actions, minlength=4).tolist() == [0, 2, 4, 0]


@given(st.integers(0, 1000))
def test_the_action_basis_is_as_sparse_as_a_planted_one(seed):
    rng = np.random.default_rng(seed)
    planted = rng.uniform(0.5, 1.5, (6, 30)) * (rng.random((6, 30)).argsort(axis=1) < 8)
    mixed = np.linalg.qr(rng.standard_normal((6, 6)))[0] @ planted
    basis = action_basis(Effects(mixed, np.zeros((6, 6)), np.ones(30), 0.02), rng, 1.0)
    assert np.linalg.matrix_rank(basis) == 6
    assert np.count_nonzero(abs(basis @ mixed) > 0.02) <= 48


def test_wandering_finds_rows_that_are_too_dense_to_guess():
    rng = np.random.default_rng(0)
    planted = rng.uniform(0.5, 1.5, (16, 64)) * rng.choice([-1, 1], (16, 64))
    planted *= rng.random((16, 64)).argsort(axis=1) < 26
    rotation = np.linalg.qr(rng.standard_normal((16, 16)))[0]
    effects = Effects(rotation @ planted, np.zeros((16, 16)), np.ones(64), 0.02)
    assert not are_evident(effects, np.eye(16)).any()
    basis = descended_rows(effects, np.eye(16), rng, 1.0)
    assert abs(basis @ rotation).max(axis=0).min() > 0.999


def test_annealing_finds_a_planted_basis_and_drift():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((5, 5)))[0]
    drift = rng.normal(0, 0.1, 5)
    state = rotation @ exact_ring().state_matrix @ rotation.T
    actions = rotation @ np.hstack([np.eye(5), -0.7 * np.eye(5)]) + drift[:, None]
    system = System(state, actions, np.zeros((5, 5)), np.eye(15), np.eye(15), 0.02)
    bases, drifts = annealed(system, np.eye(5), schedule(5, 0), rng, origin_pull=0.0)
    assert abs(bases[0] @ rotation).max(axis=0).min() > 0.999
    assert drifts[0] == pytest.approx(drift, abs=0.02)


def test_the_inputs_history_picks_the_state_from_among_its_functions():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((3000, 1))
    state = lfilter([1], [1, -0.8], inputs[:, 0])
    functions = np.column_stack([state**2, np.cos(state), state + 0.3 * np.cos(state)])
    after = np.linalg.svd(functions - functions.mean(axis=0), full_matrices=False)[0] * np.sqrt(3000)
    (row,) = driven_features(after, inputs, np.arange(3000), np.ones(3), 1)
    assert abs(np.corrcoef(after @ row, state)[0, 1]) > 0.9999


def test_polishing_a_hundred_features_returns_to_the_sparse_basis():
    rng = np.random.default_rng(0)
    state = np.diag(rng.uniform(-0.9, 0.9, 100)) + 0.5 * np.roll(np.eye(100), 1, axis=1)
    system = System(state, np.eye(100), np.zeros((100, 100)), np.eye(200), np.eye(200), 0.02)
    near = unit_rows(np.eye(100) + rng.normal(0, 0.01, (100, 100)))
    assert polish(system, near) == pytest.approx(np.eye(100), abs=0.002)


def test_polishing_returns_to_the_sparse_basis():
    near = unit_rows(np.eye(5) + np.random.default_rng(0).normal(0, 0.01, (5, 5)))
    assert polish(exact_ring(), near) == pytest.approx(np.eye(5), abs=1e-4)


def test_the_walk_undoes_two_shears():
    sheared = np.eye(5)
    sheared[0, 2] = 0.8
    sheared[3, 1] = -0.6
    assert exact_ring().cost(unit_rows(sheared)) > 20
    assert exact_ring().cost(walk(exact_ring(), unit_rows(sheared))) == pytest.approx(15, abs=0.01)


def test_collinear_features_cannot_hide_entries():
    system = System(np.diag([0.5, 0.8]), np.zeros((2, 0)), np.zeros((2, 2)), np.eye(2), np.eye(2), 0.02)
    assert system.cost(np.eye(2)) == pytest.approx(2)
    assert system.cost(unit_rows(np.array([[1.0, 0.05], [1.0, 0.003]]))) > 3


def test_instruments_remove_the_bias_of_observation_noise():
    rng = np.random.default_rng(0)
    states = np.zeros(20_000)
    for t in range(len(states) - 1):
        states[t + 1] = 0.8 * states[t] + 0.6 * rng.standard_normal()
    seen = (states + rng.standard_normal(len(states)))[:, None]  # Least squares would give 0.4.
    steps = Steps(seen[:-1], np.ones((len(seen) - 1, 1)), seen[1:], np.arange(1, len(seen) - 1))
    assert fit_system(steps, 0.02)[0].state_matrix.item() == pytest.approx(0.8, abs=0.05)


def test_only_non_gaussian_residuals_give_a_basis():
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((3, 3))
    assert independent_basis(rng.standard_normal((5000, 3)) @ mixing.T, rng) is None
    basis = independent_basis(rng.laplace(size=(5000, 3)) @ mixing.T, rng)
    assert abs(unit_rows(basis @ mixing)).max(axis=0).min() > 0.99


def bent_flow(rng):
    flow = Flow(3, 2, rng)
    flow.affine, flow.shapes = (w + rng.normal(0, 0.3, w.shape) for w in (flow.affine, flow.shapes))
    return flow


def test_the_flows_volume_is_that_of_its_jacobian():
    rng = np.random.default_rng(0)
    flow = bent_flow(rng)
    point = rng.standard_normal((1, 3))
    jacobian = (flow(point + 1e-6 * np.eye(3)) - flow(point - 1e-6 * np.eye(3))) / 2e-6
    assert flow.log_volume(flow.forward(point)) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


def test_the_flows_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    flow = bent_flow(rng)
    seen = rng.standard_normal((60, 3))
    inputs = rng.standard_normal((30, 2))

    def loss():
        return residual_loss(flow(seen), inputs)[0] - flow.log_volume(flow.forward(seen))

    gradients = flow.gradients(flow.forward(seen), residual_loss(flow(seen), inputs)[1])
    for weights, gradient in zip((flow.affine, flow.shapes), gradients, strict=True):
        for index in np.ndindex(weights.shape):
            before = loss()
            weights[index] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)
            weights[index] -= 1e-7


@pytest.mark.parametrize("decays", [(0.52, 0.47), (-0.45, -0.4), (0.0, 0.0)])
def test_the_origin_is_found_where_the_state_matrix_is_nearly_scalar(decays):
    """Any line through two of the four effects has two zeros about some origin. Only the starts decide."""
    rng = np.random.default_rng(1)
    effects = np.array([[0.0, 0.0, 1.0, 0.5], [0.6, -0.9, 0.0, 0.0]])
    inputs = np.eye(4)[rng.integers(4, size=(20, 400))]
    states = [rng.normal(0, 0.3, (400, 2))]
    for step in inputs:
        states.append(states[-1] * decays + step @ effects.T + rng.normal(0, 0.02, (400, 2)))
    latents = np.stack(states, axis=1)
    seen = latents @ [[1.0, 0.7], [-0.4, 1.0]] + [2.0, -1.0]
    before, after = (part.reshape(-1, 2) for part in (seen[:, :-1], seen[:, 1:]))
    steps = Steps(before, inputs.swapaxes(0, 1).reshape(-1, 4), after, np.flatnonzero(np.arange(8000) % 20))
    steps = steps.mapped(whiten_features(steps))
    basis, _ = sparse_model(steps, rng, 1.0, is_learned=True)
    assert score_features(steps.after @ basis.T, latents[:, 1:].reshape(-1, 2)).recovery > 0.99
