"""Intervals and ties hold their level. `pytest -s` on this file prints docs/intervals.md's figures."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sparse_harness import load_records
from sparse_harness.reporting.published import entry_records
from sparse_harness.reporting.reports import make_boards
from sparse_harness.reporting.statistics.intervals import (
    Estimate,
    difference_interval,
    score_interval,
    wilson,
)
from sparse_harness.reporting.tables.cells import interval
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import load_suite

SOLVED = TRACKS["recovery"].metrics["solved"]
RECOVERY = TRACKS["recovery"].metrics["recovery"]
MAPVE = TRACKS["value"].metrics["mapve"]
# The numbers of tasks and of worlds.
SHAPES = {"quick": (4, 3), "paper": (4, 10), "core": (11, 20), "ladder": (20, 5), "one task": (1, 20)}
RATES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)
MIN_COVERAGE = 0.92
MAX_APART = 0.07
shapes = pytest.mark.parametrize("shape", SHAPES)
sizes = pytest.mark.parametrize(
    ("rates", "n_draws"),
    [
        pytest.param((0.5, 0.99), 1000, id="sample"),
        pytest.param(RATES, 10_000, id="all", marks=pytest.mark.slow),
    ],
)


def mixtures(n_tasks, rates):
    """Yield tasks' true rates: one, half or all at a rate, and the rest at 0, at 1, or at both in turn."""
    for rate, n_open, rest in product(rates, {1, max(n_tasks // 2, 1), n_tasks}, ([0], [1], [0, 1])):
        if n_open < n_tasks or rest == [0]:
            yield np.concatenate([np.full(n_open, rate), np.resize(rest, n_tasks - n_open)])


def solved_worlds(rng, truth, n_draws, n_worlds):
    """Return `(n_tasks, n_draws, n_worlds)` outcomes."""
    return (rng.random((len(truth), n_draws, n_worlds)) < truth[:, None, None]).astype(float)


def coverage(estimate, truth):
    """An absent interval misleads nobody."""
    return 1 - np.mean((estimate.low > truth + 1e-9) | (estimate.high < truth - 1e-9))


@sizes
@shapes
def test_a_solved_rate_is_covered(shape, rates, n_draws):
    rng = np.random.default_rng(0)
    n_tasks, n_worlds = SHAPES[shape]
    found = {"once": [], "3 repeats": [], "difference": []}
    for truth in mixtures(n_tasks, rates):
        solved = solved_worlds(rng, truth, n_draws, n_worlds)
        found["once"].append(coverage(score_interval(list(solved), SOLVED), truth.mean()))
        repeated = rng.binomial(3, truth[:, None, None], solved.shape) / 3
        found["3 repeats"].append(coverage(score_interval(list(repeated), SOLVED), truth.mean()))
        weaker = solved_worlds(rng, truth / 2, n_draws, n_worlds)
        gap = difference_interval(list(solved - weaker), SOLVED)
        found["difference"].append(coverage(gap, truth.mean() / 2))
    print(shape, "least coverage:", {case: f"{min(values):.1%}" for case, values in found.items()})
    assert min(map(min, found.values())) >= MIN_COVERAGE


@sizes
@shapes
def test_equal_learners_are_seldom_ranked_apart(shape, rates, n_draws):
    rng = np.random.default_rng(1)
    n_tasks, n_worlds = SHAPES[shape]
    apart = []
    for truth, share in product(mixtures(n_tasks, rates), (0, 0.5, 0.9)):
        one = solved_worlds(rng, truth, n_draws, n_worlds)
        # On some worlds the world alone decides, which correlates the learners.
        other = np.where(rng.random(one.shape) < share, one, solved_worlds(rng, truth, n_draws, n_worlds))
        apart.append(1 - coverage(difference_interval(list(one - other), SOLVED), 0))
    print(shape, f"most often apart: {max(apart):.1%}")
    assert max(apart) <= MAX_APART


@pytest.mark.parametrize("n_worlds", [3, 10, 50])
def test_an_error_is_covered_with_few_worlds(n_worlds):
    """New worlds are drawn from the 50 of each published entry."""
    rng = np.random.default_rng(2)
    covered = []
    apart = []
    for path in sorted((Path(__file__).parents[3] / "leaderboards" / "value").glob("*/records.jsonl")):
        errors = np.reshape([record.mapve for record in load_records(path)], (3, 50))
        one, other = ([rng.choice(task, (10_000, n_worlds)) for task in errors] for _ in range(2))
        covered.append(coverage(score_interval(one, MAPVE), errors.mean()))
        apart.append(1 - coverage(difference_interval(list(np.subtract(one, other)), MAPVE), 0))
    print(n_worlds, f"worlds: least coverage {min(covered):.1%}, most often apart {max(apart):.1%}")
    assert min(covered) >= MIN_COVERAGE and max(apart) <= MAX_APART


@pytest.mark.parametrize(
    ("n_tasks", "n_worlds", "n_draws"), [(4, 3, 2000), pytest.param(11, 20, 10_000, marks=pytest.mark.slow)]
)
def test_equal_recoveries_are_seldom_ranked_apart(n_tasks, n_worlds, n_draws):
    """New worlds are drawn from the 20 of each entry of `core`, whose first tasks are those of `quick`."""
    rng = np.random.default_rng(5)
    apart = []
    for records in entry_records("core"):
        gaps = []
        for task in load_suite("core").tasks[:n_tasks]:
            scores = [record.recovery for record in records if record.task == task.name]
            gaps.append(np.subtract(*rng.choice(scores, (2, n_draws, n_worlds))))
        apart.append(1 - coverage(difference_interval(gaps, RECOVERY), 0))
    print(n_tasks, f"tasks: recoveries most often apart {max(apart):.1%}")
    assert max(apart) <= MAX_APART


def test_a_difference_of_recoveries_is_a_paired_t_test_where_the_worlds_vary():
    gaps = np.array([0.33, 0.41, 0.37])
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert difference_interval([gaps], RECOVERY)[1:] == pytest.approx(tuple(expected))


def test_a_board_gives_the_simulated_intervals(made_up):
    solved = solved_worlds(np.random.default_rng(3), np.array([0.9, 0.5, 1, 0]), 2, 10)
    records = []
    for number, name in enumerate("ab"):
        records += made_up(name, lambda task, world, n=number: bool(solved[task, n, world]), suite="paper")
    (board,) = make_boards(records)
    scores = {row.result.name: row.score for row in board.rows}
    assert np.transpose([scores["a"], scores["b"]]) == pytest.approx(
        np.array(score_interval(list(solved), SOLVED))
    )
    assert board.differences("b")["a"].overall == difference_interval(
        list(solved[:, 0] - solved[:, 1]), SOLVED
    )


def test_twelve_of_twelve_by_hand():
    # Each task has 3 solved worlds, and 0.480 imagined ones of each kind.
    rate = 3.480 / 3.960
    low = rate - 1.96 * np.sqrt(rate * (1 - rate) / 2.960 / 4)
    assert score_interval([np.ones(3)] * 4, SOLVED) == pytest.approx((1, low, 1), abs=1e-3)


@pytest.mark.parametrize(("n_tasks", "n_worlds"), [(4, 3), (1, 12), (12, 1)])
def test_twelve_of_twelve_beats_none(n_tasks, n_worlds):
    assert difference_interval([np.ones(n_worlds)] * n_tasks, SOLVED).low > 0


@shapes
def test_an_interval_is_little_wider_than_a_coins(shape):
    n_tasks, n_worlds = SHAPES[shape]
    solved = solved_worlds(np.random.default_rng(4), np.full(n_tasks, 0.5), 1000, n_worlds)
    _, low, high = score_interval(list(solved), SOLVED)
    assert np.mean(high - low) < 1.1 * 2 * 1.96 * np.sqrt(0.25 / n_tasks / n_worlds)


@given(st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=6), min_size=1, max_size=5), st.integers(0, 3))
def test_an_interval_of_shares_holds_its_mean_and_keeps_to_the_bounds(tasks, n_not_run):
    mean, low, high = score_interval(list(map(np.array, tasks)), RECOVERY, n_not_run=n_not_run)
    assert mean == pytest.approx(sum(map(np.mean, tasks)) / (len(tasks) + n_not_run), abs=1e-9)
    most = len(tasks) / (len(tasks) + n_not_run)
    assert np.isnan([low, high]).all() or 0 <= low <= mean <= high <= most + 1e-9


@given(st.integers(1, 60), st.floats(0, 1))
def test_wilson_agrees_with_scipy(n_worlds, rate):
    n_solved = round(rate * n_worlds)
    expected = stats.binomtest(n_solved, n_worlds).proportion_ci(method="wilson")
    found = wilson((np.arange(n_worlds) < n_solved).astype(float))
    assert found == pytest.approx((n_solved / n_worlds, *expected), abs=1e-9)


def test_a_difference_of_errors_agrees_with_scipys_t_tests():
    rng = np.random.default_rng(0)
    one, other = (np.concatenate([half, -half]) for half in (rng.normal(0, 1, 2), rng.normal(0, 3, 4)))
    other += 5
    alone = stats.ttest_1samp(one, 0).confidence_interval()
    assert difference_interval([one], MAPVE)[1:] == pytest.approx(tuple(alone))
    total = stats.ttest_ind(one, -other, equal_var=False).confidence_interval()
    assert difference_interval([one, other], MAPVE)[1:] == pytest.approx(np.divide(total, 2))


@pytest.mark.parametrize("value", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("metric", [MAPVE, RECOVERY], ids=["mapve", "recovery"])
def test_scores_that_agree_exactly_give_no_interval(value, metric):
    assert np.isnan(score_interval([np.full(30, value)], metric)[1:]).all()
    assert np.isnan(difference_interval([np.full(5, value)], metric)[1:]).all()
    assert difference_interval([np.full(6, value)], metric) == (value, value, value)


@pytest.mark.parametrize(
    ("estimate", "metric", "text"),
    [
        (Estimate(1, 0.99999, 1), SOLVED, "99-100%"),
        (Estimate(0.272, 0.271, 0.273), SOLVED, "27.1-27.3%"),
        (Estimate(1, 0.9998, 1), RECOVERY, "0.9998-1.000"),
    ],
)
def test_a_narrow_interval_is_not_written_as_a_point(estimate, metric, text):
    assert interval(estimate, metric) == text.replace("-", "\N{EN DASH}")


def test_two_worlds_give_a_count_an_interval_that_stops_at_zero():
    estimate = score_interval([np.array([0.0, 10.0])], TRACKS["recovery"].metrics["shd"])
    reach = 12.7062 * 5  # Student's t for one degree of freedom, times the standard error.
    assert estimate == pytest.approx((5, 0, 5 + reach), rel=1e-4)


def test_three_close_scores_get_students_interval():
    scores = np.array([0.885, 0.863, 0.910])
    estimate = score_interval([scores], RECOVERY)
    assert estimate[1:] == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))
    assert interval(estimate, RECOVERY) == "0.83\N{EN DASH}0.94"


