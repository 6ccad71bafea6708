"""Intervals of scores that are not rates, on worlds that are drawn again from the published entries.

`pytest -s` on this file prints the figures of docs/intervals.md.
"""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from scipy import stats

from sparse_harness.reporting.published import entry_records
from sparse_harness.reporting.statistics.intervals import difference_interval, score_interval
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import load_suite

# `real` is not among them, since its worlds are not samples.
SUITES = ("core", "frontier", "ladder", "high-rungs", "paper", "mechanisms", "value")
RUNGS = ("ladder", "high-rungs")
N_WORLDS = (3, 5, 10)
KINDS = ("mean", "difference", "one task")
OF_FEATURES = ("recovery", "mcc", "rank_recovery", "rank_mcc")
LONG_TAILS = pytest.mark.xfail(reason="One world in many holds most of the spread, and few draws include it.")
MIN_COVERAGE = 0.9
MAX_WIDTH = 1.5
METRICS = {name: metric for track in TRACKS.values() for name, metric in track.metrics.items()}


@cache
def entries(suite):
    return [gather(records)[0] for records in entry_records(suite)]


def tables(suite, metric):
    """Return `(n_tasks, n_worlds)` scores of each entry, with NaN where a run lacks one."""
    tasks = load_suite(suite).tasks
    return [np.array([entry.task(task.name).by_world(metric) for task in tasks]) for entry in entries(suite)]


def students_width(drawn):
    n_tasks, _, n_worlds = drawn.shape
    variances = drawn.var(axis=-1, ddof=1) / n_worlds
    degrees = (n_worlds - 1) * variances.sum(axis=0) ** 2 / (variances**2).sum(axis=0)
    return 2 * stats.t.ppf(0.975, degrees) * np.sqrt(variances.sum(axis=0)) / n_tasks


def measure(interval, drawn, truth, metric):
    """Return the share of the intervals that cover, and the most times that one is as wide as Student's."""
    _, low, high = interval(list(drawn), METRICS[metric])
    given = ~np.isnan(low)
    covers = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    # The ends are rounded to ten places.
    wide = high - low > 2e-10
    widths = ((high - low)[wide] - 2e-10) / students_width(drawn[:, wide])
    return covers[given].mean(), widths.max(initial=0)


def resample(suite, metric, n_worlds, n_draws):
    """Return, for each kind of interval, the coverage and the width for each entry or pair of entries."""
    rng = np.random.default_rng(0)
    scores = tables(suite, metric)
    cases = [("mean", score_interval, table) for table in scores]
    cases += [("difference", difference_interval, table - scores[n - 1]) for n, table in enumerate(scores)]
    found = defaultdict(list)
    for kind, interval, table in cases:
        # Any interval covers a task whose worlds agree, and that would flatter the figures.
        varying = table[table.std(axis=1) > 1e-9]
        if not len(varying):
            continue
        drawn = np.array([rng.choice(task, (n_draws, n_worlds)) for task in varying])
        with np.errstate(invalid="ignore"):
            found[kind].append(measure(interval, drawn, varying.mean(), metric))
            if kind == "mean":
                truths = varying.mean(axis=1).repeat(n_draws)
                found["one task"].append(measure(interval, drawn.reshape(1, -1, n_worlds), truths, metric))
    return {kind: np.transpose(values) for kind, values in found.items()}


def summary(label, suites, metrics, n_draws):
    """Print a row of the manual's table, and return each coverage by its kind and its number of worlds.

    A coverage is a mean over the entries of the suites, for the metric on which it is lowest.
    """
    coverages = {}
    worst = 1
    widest = 0
    for n_worlds in N_WORLDS:
        for metric in metrics:
            found = [resample(suite, metric, n_worlds, n_draws) for suite in suites]
            for kind in KINDS:
                covered, widths = np.hstack([each[kind] for each in found if kind in each])
                assert widths.max() <= MAX_WIDTH
                widest = max(widest, widths.max())
                coverages[kind, n_worlds] = min(covered.mean(), coverages.get((kind, n_worlds), 1))
                worst = min(worst, covered.min()) if kind == "mean" else worst
    cells = (", ".join(f"{100 * coverages[kind, n]:.0f}" for n in N_WORLDS) for kind in KINDS)
    print(f"\n| {label} | {' | '.join(cells)} | {100 * worst:.0f} | {widest:.2f} |")
    return coverages


@pytest.mark.parametrize(
    ("suite", "n_draws"),
    [
        ("value", 200),
        ("paper", 100),
        *(pytest.param(suite, 2000, marks=pytest.mark.slow) for suite in SUITES if suite not in RUNGS),
        *(pytest.param(suite, 2000, marks=[pytest.mark.slow, LONG_TAILS]) for suite in RUNGS),
    ],
)
def test_each_suites_means_and_differences_are_covered(suite, n_draws):
    found = summary(f"`{suite}`", [suite], ["mapve"] if suite == "value" else OF_FEATURES, n_draws)
    assert min(found[kind, n] for kind in ("mean", "difference") for n in N_WORLDS) >= MIN_COVERAGE
    assert found["one task", 10] >= MIN_COVERAGE


@pytest.mark.slow
@pytest.mark.parametrize(
    "metrics",
    [
        OF_FEATURES,
        ("edge_precision", "edge_recall", "edge_auroc"),
        ("nnz", "shd"),
        ("rec_loss",),
        ("rmse",),
        pytest.param(("msre",), marks=LONG_TAILS),
        pytest.param(("fit_loss", "rollout_loss"), marks=LONG_TAILS),
    ],
    ids=lambda metrics: metrics[0],
)
def test_each_score_is_covered_over_all_suites(metrics):
    suites = [suite for suite in SUITES if metrics[0] in TRACKS[load_suite(suite).track].metrics]
    assert min(summary(", ".join(metrics), suites, metrics, 1000).values()) >= MIN_COVERAGE
