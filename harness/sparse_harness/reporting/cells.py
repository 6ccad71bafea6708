"""The text of single cells, in any format."""

import math

from sparse_harness.reporting.intervals import Estimate
from sparse_harness.reporting.standings import Standing
from sparse_harness.reporting.task_result import TaskResult
from sparse_harness.tracks.metric import Metric

DASH = "\N{EN DASH}"
NOTHING = "-"
_MAX_REASON = 120


def rank_text(row: Standing) -> str:
    """Write a place, the range of places of a tie, or why the row has none."""
    if row.rank is None:
        return row.result.kind
    best, worst = row.rank
    return str(best) if best == worst else f"{best}{DASH}{worst}"


def mean_text(mean: float | None, metric: Metric) -> str:
    """Write a mean, or a hyphen where it is absent."""
    return NOTHING if mean is None else metric.text(mean)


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
    return f"{ends[0].removesuffix('%')}{DASH}{ends[1]}"


def task_score(task: TaskResult) -> str:
    """Write the score that ranks: a count of runs for a rate, and otherwise the mean."""
    metric = task.track.ranked_by
    return f"{task.count(metric)}/{task.n_runs}" if metric.is_rate else metric.text(task.score)


def task_cell(task: TaskResult | None) -> str:
    """Write a task's score, `n/a` if the learner declined it, or a hyphen if it was not run."""
    if task is None:
        return NOTHING
    return "n/a" if task.declined else task_score(task)


def seconds(value: float | None) -> str:
    """Write a time in seconds, or a hyphen where it is absent."""
    return NOTHING if value is None else format(value, ".2f" if value < 1 else ".1f")


def reason_text(task: TaskResult) -> str:
    """Write the commonest reason why a task's runs fell short, with its count."""
    if (commonest := task.commonest_reason()) is None:
        return ""
    reason, count = commonest
    return f"{count}x {reason if len(reason) <= _MAX_REASON else reason[:_MAX_REASON] + '...'}"
