"""One learner's runs of one task. Each planned run counts exactly once, and a missing one as failed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.records.record import Record
from sparse_harness.reporting.statistics.intervals import ABSENT, Estimate, deviation, score_interval
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.track import Track


@dataclass(frozen=True, eq=False)
class TaskResult:
    """One learner's runs of one task.

    Attributes:
        n_repeats: `(n_worlds,)`, the runs that were planned on each world.
        lacking: the scores that are newer than its learner's records. None stands for a task whose scores
            are unknown, and do not count as failed.
    """

    name: str
    track: Track
    records: list[Record]
    n_repeats: Array
    lacking: set[str] | None

    @property
    def n_runs(self) -> int:
        """The number of runs that were planned."""
        return int(self.n_repeats.sum())

    def count(self, rate: Metric) -> int:
        """Return the number of runs that have `rate`, such as those that are solved."""
        return sum(bool(record[rate.name]) for record in self.records)

    def mostly(self, rate: Metric) -> bool:
        """Say whether more than half of the planned runs have `rate`."""
        return 2 * self.count(rate) > self.n_runs

    @property
    def declined(self) -> bool:
        """Whether the learner declined every run."""
        return self.n_runs == sum(record.status == "unsupported" for record in self.records)

    @cached_property
    def inapplicable(self) -> set[str]:
        """The scores that no learner could earn on this task, as far as its records tell."""
        return {name for record in self.records for name in self.track.inapplicable(vars(record))}

    @cached_property
    def is_recording(self) -> bool:
        """Whether all its worlds have the same recorded steps, as far as its records tell."""
        return any(self.track.is_recording(vars(record)) for record in self.records)

    @cached_property
    def flattery(self) -> str | None:
        """Why the leading score flatters any of its runs, as mcc does a model with spare features."""
        return next(filter(None, (self.track.ranked_by.flattered(vars(run)) for run in self.records)), None)

    @property
    def can_rank(self) -> bool:
        """Whether it gains nothing from a flattering score, nor by failing where it would score badly."""
        return self.n_scored == self.n_runs and self.flattery is None

    def shown_mean(self, field: str) -> float | None:
        """Return `mean`, or None if the task was declined or has no such score."""
        return None if self.declined or field in self.inapplicable else self.mean(field)

    def shown_deviation(self, field: str) -> float | None:
        """Return the standard deviation of `by_world`, or None without a `shown_mean` or a second world."""
        return None if self.shown_mean(field) is None else deviation([present(self.by_world(field))])

    def by_world(self, field: str) -> Array:
        """Return each world's mean of a field: over all runs if failed ones have it, else over those that do.

        It is NaN on a world where no run has it, and everywhere if any record is older than the score.
        """
        n_worlds = len(self.n_repeats)
        if self._cannot_have(field):
            return np.full(n_worlds, np.nan)
        scored = [record for record in self.records if record[field] is not None]
        worlds = np.array([record.world for record in scored], dtype=np.int64)
        totals = np.bincount(worlds, [float(record[field]) for record in scored], n_worlds)
        counts = np.bincount(worlds, minlength=n_worlds)
        if field not in self.track.failed_scores:
            return totals / np.where(counts, counts, np.nan)
        return (totals + (self.n_repeats - counts) * self.track.failed_scores[field]) / self.n_repeats

    def mean(self, field: str) -> float | None:
        """Average `by_world` over the worlds that have a value, or return None if none has."""
        values = present(self.by_world(field))
        return float(values.mean()) if len(values) else None

    @cached_property
    def scores(self) -> Array:
        """The score that the track ranks by, for each world."""
        return self.by_world(self.track.ranked_by.name)

    @cached_property
    def n_scored(self) -> int:
        """The number of runs that count in `scores`."""
        field = self.track.ranked_by.name
        if self._cannot_have(field):
            return 0
        if field in self.track.failed_scores:
            return self.n_runs
        return sum(record[field] is not None for record in self.records)

    @property
    def score(self) -> float:
        """The mean of `scores`, or NaN if no run has one."""
        return float(present(self.scores).mean()) if self.n_scored else np.nan

    def estimate(self, metric: Metric) -> Estimate:
        """Return the `shown_mean` of a metric, with its interval."""
        if self.shown_mean(metric.name) is None:
            return ABSENT
        return score_interval([samples(present(self.by_world(metric.name)), [self])], metric)

    def _cannot_have(self, field: str) -> bool:
        return self.lacking is None or field in self.lacking


def lacking_scores(track: Track, records: list[Record]) -> set[str]:
    """Return the scores that even a failed run has today, but that some of these records lack."""
    return {name for name in track.failed_scores if any(record[name] is None for record in records)}


def samples(values: Array, sources: Iterable[TaskResult]) -> Array:
    """Return the independent samples among `(n_worlds,)` values that come from these results of one task.

    Each world is one, but the worlds of a recording repeat its steps, so together they are only one.
    """
    return values.mean(keepdims=True) if any(task.is_recording for task in sources) else values


def present(values: Array) -> Array:
    """Return those of the `(n_worlds,)` values that are not NaN."""
    return values[~np.isnan(values)]
