"""Sets the learners of one track against each other: their means, ranks, differences and highest rungs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError
from sparse_harness.reporting.statistics.intervals import (
    ABSENT,
    Estimate,
    deviation,
    difference_interval,
    score_interval,
)
from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.reporting.statistics.task_result import present, samples
from sparse_harness.tasks.task import Task
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.track import Track


@dataclass(frozen=True)
class Standing:
    """A learner's row. Its means are over all tasks of the board, and one that it did not run is failed.

    Attributes:
        score: of the metric that the track ranks by. It is NaN if the learner lacks it on a whole task.
        means: of the track's other headline metrics, by name; None where its records are older than one,
            or it applies to none of the tasks.
        deviations: over worlds, of each headline metric by name; None without a mean or a second world.
        rank: the best and the worst place that paired intervals allow, or None for an unranked row.
    """

    result: LearnerResult
    score: Estimate
    means: dict[str, float | None]
    deviations: dict[str, float | None]
    rank: tuple[int, int] | None


@dataclass(frozen=True)
class Difference:
    """One learner's score minus another's, on the worlds that both were to run and have a score on.

    Attributes:
        is_flattered: the score flatters either learner, so that it does not say which is better.
    """

    overall: Estimate
    tasks: dict[str, Estimate]
    n_worlds: int
    is_flattered: bool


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


@dataclass(frozen=True)
class Board:
    """The rows of one track: ranked learners from the best down, and then the others.

    Attributes:
        unclear_ladders: the names of ladders that are not shown, since the records disagree on their rungs.
        n_worlds_asked: how many worlds of each task it was asked to show, if any number.
        palette: names whose places in it fix their colours and marks. By default the rows' own order does.
    """

    track: Track
    tasks: list[str]
    rows: list[Standing]
    ladders: list[Ladder]
    unclear_ladders: list[str]
    n_worlds_asked: int | None = None
    palette: tuple[str, ...] = ()

    @property
    def headline(self) -> list[Metric]:
        """The track's headline metrics, without those beside the first that apply to none of the tasks."""
        first, *others = self.track.headline
        inapplicable = [
            {name for row in self.rows for name in row.result.task(task).inapplicable} for task in self.tasks
        ]
        return [first, *(each for each in others if any(each.name not in names for names in inapplicable))]

    def differences(self, against: str) -> dict[str, Difference]:
        """Compare each learner with the one named, if it is on this board and they share a task.

        Raises:
            UsageError: if a learner ran with another key.
        """
        results = {row.result.name: row.result for row in self.rows}
        if (base := results.pop(against, None)) is None:
            return {}
        metric = self.track.ranked_by
        differences = {}
        for name, result in results.items():
            if result.records[0].key != base.records[0].key:
                raise UsageError(
                    f"{name!r} and {against!r} ran with different keys, so on different worlds, and "
                    "cannot be paired. Run both with one --key."
                )
            shared = [task for task in base.tasks if task in result.tasks]
            if gaps := {task: gap for task in shared if len(gap := _gaps(result, base, task))}:
                units = {task: _samples(result, base, task) for task in gaps}
                differences[name] = Difference(
                    difference_interval(list(units.values()), metric),
                    {task: difference_interval([values], metric) for task, values in units.items()},
                    sum(map(len, gaps.values())),
                    any(each.task(task).flattery for each in (result, base) for task in gaps),
                )
        return differences


def make_board(results: list[LearnerResult], suite_tasks: Sequence[Task] = ()) -> Board:
    """Rank the results of one track. Tasks and ladders are those of `suite_tasks`, or else of the records."""
    if suite_tasks:
        tasks = [task.name for task in suite_tasks]
        places = [(task.name, task.ladder, task.rung) for task in suite_tasks]
    else:
        tasks = list(dict.fromkeys(task for result in results for task in result.tasks))
        places = [
            (record.task, record.ladder, record.rung)
            for result in results
            for task in result.tasks.values()
            for record in task.records
        ]
    scored = scored_tasks(results, tasks)
    ranks = _ranks([result for result in results if _can_rank(result, scored)], scored)
    rows = [standing(result, scored, ranks.get(result)) for result in results]
    return Board(results[0].track, tasks, sorted(rows, key=row_order), *find_ladders(places))


