import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space

from sparse_envs import ground_truth
from sparse_envs.dynamics.linear import state_covariance, state_moments
from sparse_envs.dynamics.screen import is_controllable, is_rigid

seeds = st.integers(0, 2**63)


def world(env_id, **arguments):
    return ground_truth(gym.make(env_id, **arguments))


def rigid_by_brute_force(a_s, a_a):
    n = len(a_s)
    units = np.eye(n * n).reshape(-1, n, n)
    constraints = [np.append((x @ a_s - a_s @ x)[a_s == 0], (x @ a_a)[a_a == 0]) for x in units]
    return null_space(np.transpose(constraints), rcond=1e-9).shape[1] == n


@given(seeds, st.sampled_from(["SparseBandit-v0", "SparseLinear-v0"]), st.integers(4, 8))
def test_a_screened_world_keeps_its_promises(seed, env_id, n):
    drawn = world(env_id, world_seed=seed, n_latents=n)
    a_s, a_a = drawn.A_s, drawn.A_a
    assert set(np.count_nonzero(a_s, axis=1)) == {2 * (env_id == "SparseLinear-v0")}
    assert set(np.count_nonzero(a_a, axis=0)) == {2} and abs(np.linalg.eigvals(a_s)).max() < 0.901
    assert np.linalg.matrix_rank(np.hstack([np.linalg.matrix_power(a_s, k) @ a_a for k in range(n)])) == n
    assert rigid_by_brute_force(a_s, a_a)
    deviation = drawn.probes(20_000, np.random.default_rng(0)).states.std(axis=0)
    model = np.hstack([a_s * deviation, a_a]) / deviation[:, None]
    assert abs(model[model != 0]).min() >= 0.1
    for i, j in np.argwhere(1 - np.eye(n)):
        ratios = [-model[i, k] / model[j, k] for k in np.flatnonzero(model[i] * model[j])]
        for c in ratios + [model[k, j] / model[k, i] for k in np.flatnonzero(model[:, i] * model[:, j])]:
            shear = np.eye(n) + c * np.outer(np.eye(n)[i], np.eye(n)[j])
            rival = np.hstack([shear @ model[:, :n] @ np.linalg.inv(shear), shear @ model[:, n:]])
            assert np.count_nonzero(abs(rival) > 1e-9) > np.count_nonzero(model)


@given(seeds)
def test_the_rigidity_check_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    a_s, a_a = (rng.uniform(0.3, 1, (4, k)) * (rng.random((4, k)) < 0.4) for k in (4, 6))
    assert is_rigid(a_s, a_a) == rigid_by_brute_force(a_s, a_a)


def test_controllability_by_hand():
    push_first = np.array([[1.0], [0.0]])
    assert is_controllable(np.array([[0.5, 0.0], [0.5, 0.5]]), push_first)
    assert not is_controllable(np.array([[0.5, 0.5], [0.0, 0.5]]), push_first)


@given(seeds)
def test_passive_eigenvalues_are_apart_and_none_is_anothers_opposite(seed):
    values = np.diag(world("SparsePassive-v0", n_latents=10, world_seed=seed).A_s)
    assert np.diff(np.sort(values)).min() > 0.13 and np.diff(np.sort(abs(values))).min() > 0.05


@given(seeds, st.floats(1, 1000), st.integers(5, 12))
def test_the_encoder_has_its_condition_number_and_can_be_undone(seed, condition_number, n_obs):
    drawn = world(
        "VectorIncrement-v0",
        world_seed=seed,
        condition_number=condition_number,
        n_obs=n_obs,
        mixing="nonlinear",
    )
    states = np.random.default_rng(0).normal(0, 5, (50, 5))
    assert np.linalg.cond(drawn.E) == pytest.approx(condition_number)
    np.testing.assert_allclose(drawn.decode(drawn.encode(states)), states, atol=1e-8)


@pytest.mark.parametrize(
    ("env_id", "shape"),
    [("SparseBandit-v0", {}), ("SparseLinear-v0", {}), ("SparsePassive-v0", {"n_parents": 2})],
)
def test_keep_dynamics_keeps_the_matrices_of_the_default_episodes(env_id, shape):
    changes = {"horizon": 2, "initial_deviation": 2.5, "process_noise": 0.02}
    for seed in range(4):
        usual = world(env_id, world_seed=seed, **shape)
        kept = world(env_id, world_seed=seed, keep_dynamics=True, **shape, **changes)
        np.testing.assert_equal((kept.A_s, kept.A_a, kept.E), (usual.A_s, usual.A_a, usual.E))
        assert kept.horizon == 2
        assert np.linalg.norm(kept.start_factor) == pytest.approx(2.5 * np.sqrt(5))
        assert np.linalg.norm(kept.noise_factor) == pytest.approx(0.02 * np.sqrt(5))


def test_without_keep_dynamics_more_noise_can_change_the_weights():
    pairs = [
        [world("SparseLinear-v0", world_seed=k, process_noise=noise).A_a for noise in (0.05, 0.3)]
        for k in range(4)
    ]
    assert not all(np.array_equal(*pair) for pair in pairs)


@pytest.mark.filterwarnings("ignore::sparse_envs.RivalBasisWarning")
def test_the_graph_is_the_support_of_the_matrices():
    drawn = world("SparseLinear-v0", A_s=[[0.5, 0], [0.2, -0.3]], A_a=[[1, 0], [0, 1]])
    assert drawn.dynamics.graph.tolist() == [[True, False, True, False], [True, True, False, True]]
    assert world("OpenSpiel-v0", game="leduc_poker").dynamics.graph is None


def test_the_exact_moments_match_simulation():
    drawn = world("SparseLinear-v0")
    states = drawn.probes(200_000, np.random.default_rng(0)).states
    mean, covariance = state_moments(drawn.dynamics.recursion())
    np.testing.assert_allclose(mean, states.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(covariance, np.cov(states.T), atol=0.02)


@given(
    seeds, st.sampled_from(["SparseBandit-v0", "SparseLinear-v0", "VectorIncrement-v0"]), st.integers(1, 300)
)
def test_the_covariance_by_doubling_is_the_one_summed_step_by_step(seed, env_id, horizon):
    recursion = world(env_id, world_seed=seed, n_latents=4).dynamics.recursion()._replace(horizon=horizon)
    np.testing.assert_allclose(state_covariance(recursion), state_moments(recursion)[1], atol=1e-9)
