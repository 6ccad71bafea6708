"""Ladders: series of ever harder tasks, and how far up them a learner gets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sparse_harness.reporting.results import LearnerResult
from sparse_harness.tracks.metric import Metric


@dataclass(frozen=True)
class Ladder:
    """A ladder's name, and its task on each rung from the lowest up. Rungs may be left out."""

    name: str
    tasks: dict[int, str]

    def means(self, result: LearnerResult, metric: Metric) -> dict[int, float | None]:
        """Return a learner's mean of a headline metric on each rung. A rung that it did not run is failed."""
        return {rung: result.task(name).mean(metric.name) for rung, name in self.tasks.items()}

    def highest_rung(self, result: LearnerResult, rate: Metric) -> int:
        """Return the highest rung on which more than half of the planned runs have `rate`, or 0 for none."""
        return max((rung for rung, name in self.tasks.items() if result.task(name).mostly(rate)), default=0)


def find_ladders(places: Iterable[tuple[str, str | None, int | None]]) -> tuple[list[Ladder], list[str]]:
    """Build ladders from tasks' `(name, ladder, rung)`, which may repeat, in the order of their first tasks.

    Returns:
        The ladders, and the names of those left out because a rung has two tasks or a task two places.
    """
    tasks_at = defaultdict(set)
    places_of = defaultdict(set)
    for task, ladder, rung in places:
        if ladder is not None and rung is not None:
            tasks_at[ladder, rung].add(task)
            places_of[task].add((ladder, rung))
    rungs: dict[str, dict[int, str]] = defaultdict(dict)
    unclear = set()
    for (ladder, rung), (task, *others) in tasks_at.items():
        rungs[ladder][rung] = task
        if others or len(places_of[task]) > 1:
            unclear.add(ladder)
    ladders = [Ladder(name, dict(sorted(tasks.items()))) for name, tasks in rungs.items()]
    return [ladder for ladder in ladders if ladder.name not in unclear], sorted(unclear)
