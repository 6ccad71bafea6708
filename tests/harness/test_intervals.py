"""Intervals and ties hold their level. `pytest -s` on this file prints the figures of docs/reports.md."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sparse_harness import load_records
from sparse_harness.reporting.cells import interval
from sparse_harness.reporting.intervals import Estimate, difference_interval, score_interval, wilson
from sparse_harness.reporting.published import entry_records
from sparse_harness.reporting.standings import make_boards
from sparse_harness.suites import load_suite
from sparse_harness.tracks.registry import TRACKS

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
    found = {"once": [], "3 repeats": [], "recovery": [], "difference": []}
    for truth in mixtures(n_tasks, rates):
        solved = solved_worlds(rng, truth, n_draws, n_worlds)
        found["once"].append(coverage(score_interval(list(solved), SOLVED), truth.mean()))
        repeated = rng.binomial(3, truth[:, None, None], solved.shape) / 3
        found["3 repeats"].append(coverage(score_interval(list(repeated), SOLVED), truth.mean()))
        recovery = np.where(solved, 1.0, rng.uniform(0, 0.6, solved.shape))
        found["recovery"].append(coverage(score_interval(list(recovery), RECOVERY), 0.3 + 0.7 * truth.mean()))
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
    for path in sorted((Path(__file__).parents[2] / "leaderboards" / "value").glob("*/records.jsonl")):
        errors = np.reshape([record.mapve for record in load_records(path)], (3, 50))
        one, other = ([rng.choice(task, (10_000, n_worlds)) for task in errors] for _ in range(2))
        covered.append(coverage(score_interval(one, MAPVE), errors.mean()))
        apart.append(1 - coverage(difference_interval(list(np.subtract(one, other)), MAPVE), 0))
    print(n_worlds, f"worlds: least coverage {min(covered):.1%}, most often apart {max(apart):.1%}")
    assert min(covered) >= MIN_COVERAGE and max(apart) <= MAX_APART


@pytest.mark.parametrize(
    ("n_tasks", "n_worlds", "n_draws"), [(4, 3, 500), pytest.param(11, 20, 500, marks=pytest.mark.slow)]
)
def test_a_difference_of_recoveries_holds_its_level(n_tasks, n_worlds, n_draws):
    """New worlds are drawn from the 20 of each entry of `core`, whose first tasks are those of `quick`."""
    rng = np.random.default_rng(5)
    tasks = load_suite("core").tasks[:n_tasks]
    entries = [
        np.array([[record.recovery for record in records if record.task == task.name] for task in tasks])
        for records in entry_records("core")
    ]

    def drawn(scores, n_draws):
        return np.array([rng.choice(task, (n_draws, n_worlds)) for task in scores])

    gaps = [one - other for one, other in combinations(entries, 2)]
    covered = [coverage(difference_interval(list(drawn(gap, n_draws)), RECOVERY), gap.mean()) for gap in gaps]
    equal = (drawn(scores, 10_000) - drawn(scores, 10_000) for scores in entries)
    apart = [1 - coverage(difference_interval(list(gap), RECOVERY), 0) for gap in equal]
    print(
        n_tasks,
        f"tasks: mean coverage {np.mean(covered):.1%}, least {min(covered):.1%}, apart {max(apart):.1%}",
    )
    assert np.mean(covered) >= MIN_COVERAGE and max(apart) <= MAX_APART


def test_a_difference_of_recoveries_is_a_paired_t_test_where_the_worlds_vary():
    gaps = np.array([0.33, 0.41, 0.35])
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert difference_interval([gaps], RECOVERY)[1:] == pytest.approx(tuple(expected))
    assert difference_interval([gaps[:1]] * 20, RECOVERY) == difference_interval([gaps[:1]] * 20, SOLVED)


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
def test_an_interval_of_shares_holds_its_mean_and_has_a_width(tasks, n_not_run):
    mean, low, high = score_interval(list(map(np.array, tasks)), RECOVERY, n_not_run=n_not_run)
    assert mean == pytest.approx(sum(map(np.mean, tasks)) / (len(tasks) + n_not_run), abs=1e-9)
    assert 0 <= low <= mean <= high <= len(tasks) / (len(tasks) + n_not_run) + 1e-9 and low < high


@given(st.integers(1, 60), st.floats(0, 1))
def test_wilson_agrees_with_scipy(n_worlds, rate):
    n_solved = round(rate * n_worlds)
    expected = stats.binomtest(n_solved, n_worlds).proportion_ci(method="wilson")
    found = wilson((np.arange(n_worlds) < n_solved).astype(float))
    assert found == pytest.approx((n_solved / n_worlds, *expected), abs=1e-9)


def test_a_difference_of_errors_agrees_with_scipys_t_tests():
    rng = np.random.default_rng(0)
    one = rng.normal(0, 1, 3)
    other = rng.normal(5, 3, 7)
    alone = stats.ttest_1samp(one, 0).confidence_interval()
    assert difference_interval([one], MAPVE)[1:] == pytest.approx(tuple(alone))
    total = stats.ttest_ind(one, -other, equal_var=False).confidence_interval()
    assert difference_interval([one, other], MAPVE)[1:] == pytest.approx(np.divide(total, 2))


@pytest.mark.parametrize("value", [0.0, 0.1, 1.0])
def test_errors_that_agree_exactly_give_no_interval(value):
    assert np.isnan(score_interval([np.full(3, value)], MAPVE)[1:]).all()
    assert np.isnan(difference_interval([np.full(3, value)], MAPVE)[1:]).all()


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


def test_two_worlds_give_a_count_an_upper_end_of_its_own_size():
    estimate = score_interval([np.array([0.0, 10.0])], TRACKS["recovery"].metrics["shd"])
    reach = 12.7062 * 5  # Student's t for one degree of freedom, times the standard error.
    assert estimate == pytest.approx((5, 0, 5 + 2 * reach), rel=1e-4)
