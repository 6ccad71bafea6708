"""The text of single cells, in any format."""

import math

from sparse_harness.reporting.intervals import Estimate
from sparse_harness.reporting.results import LearnerResult
from sparse_harness.reporting.standings import Standing
from sparse_harness.reporting.task_result import TaskResult
from sparse_harness.tracks.metric import Metric

DASH = "\N{EN DASH}"
NOTHING = "-"
DECLINED = "n/a"


def rank_text(row: Standing) -> str:
    """Write a place, the range of places of a tie, or why the row has none."""
    if row.rank is None:
        return NOTHING if row.result.kind == "ranked" else row.result.kind
    best, worst = row.rank
    return str(best) if best == worst else f"{best}{DASH}{worst}"


def mean_text(mean: float | None, metric: Metric) -> str:
    """Write a mean, or a hyphen where it is absent."""
    return NOTHING if mean is None or math.isnan(mean) else metric.text(mean)


def interval(estimate: Estimate, metric: Metric) -> str:
    """Write an interval, with more digits than the metric has if its ends would otherwise look equal."""
    if math.isnan(estimate.low):
        return NOTHING
    ends = [metric.text(end) for end in estimate[1:]]
    for n_digits in range(3, 10):
        if ends[0] == ends[1]:
            ends = [
                format(end, f".{n_digits - 2}%" if metric.is_rate else f"#.{n_digits}g")
                for end in estimate[1:]
            ]
    return f"{ends[0].removesuffix('%')}{' to ' if '-' in ''.join(ends) else DASH}{ends[1]}"


def difference_cells(difference: Estimate, metric: Metric) -> tuple[str, str]:
    """Write a paired difference and its interval, with signs. That of a rate is in points."""
    scale = 100 if metric.is_rate else 1
    form = "+.1f" if metric.is_rate else "+.3f" if metric.is_share else f"+{metric.format}"
    mean, low, high = (format(scale * value, form) for value in difference)
    return mean, NOTHING if math.isnan(difference.low) else f"{low} to {high}"


def verdict(difference: Estimate, metric: Metric) -> str:
    """Say in a word where the interval of a paired difference lies."""
    is_above = difference.low > 0
    if not (is_above or difference.high < 0):
        return "tied"
    if metric.better is None:
        return "higher" if is_above else "lower"
    return "better" if is_above == (metric.sign > 0) else "worse"


def task_score(task: TaskResult) -> str:
    """Write the score that ranks: a count of runs for a rate, and otherwise the mean."""
    metric = task.track.ranked_by
    if metric.name in task.inapplicable:
        return NOTHING
    if metric.is_rate and task.n_scored:
        return f"{task.count(metric)}/{task.n_scored}"
    return mean_text(task.score, metric)


def task_cell(task: TaskResult | None) -> str:
    """Write a task's score, `n/a` if the learner declined it, or a hyphen if it was not run."""
    if task is None:
        return NOTHING
    return DECLINED if task.declined else task_score(task)


def task_interval(task: TaskResult) -> str:
    """Write the interval of a task's score, or a hyphen where no score is shown."""
    metric = task.track.ranked_by
    return NOTHING if task.shown_mean(metric.name) is None else interval(task.estimate, metric)


def seconds(value: float | None) -> str:
    """Write a time in seconds, or a hyphen where it is absent."""
    return NOTHING if value is None else format(value, ".2f" if value < 1 else ".1f")


def limits_text(result: LearnerResult) -> str:
    """Write the most time and memory that any of a learner's runs was allowed."""
    time_limit_s, memory_limit_mb = result.limits
    return f"{time_limit_s:,.10g} s and {memory_limit_mb:,} MB"