def scored_tasks(results: list[LearnerResult], tasks: list[str]) -> list[str]:
    """Return the tasks that count in means: those on which anyone has the leading score, or else all."""
    leading = results[0].track.ranked_by.name
    return [
        task
        for task in tasks
        if any(result.task(task).n_scored for result in results)
        and not any(leading in result.task(task).inapplicable for result in results)
    ] or tasks


def standing(result: LearnerResult, tasks: list[str], rank: tuple[int, int] | None = None) -> Standing:
    """Return a learner's row, with its means over `tasks`."""
    ranked_by, *others = result.track.headline
    score = mean_estimate(result, tasks, ranked_by)
    means = {}
    deviations = {ranked_by.name: None if math.isnan(score.mean) else _deviation(result, tasks, ranked_by)}
    for metric in others:
        counted = [task for task in tasks if metric.name not in result.task(task).inapplicable]
        values = [mean for task in counted if (mean := result.task(task).mean(metric.name)) is not None]
        means[metric.name] = fmean(values) if values and len(values) == len(counted) else None
        deviations[metric.name] = _deviation(result, counted, metric)
    return Standing(result, score, means, deviations, rank)


def mean_estimate(result: LearnerResult, tasks: list[str], metric: Metric) -> Estimate:
    """Estimate a learner's mean of a metric over `tasks`. It is absent if any of them lacks the metric."""
    scores = {task: present(result.task(task).by_world(metric.name)) for task in tasks}
    if not all(map(len, scores.values())) or any(metric.name in result.task(t).inapplicable for t in tasks):
        return ABSENT
    ran = [samples(values, [result.tasks[task]]) for task, values in scores.items() if task in result.tasks]
    return score_interval(ran, metric, n_not_run=len(tasks) - len(ran))


def row_order(row: Standing) -> tuple[bool, list[float], str]:
    """Sort ranked rows first, and then by each headline score from the best, with absent ones last."""
    means = zip(row.result.track.headline, [row.score.mean, *row.means.values()], strict=True)
    order = [math.inf if mean is None or math.isnan(mean) else -metric.sign * mean for metric, mean in means]
    return not row.rank, order, row.result.name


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


def _deviation(result: LearnerResult, tasks: list[str], metric: Metric) -> float | None:
    if any(result.task(task).mean(metric.name) is None for task in tasks):
        return None
    ran = [present(result.tasks[task].by_world(metric.name)) for task in tasks if task in result.tasks]
    return deviation(ran, n_not_run=len(tasks) - len(ran))


def _can_rank(result: LearnerResult, tasks: list[str]) -> bool:
    is_fair = all(result.task(task).can_rank for task in tasks)
    return is_fair and result.kind == "ranked" and result.track.ranked_by.better is not None


def _ranks(results: list[LearnerResult], tasks: list[str]) -> dict[LearnerResult, tuple[int, int]]:
    """A learner is placed above another only where the interval of their difference leaves out zero."""
    best = dict.fromkeys(results, 1)
    worst = dict.fromkeys(results, len(results))
    for one, other in combinations(results, 2):
        metric = one.track.ranked_by
        gaps = [_samples(one, other, task) for task in tasks if task in one.tasks or task in other.tasks]
        gap = difference_interval(gaps, metric, n_not_run=len(tasks) - len(gaps))
        if gap.low > 0 or gap.high < 0:
            first_wins = gap.mean * metric.sign > 0
            worst[one if first_wins else other] -= 1
            best[other if first_wins else one] += 1
    return {result: (best[result], worst[result]) for result in results}


def _samples(one: LearnerResult, other: LearnerResult, task: str) -> Array:
    return samples(_gaps(one, other, task), [one.task(task), other.task(task)])


def _gaps(one: LearnerResult, other: LearnerResult, task: str) -> Array:
    """Return `one` minus `other` on each shared world. A learner that did not run the task fails them all."""
    n_shared = min(len(result.tasks[task].scores) for result in (one, other) if task in result.tasks)
    return present(one.task(task).scores[:n_shared] - other.task(task).scores[:n_shared])
