"""One learner's runs of one task. Each planned run counts exactly once, and a missing one as failed."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.records import Record
from sparse_harness.reporting.intervals import Estimate, score_interval, wilson
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.track import Track


@dataclass(frozen=True, eq=False)
class TaskResult:
    """One learner's runs of one task.

    Attributes:
        n_repeats: `(n_worlds,)`, the runs that were planned on each world.
        revision: the oldest revision of the scores among its records, or among the learner's if it has none.
    """

    name: str
    track: Track
    records: list[Record]
    n_repeats: Array
    revision: int

    @property
    def n_runs(self) -> int:
        """The number of runs that were planned."""
        return int(self.n_repeats.sum())

    def count(self, rate: Metric) -> int:
        """Return the number of runs that have `rate`, such as those that are solved."""
        return sum(bool(record[rate.name]) for record in self.records)

    @property
    def declined(self) -> bool:
        """Whether the learner declined every run."""
        return self.n_runs == sum(record.status == "unsupported" for record in self.records)

    def by_world(self, field: str) -> Array:
        """Return each world's mean of a score that failed runs have too."""
        worlds = np.array([record.world for record in self.records], dtype=np.int64)
        totals = np.bincount(worlds, [float(record[field]) for record in self.records], len(self.n_repeats))
        missing = self.n_repeats - np.bincount(worlds, minlength=len(self.n_repeats))
        return (totals + missing * self.track.failed_scores[field]) / self.n_repeats

    def mean(self, field: str) -> float | None:
        """Average a score: over all runs if failed ones have it too, or else over those that have it.

        It is None if no run has the score, or if any is older than the score.
        """
        if field in self.track.metrics and self.track.metrics[field].added > self.revision:
            return None
        if field in self.track.failed_scores:
            return float(self.by_world(field).mean())
        values = [record[field] for record in self.records if record[field] is not None]
        return fmean(values) if values else None

    @cached_property
    def scores(self) -> Array:
        """The score that the track ranks by, for each world."""
        return self.by_world(self.track.ranked_by.name)

    @property
    def score(self) -> float:
        """The mean of `scores`."""
        return float(self.scores.mean())

    @property
    def estimate(self) -> Estimate:
        """The mean of `scores`, with its interval."""
        metric = self.track.ranked_by
        return wilson(self.scores) if metric.is_rate else score_interval([self.scores], metric)

    def commonest_reason(self) -> tuple[str, int] | None:
        """Return an instance of the commonest reason why runs were not solved or failed, and its count."""
        reasons = [reason for record in self.records if (reason := _reason(record))]
        kinds = [re.sub(r"\d[\d.e+-]*", "", reason) for reason in reasons]
        counts = []
        for kind, count in Counter(kinds).most_common(1):
            reason = reasons[kinds.index(kind)]
            counts.append((reason if reasons.count(reason) == count else f"e.g. {reason}", count))
        if n_missing := self.n_runs - len(self.records):
            counts.append(("missing", n_missing))
        return max(counts, key=lambda pair: pair[1], default=None)


def _reason(record: Record) -> str | None:
    if record.status == "ok":
        return record.reason
    cause = (record.error or record.reason or "").strip().partition("\n")[0]
    return f"{record.status}: {cause}" if cause else record.status
