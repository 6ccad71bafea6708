"""95% intervals for a mean over tasks. docs/reports.md gives their measured coverage.

Their unit is the world: repeats of one world are averaged before they come here. Each task is an array with
its worlds along the last axis. Any axes before that give one estimate each, as a simulation needs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.tracks.metric import Metric

_Z = 1.959963984540054
# The imagined worlds that are added at each end of the range: Agresti and Coull's number for a share, and
# Bonett and Price's for a paired difference.
_ADDED_TO_SCORES = _Z**2 / 2
_ADDED_TO_DIFFERENCES = 1.0
# Two equal learners differ in the same direction on this many worlds 3% of the time.
_ENOUGH_TO_AGREE = 6
# An upper end lies at most this many times as far out as Student's. On few worlds, the
# logarithmic scale would put it orders of magnitude above any score.
_MOST_SKEW = 2.0


class Estimate(NamedTuple):
    """A mean, with the ends of its interval. They are NaN where the worlds cannot give one."""

    mean: float
    low: float
    high: float


ABSENT = Estimate(np.nan, np.nan, np.nan)


def wilson(rates: Array) -> Estimate:
    """Return Wilson's interval for the mean of one task's `(n_worlds,)` rates.

    No rate between 0 and 1 varies more than a coin with the same mean, so repeats leave it on the safe side.
    """
    rate = float(rates.mean())
    pull = _Z**2 / len(rates)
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
    if metric.is_share:
        estimate = _bounded(tasks, 0.0, 1.0, _ADDED_TO_SCORES)
    else:
        mean, reach = _student(tasks)
        # Worlds that agree exactly say nothing of how far another might be.
        reach = np.where(reach > 0, reach, np.nan)
        if metric.is_non_negative:
            # Errors have a long upper tail, so that end is found on a logarithmic scale.
            high = np.minimum(mean * np.exp(reach / mean), mean + _MOST_SKEW * reach)
            estimate = Estimate(mean, np.maximum(mean - reach, 0), high)
        else:
            estimate = Estimate(mean, mean - reach, mean + reach)
    return _with_known(estimate, len(tasks), n_not_run, metric.failed or 0.0)


def difference_interval(tasks: Sequence[Array], metric: Metric, *, n_not_run: int = 0) -> Estimate:
    """Estimate the mean difference of two learners, with each task weighed equally.

    Args:
        tasks: for each task, one learner's score minus the other's on the same worlds.
        metric: what the scores measure.
        n_not_run: further tasks that neither ran, on which they are equal for certain.
    """
    if metric.is_rate:
        estimate = _bounded(tasks, -1.0, 1.0, _ADDED_TO_DIFFERENCES)
    else:
        mean, reach = _student(tasks)
        if sum(task.shape[-1] for task in tasks) < _ENOUGH_TO_AGREE:
            reach = np.where(reach > 0, reach, np.nan)
        estimate = Estimate(mean, mean - reach, mean + reach)
        if metric.is_share:  # Its bounds give an interval where the worlds show no spread.
            bounded = _bounded(tasks, -1.0, 1.0, _ADDED_TO_DIFFERENCES)
            estimate = Estimate(*np.where(np.isnan(reach), bounded, np.clip(estimate, -1.0, 1.0)))
    return _with_known(estimate, len(tasks), n_not_run, 0.0)


def _bounded(tasks: Sequence[Array], least: float, most: float, n_added: float) -> Estimate:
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


def _student(tasks: Sequence[Array]) -> tuple[Any, Any]:
    """Return the mean and half the width of its t interval, with Satterthwaite's degrees of freedom."""
    from scipy.special import stdtrit  # Slow to load, and rates do not need it.

    mean = _mean(tasks)
    sizes = np.array([task.shape[-1] for task in tasks])
    if sizes.min() < 2:
        return mean, mean * np.nan
    variances = np.stack([task.var(axis=-1, ddof=1) for task in tasks], axis=-1) / sizes
    total = variances.sum(axis=-1)
    with np.errstate(invalid="ignore"):
        degrees = 1 / ((variances / total[..., None]) ** 2 / (sizes - 1)).sum(axis=-1)
    # A spread below this is only the rounding of equal values.
    return mean, np.where(total > 1e-24, stdtrit(degrees, 0.975) * np.sqrt(total) / len(tasks), 0.0)


def _mean(tasks: Sequence[Array]) -> Any:
    return np.mean([task.mean(axis=-1) for task in tasks], axis=0)


def _with_known(estimate: Estimate, n_tasks: int, n_known: int, known: float) -> Estimate:
    """Average an estimate over `n_tasks` with further tasks whose value is `known`."""
    return _rounded(*((n_tasks * value + n_known * known) / (n_tasks + n_known) for value in estimate))


def _rounded(*values: Any) -> Estimate:
    # The order of a sum must not break a tie, nor leave a negative zero.
    return Estimate(*(np.round(value, 10) + 0.0 for value in values))
