"""A missing edge, loose rules and spare features must not look like success."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, UsageError, evaluate, score, score_features
from sparse_harness.tracks.recovery.metrics import METRICS


@pytest.mark.parametrize("as_transition", [False, True])
def test_every_true_edge_is_needed(as_transition):
    env = gym.make("CombinationLock-v0", n_latents=16)
    world = ground_truth(env)
    halved = world.A_a * (np.arange(16) % 2)[:, None]

    def scored(effects):
        if as_transition:
            model = Model(world.decode, transition=lambda f, u: f @ world.A_s.T + u @ effects.T)
        else:
            model = Model(world.decode, state_matrix=world.A_s, action_matrix=effects)
        return score(model, env, tolerance=0.02)

    result = scored(halved)
    n_missing = np.count_nonzero(world.A_a) - np.count_nonzero(halved)
    assert result.sparse and not result.solved
    assert result.reason == f"it lacks {n_missing} of {result.reference_nnz} true edges"
    assert scored(world.A_a).solved


def test_the_harness_does_not_prune_a_true_edge_away_under_a_wide_tolerance():
    env = gym.make("VectorIncrement-v0")
    world = ground_truth(env)
    mixing = np.eye(5) + 0.03 * np.random.default_rng(0).normal(size=(5, 5))
    result = score(Model(lambda o: world.decode(o) @ mixing), env, tolerance=0.5)
    assert result.solved and result.shd == 0


def test_a_mechanism_that_is_left_out_is_not_solved_under_a_wide_tolerance():
    env = gym.make("SparseMechanisms-v0", mechanism="action-diagonal", n_latents=4)
    world = ground_truth(env)
    model = Model(world.decode, transition=lambda f, u: world.transition(f, u) * [1, 1, 1, 0])
    assert score(model, env, tolerance=5).reason == "it lacks 1 of 4 true edges"


@pytest.mark.parametrize(
    ("env", "settings", "tolerance", "model"),
    [
        ("VectorIncrement-v0", "n_latents = 5", 0.9, "claims that nothing changes"),
        ("VectorIncrement-v0", "n_latents = 2, horizon = 400", 0.01, "claims that nothing changes"),
        ("SparseBandit-v0", "n_latents = 4", 0.9, "returns the observations"),
        ("SparseMechanisms-v0", 'mechanism = "time-diagonal", n_latents = 3', 0.9, "nothing changes"),
    ],
)
def test_a_suite_that_an_idle_model_would_pass_is_refused(folder, env, settings, tolerance, model):
    (folder / "loose.toml").write_text(
        f'[[tasks]]\nname = "loose"\nenv = "{env}"\nsettings = {{ {settings} }}\n'
        f"tolerance = {tolerance}\nunique_truth = false\n"
    )
    with pytest.raises(UsageError, match=f"'loose' would measure nothing.* {model}.* smaller tolerance"):
        evaluate("no-change", suite="loose.toml", worlds=1, out="runs.jsonl")
    assert not (folder / "runs.jsonl").exists()


def test_spare_features_are_counted_and_mark_the_scores_that_they_flatter():
    rng = np.random.default_rng(0)
    latents = rng.normal(size=(2000, 3))
    spare = score_features(latents @ rng.normal(size=(3, 250)), latents)
    assert spare.mcc > 0.95 and spare.recovery < 0.02 and spare.n_spare_features == 247
    flattered = {name for name, metric in METRICS.items() if metric.flattered(vars(spare))}
    assert {"mcc", "rank_mcc", "rec_loss", "valid", "edge_recall"} <= flattered
    assert not flattered & {"solved", "sparse", "recovery", "rank_recovery"}
    for features in (latents, latents[:, :2], np.hstack([latents, np.ones((2000, 1))])):
        assert not METRICS["mcc"].flattered(vars(score_features(features, latents)))


def test_an_older_record_shows_its_spare_features_in_its_reason(made_up):
    assert METRICS["mcc"].flattered(vars(made_up("a", False, reason="40 features for 10 latents")[0]))
    assert not METRICS["mcc"].flattered(vars(made_up("a", False, reason="nnz 40 against 10")[0]))
