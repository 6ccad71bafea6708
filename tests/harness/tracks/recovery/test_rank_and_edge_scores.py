import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from sparse_envs import ground_truth
from sparse_harness import Model, score, score_features
from sparse_harness.tracks.recovery.scoring.probes import draw_probes

MONOTONE = [lambda z: z**3, np.exp, np.arctan, lambda z: -z, lambda z: np.where(z > 0, z, 0.01 * z) + 5]
LINEAR = gym.make("SparseLinear-v0")


def mixed(seed, n_features, counters=False):
    rng = np.random.default_rng(seed)
    latents = rng.integers(4, size=(300, 3)) / 2 if counters else rng.normal(size=(300, 3))
    return latents @ rng.normal(size=(3, n_features)) + rng.normal(0, 0.3, (300, n_features)), latents


@given(st.integers(0, 10**6), st.lists(st.sampled_from(MONOTONE), min_size=1, max_size=5), st.booleans())
def test_rank_scores_do_not_move_under_monotone_maps_of_single_features(seed, maps, counters):
    features, latents = mixed(seed, len(maps), counters)
    bent = np.column_stack([bend(column) for bend, column in zip(maps, features.T, strict=True)])
    before, after = score_features(features, latents), score_features(bent, latents)
    assert (after.rank_recovery, after.rank_mcc) == pytest.approx((before.rank_recovery, before.rank_mcc))


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_rank_scores_are_the_plain_scores_of_scipys_ranks(seed, n_features):
    features, latents = mixed(seed, n_features)
    features = features.round(1)  # With ties.
    found = score_features(features, latents)
    expected = score_features(rankdata(features, axis=0), rankdata(latents, axis=0))
    assert (found.rank_recovery, found.rank_mcc) == pytest.approx((expected.recovery, expected.mcc))


@pytest.mark.parametrize("name", ["SparseLinear-v0", "VectorIncrement-v0"])
def test_the_cubed_truth_has_perfect_rank_scores_though_counters_tie(name):
    env = gym.make(name)
    result = score(Model(lambda observations: ground_truth(env).decode(observations) ** 3), env)
    assert (result.rank_recovery, result.rank_mcc) == pytest.approx((1, 1)) and result.recovery < 0.8


def test_a_step_counter_has_a_low_rank_recovery_too():
    env = gym.make("VectorIncrement-v0")
    result = score(Model(np.ones((5, 5)) @ np.linalg.inv(ground_truth(env).E)), env)
    assert result.rank_recovery < 0.25


@given(st.integers(0, 10**6), st.permutations(range(5)))
def test_edge_scores_equal_scikit_learns(seed, order):
    world = ground_truth(LINEAR)
    truth = np.hstack([world.A_s, world.A_a])
    rng = np.random.default_rng(seed)
    claim = (truth + rng.normal(0, 0.2, truth.shape) ** 3 * 30) * (rng.random(truth.shape) < 0.8)
    model = Model(
        np.linalg.inv(world.E)[order], state_matrix=claim[order][:, order], action_matrix=claim[order, 5:]
    )
    result = score(model, LINEAR)
    scale = draw_probes(world, np.random.default_rng(0)).latents.std(axis=0)
    sizes = (abs(claim) * np.append(scale, np.ones(10)) / scale[:, None]).ravel()
    edges = truth.ravel() != 0
    assert result.edge_auroc == pytest.approx(roc_auc_score(edges, sizes))
    assert result.edge_precision == pytest.approx(precision_score(edges, sizes >= 0.02))
    assert result.edge_recall == pytest.approx(recall_score(edges, sizes >= 0.02))


def test_a_graph_without_a_missing_edge_has_no_auroc():
    env = gym.make("VectorIncrement-v0", n_latents=1)
    result = score(Model([[1.0]]), env)
    assert (result.edge_precision, result.edge_recall, result.edge_auroc) == (1, 1, None)


def test_the_rollout_loss_of_a_drift_by_hand():
    """Each step adds 0.1 too much to every counter, so ten steps miss by ten times as much."""
    env = gym.make("VectorIncrement-v0")
    decoder = np.linalg.inv(ground_truth(env).E)
    exact = score(Model(decoder, state_matrix=np.eye(5), action_matrix=np.eye(5)), env)
    drifting = score(Model(decoder, state_matrix=np.eye(5), action_matrix=np.eye(5) + 0.1), env)
    assert exact.rollout_loss < 1e-20 and drifting.rollout_loss == pytest.approx(100 * drifting.fit_loss)


def test_rounding_does_not_order_the_ties_of_mixed_counters():
    rng = np.random.default_rng(0)
    counters = rng.integers(6, size=(4000, 3)).astype(float)
    features = counters @ np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 1]])
    exact = score_features(features, counters)
    for rounded in (features + 1e-13 * counters, features - 1e-13 * counters):
        result = score_features(rounded, counters)
        assert (result.rank_recovery, result.rank_mcc) == pytest.approx((exact.rank_recovery, exact.rank_mcc))