def test_an_outlier_moves_only_the_end_on_its_side():
    scores = np.array([0.8] * 9 + [0.0])
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    estimate = score_interval([scores], RECOVERY)
    assert estimate.high == pytest.approx(high) and low - (high - low) / 2 < estimate.low < low - 0.1


def test_with_one_world_a_task_the_tasks_are_the_samples():
    scores = np.array([0.4, 0.5, 0.6])
    expected = tuple(stats.ttest_1samp(scores, 0).confidence_interval())
    for estimate in (score_interval, difference_interval):
        assert estimate(list(scores[:, None]), RECOVERY)[1:] == pytest.approx(expected)
        assert np.isnan(estimate([scores[:1]], RECOVERY)[1:]).all()


@given(st.lists(st.lists(st.floats(-1, 1), min_size=1, max_size=6), min_size=1, max_size=5))
def test_a_difference_does_not_depend_on_which_learner_comes_first(tasks):
    mean, low, high = difference_interval(list(map(np.array, tasks)), RECOVERY)
    mirrored = difference_interval([-np.array(task) for task in tasks], RECOVERY)
    assert mirrored == pytest.approx((-mean, -high, -low), abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("n_worlds", [3, 5, 10, 20, 50])
def test_one_tasks_rate_is_covered_at_every_rate(n_worlds):
    _, low, high = score_interval([np.tri(n_worlds + 1, n_worlds, -1)], SOLVED)
    rates = np.linspace(0.001, 0.999, 999)[:, None]
    chances = stats.binom.pmf(np.arange(n_worlds + 1), n_worlds, rates)
    least = (chances * ((low <= rates) & (rates <= high))).sum(axis=1).min()
    print(n_worlds, f"worlds of one task: least exact coverage {least:.1%}")
    assert least >= MIN_COVERAGE
