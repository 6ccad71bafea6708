"""The text of single cells, in any format."""

import math

from sparse_harness.reporting.statistics.intervals import Estimate
from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.reporting.statistics.standings import Standing
from sparse_harness.reporting.statistics.task_result import TaskResult
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.track import Track

DASH = "\N{EN DASH}"
PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
NOTHING = "-"
DECLINED = "n/a"


def rank_text(row: Standing) -> str:
    """Write a place, the range of places of a tie, or why the row has none."""
    if row.rank is None:
        return NOTHING if row.result.kind == "ranked" else row.result.kind
    best, worst = row.rank
    return str(best) if best == worst else f"{best}{DASH}{worst}"


def mean_text(mean: float | None, metric: Metric, deviation: float | None = None) -> str:
    """Write a mean, or a hyphen where it is absent. Any deviation follows it, unless it is a rate."""
    if mean is None or math.isnan(mean):
        return NOTHING
    if deviation is None or metric.is_rate:
        return metric.text(mean)
    if metric.format.endswith("g"):  # A third digit of a deviation is noise.
        deviation = float(f"{deviation:.2g}")
    return f"{metric.text(mean)}{PLUS_MINUS}{metric.text(deviation)}"


def headline_cell(row: Standing, metric: Metric) -> str:
    """Write a learner's mean over tasks of a headline metric."""
    track = row.result.track
    mean = row.score.mean if metric is track.ranked_by else row.means[metric.name]
    return mean_text(mean, metric, row.deviations[metric.name] if metric is with_deviation(track) else None)


def with_deviation(track: Track) -> Metric | None:
    """Return the metric whose deviation tables have room for: the first headline one that is no rate."""
    return next((metric for metric in track.headline if not metric.is_rate), None)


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
    """Write the score that ranks: a count of runs for a rate, and otherwise the mean with its deviation."""
    metric = task.track.ranked_by
    if metric.name in task.inapplicable:
        return NOTHING
    if metric.is_rate and task.n_scored:
        return f"{task.count(metric)}/{task.n_scored}"
    return mean_text(task.score, metric, task.shown_deviation(metric.name))


def task_cell(task: TaskResult | None) -> str:
    """Write a task's score, `n/a` if the learner declined it, or a hyphen if it was not run."""
    if task is None:
        return NOTHING
    return DECLINED if task.declined else task_score(task)


def task_interval(task: TaskResult) -> str:
    """Write the interval of a task's score, or a hyphen where no score is shown."""
    metric = task.track.ranked_by
    return interval(task.estimate(metric), metric)


def seconds(value: float | None) -> str:
    """Write a time in seconds, or a hyphen where it is absent."""
    return NOTHING if value is None else format(value, ".2f" if value < 1 else ".1f")


def limits_text(result: LearnerResult) -> str:
    """Write the most time and memory that any of a learner's runs was allowed."""
    time_limit_s, memory_limit_mb = result.limits
    return f"{time_limit_s:,.10g} s and {memory_limit_mb:,} MB"
