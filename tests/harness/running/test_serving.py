"""A learner in its own process gets the steps that it would get beside the world."""

from pathlib import Path

import numpy as np
import pytest

from sparse_harness import BudgetExhausted, Model, Transitions, evaluate
from sparse_harness.contract.transitions import COLUMNS
from sparse_harness.running.evaluate import run_here


def step_in_every_way(problem, prefix):
    problem.env.reset()
    problem.env.step(0)
    problem.collect(3001).save(f"{prefix}-first.npz")
    problem.env.step(0)
    problem.collect(70, policy=lambda observations, masks: masks.argmax(axis=1))
    problem.collect(n_episodes=3).save(f"{prefix}-second.npz")
    try:
        problem.collect(n_episodes=1000)
    except BudgetExhausted:
        problem.history.save(f"{prefix}-history.npz")
    return Model(np.eye(problem.n_obs))


def test_the_steps_are_those_of_a_run_in_one_process_also_up_to_a_refusal(folder):
    [record] = evaluate(step_in_every_way, tasks=["linear-10"], worlds=1, settings={"prefix": "apart"})
    scores = run_here(step_in_every_way, "linear-10", key="public", prefix="here").scores
    for part in ("first", "second", "history"):
        apart, here = Transitions.load(f"apart-{part}.npz"), Transitions.load(f"here-{part}.npz")
        for column in COLUMNS:
            np.testing.assert_array_equal(getattr(apart, column), getattr(here, column))
    assert (record.steps, record.nnz, record.explored) == (len(here), scores["nnz"], True)
    assert len(here) > 9000


@pytest.mark.slow
def test_a_history_past_the_memory_limit_is_refused_before_it_is_played(folder):
    Path("big.toml").write_text(
        'worlds = 1\n[[tasks]]\nname = "big"\nenv = "VectorIncrement-v0"\n'
        "budget = 1_000_000\nsettings = { n_obs = 128 }\n"
    )
    [record] = evaluate("raw", suite="big.toml", memory_limit_mb=400)
    assert (record.status, record.steps) == ("memory", 0)
    assert "1,000,000 steps takes 2,021 MB, and the limit is 400 MB" in record.error


def test_the_time_limit_ends_a_long_default_collection(folder):
    Path("long.toml").write_text(
        'schema_version = 1\nname = "long"\nworlds = 1\n'
        '[[tasks]]\nname = "long"\nenv = "VectorIncrement-v0"\n'
        "budget = 10_000_000\nsettings = { n_latents = 2, horizon = 1000 }\n"
    )
    [record] = evaluate("raw", suite="long.toml", time_limit_s=0.05)
    assert record.status == "timeout" and record.steps < 10_000_000
