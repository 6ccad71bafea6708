"""95% intervals and deviations for a mean over tasks. docs/intervals.md gives their coverage.

Each task is an array with its independent samples along the last axis. A sample is a world, whose repeats are
averaged before they come here, or a whole recording. Any axes before that give one estimate each, as a
simulation needs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.tracks.metric import Metric

_Z = 1.959963984540054
# The imagined worlds that are added at each end of the range: Agresti and Coull's number for a share, and
# Bonett and Price's for a paired difference.
_ADDED_TO_RATES = _Z**2 / 2
_ADDED_TO_DIFFERENCES = 1.0
# Two equal learners differ in the same direction on this many worlds 3% of the time.
_ENOUGH_TO_AGREE = 6
# One end of Student's interval moves out as the skewness of the mean goes from the first of these to the
# second. One outlier among three worlds gives 0.22.
_SKEWNESSES = (0.05, 0.25)
# How far it moves at most, as a share of the interval's width.
_MOST_STRETCH = 0.48
# A deviation below this is only the rounding of equal values.
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A mean, with the ends of its interval. They are NaN where the worlds cannot give one."""

    mean: float
    low: float
    high: float


ABSENT = Estimate(np.nan, np.nan, np.nan)


def wilson(rates: Array) -> Estimate:
    """Return Wilson's interval for the mean of one task's rates.

    No rate between 0 and 1 varies more than a coin with the same mean, so repeats leave it on the safe side.
    """
    rate = rates.mean(axis=-1)
    pull = _Z**2 / rates.shape[-1]
    centre = (rate + pull / 2) / (1 + pull)
    reach = (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5 / (1 + pull)
    return _rounded(rate, centre - reach, centre + reach)


def score_interval(tasks: Sequence[Array], metric: Metric, *, n_not_run: int = 0) -> Estimate:
    """Estimate a learner's mean score, with each task weighed equally.

    Args:
        tasks: its scores on each task that it ran.
        metric: what the scores measure.
        n_not_run: further tasks, which count as failed for certain.
    """
    failed = float(metric.failed or 0)
    if not len(tasks):
        return Estimate(failed, np.nan, np.nan)
    if not metric.is_rate:
        least = 0.0 if metric.is_non_negative else -np.inf
        estimate = _student(tasks, least, 1.0 if metric.is_share else np.inf)
    elif len(tasks) == 1:
        estimate = _one_rate(tasks[0])
    else:
        estimate = _with_imagined_worlds(tasks, 0.0, 1.0, _ADDED_TO_RATES)
    return _with_known(estimate, len(tasks), n_not_run, failed)


def difference_interval(tasks: Sequence[Array], metric: Metric, *, n_not_run: int = 0) -> Estimate:
    """Estimate the mean difference of two learners, with each task weighed equally.

    Args:
        tasks: for each task, one learner's score minus the other's on the same worlds.
        metric: what the scores measure.
        n_not_run: further tasks that neither ran, on which they are equal for certain.
    """
    if metric.is_rate:
        estimate = _with_imagined_worlds(tasks, -1.0, 1.0, _ADDED_TO_DIFFERENCES)
    else:
        most = 1.0 if metric.is_share else np.inf
        estimate = _student(tasks, -most, most)
        if sum(task.shape[-1] for task in _groups(tasks)) >= _ENOUGH_TO_AGREE:
            estimate = Estimate(*np.where(np.isnan(estimate), estimate.mean, estimate))
    return _with_known(estimate, len(tasks), n_not_run, 0.0)


def deviation(tasks: Sequence[Array], *, n_not_run: int = 0) -> float | None:
    """Return the standard deviation of a mean over tasks that has one world of each, drawn independently.

    That of one task is the sample deviation of its worlds. It is None if a task has fewer than two.

    >>> deviation([np.array([1.0, 4.0, 7.0]), np.array([1.0, 5.0, 9.0])])
    2.5
    """
    if min(map(len, tasks), default=0) < 2:
        return None
    total = sum(float(task.var(ddof=1)) for task in tasks) ** 0.5
    return float(total / (len(tasks) + n_not_run)) if total > _ROUNDING else 0.0


def _one_rate(rates: Array) -> Estimate:
    """Wilson's interval, with each end at least as far out as the exact one-sided 95% bound.

    Wilson's alone would miss a rate of 0.99 on 10 worlds a tenth of the time.
    """
    from scipy.special import betaincinv  # Slow to load.

    rate, low, high = wilson(rates)
    n_with, n_without = rates.sum(axis=-1), (1 - rates).sum(axis=-1)
    low = np.fmin(low, betaincinv(n_with, n_without + 1, 0.05))
    return Estimate(rate, low, np.fmax(high, betaincinv(n_with + 1, n_without, 0.95)))


def _with_imagined_worlds(tasks: Sequence[Array], least: float, most: float, n_added: float) -> Estimate:
    """A normal interval, after `n_added` worlds at each end of the range are shared among the tasks.

    They give it a width where all the worlds agree.
    """
    weight = n_added / len(tasks)
    centres = []
    variances = []
    for task in tasks:
        n_worlds = task.shape[-1] + 2 * weight
        centre = (task.sum(axis=-1) + weight * (least + most)) / n_worlds
        squares = (task**2).sum(axis=-1) + weight * (least**2 + most**2) - n_worlds * centre**2
        centres.append(centre)
        variances.append(squares / (n_worlds - 1) / n_worlds)
    mean = _mean(tasks)
    centre = np.mean(centres, axis=0)
    reach = _Z * np.sqrt(np.sum(variances, axis=0)) / len(tasks)
    # The added worlds pull the centre inwards. Where most tasks never vary, an interval around the centre
    # alone would miss the truth up to a fifth of the time, so it reaches out from the plain mean as well.
    low = np.minimum(mean, centre) - reach
    high = np.maximum(mean, centre) + reach
    return Estimate(mean, np.maximum(low, least), np.minimum(high, most))


def _student(tasks: Sequence[Array], least: float, most: float) -> Estimate:
    """Student's interval within these bounds, with Satterthwaite's degrees of freedom.

    It is stretched towards a long tail, on which side Student's alone misses too often. Samples that agree
    exactly say nothing of how far another might be, so they give no interval.
    """
    from scipy.special import stdtrit  # Slow to load.

    mean = _mean(tasks)
    groups = _groups(tasks)
    sizes = np.array([group.shape[-1] for group in groups])
    if sizes.min() < 2:
        return Estimate(mean, mean * np.nan, mean * np.nan)
    residuals = [group - group.mean(axis=-1, keepdims=True) for group in groups]
    variances = np.stack([(each**2).sum(axis=-1) for each in residuals], axis=-1) / (sizes - 1) / sizes
    error = np.sqrt(variances.sum(axis=-1))
    error = np.where(error > _ROUNDING, error, np.nan)
    degrees = 1 / ((variances / error[..., None] ** 2) ** 2 / (sizes - 1)).sum(axis=-1)
    reach = stdtrit(degrees, 0.975) * error / len(groups)
    low, high = np.clip([mean - reach, mean + reach], least, most)
    skewness = sum(((each / each.shape[-1] / error[..., None]) ** 3).sum(axis=-1) for each in residuals)
    down, up = (
        np.interp(side * skewness, _SKEWNESSES, (0, _MOST_STRETCH)) * (high - low) for side in (-1, 1)
    )
    return Estimate(mean, np.maximum(low - down, least), np.minimum(high + up, most))


def _groups(tasks: Sequence[Array]) -> Sequence[Array]:
    """Return the groups within which a spread is measured: the tasks, or else one of all the tasks' means.

    A task with one sample shows no spread. That between the tasks includes it, and so is on the safe side.
    """
    if all(task.shape[-1] > 1 for task in tasks):
        return tasks
    return [np.stack([task.mean(axis=-1) for task in tasks], axis=-1)]


def _mean(tasks: Sequence[Array]) -> Any:
    return np.mean([task.mean(axis=-1) for task in tasks], axis=0)


def _with_known(estimate: Estimate, n_tasks: int, n_known: int, known: float) -> Estimate:
    """Average an estimate over `n_tasks` with further tasks whose value is `known`."""
    return _rounded(*((n_tasks * value + n_known * known) / (n_tasks + n_known) for value in estimate))


def _rounded(*values: Any) -> Estimate:
    # The order of a sum must not break a tie, nor leave a negative zero.
    return Estimate(*(np.round(value, 10) + 0.0 for value in values))
