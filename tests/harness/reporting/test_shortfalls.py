"""Reports say in plain words why runs fell short, and show no score where there is none."""

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, report, score
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.reporting.tables.shortfalls import shortfall_text
from sparse_harness.tracks.registry import TRACKS


def sentence(records):
    (result,) = gather(records)
    return shortfall_text(result.tasks["increment-5"])


@pytest.mark.parametrize(
    ("scores", "fields", "expected"),
    [
        (True, {}, ""),
        (
            False,
            {"reason": "nnz 383 against 80"},
            "Too dense in all 20 runs: 383 non-zero weights, where the truth has 80",
        ),
        (
            lambda task, world: world > 2,
            {},
            "Too dense in 3 of 20 runs: 30 to 32 non-zero weights, where the truth has 10",
        ),
        (
            False,
            {"reason": "latent 3 is mixed with others (share 0.61)"},
            "Still mixed in all 20 runs: the worst feature has a share of only 0.61 in its own latent",
        ),
        (False, {"reason": "a {new} cause"}, "Not solved in all 20 runs: a {new} cause"),
        ("timeout", {}, "Out of time in all 20 runs: it broke"),
        ("unsupported", {"error": "no inputs"}, "Declined in all 20 runs: no inputs"),
    ],
)
def test_a_shortfall_is_a_sentence(scores, fields, expected, made_up):
    assert sentence(made_up("a", scores, tasks=1, worlds=20, **fields)) == expected


def test_the_verdict_on_one_run_has_the_same_words(made_up):
    verdict = TRACKS["recovery"].verdict(dict(made_up("a", False, reason="nnz 383 against 80")[0]))
    assert verdict == "not solved (too dense): 383 non-zero weights, where the truth has 80"


def test_missing_runs_are_a_shortfall(made_up):
    assert sentence(made_up("a", True, tasks=1)[:1]) == "No record in 2 of 3 runs"


def test_the_judges_own_reasons_have_words(made_up):
    env = gym.make("VectorIncrement-v0", n_latents=2)
    truth = np.linalg.inv(ground_truth(env).E)
    blend = np.array([[1.0, 1.0], [1.0, -1.0]])
    models = {
        "A latent is lost": Model(truth[:1]),
        "Wrong dynamics": Model(truth, state_matrix=np.zeros((2, 2)), action_matrix=np.eye(2)),
        "The wrong size": Model(np.vstack([truth, truth.sum(axis=0)])),
        "Too dense": Model(blend @ truth, state_matrix=np.eye(2), action_matrix=blend),
        "Still mixed": Model(blend @ truth),
    }
    for summary, model in models.items():
        records = made_up("a", False, tasks=1, reason=score(model, env).reason)
        assert sentence(records).startswith(f"{summary} in all 3 runs: ")


@pytest.mark.parametrize(("suite", "fields"), [("quick", ["solved", "recovery"]), ("value", ["mapve"])])
def test_a_declined_task_has_no_score_but_counts_as_failed(suite, fields, made_up):
    best = 0.0 if suite == "value" else True
    shown = report(made_up("a", lambda task, world: best if task else "unsupported", suite=suite, tasks=2))
    overall, declined, _ = shown.rows
    assert [declined[name] for name in (*fields, f"{fields[0]}_high")] == [None] * (len(fields) + 1)
    assert declined["n_unsupported"] == declined["n_runs"] and overall[fields[0]] == 0.5
    assert f"| {declined['task']} | n/a | - |" in shown.text("md")


@pytest.mark.parametrize("others_named", [[], ["declines"]])
def test_nothing_is_called_unsolved_on_a_recording(others_named, made_up):
    records = made_up("a", False, suite="real", reason="a recording has no true graph", valid=False)
    records += [record for name in others_named for record in made_up(name, "unsupported", suite="real")]
    shown = report(records)
    assert "solved" not in shown.text("md") and "true graph" not in shown.text("md")
    assert {(row["solved"], row["recovery"]) for row in shown.rows if row["learner"] == "a"} == {(None, 0.5)}
    assert {row["solved"] for row in report(records, metric="solved").rows if row["learner"] == "a"} == {None}


def test_every_run_that_fell_short_is_accounted_for(made_up):
    records = made_up("a", lambda task, world: [True, "timeout", False, False][world % 4], tasks=1, worlds=20)
    assert sentence(records[:-1]).endswith(
        "where the truth has 10. Besides, out of time in 5, no record in 1"
    )
