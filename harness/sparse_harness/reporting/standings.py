"""Sets the learners of one track against each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from sparse_harness.errors import UsageError, unknown
from sparse_harness.records import Record
from sparse_harness.reporting.intervals import Estimate, Resampled, across_tasks, resample
from sparse_harness.reporting.results import LearnerResult, TaskResult, gather
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.track import Track


@dataclass(frozen=True)
class Standing:
    """A learner's row. Its means are over all tasks of the board, and one that it did not run is failed.

    Attributes:
        score: of the metric that the track ranks by.
        means: of the track's other headline metrics, by name.
        rank: the best and the worst place that paired intervals allow, or None for an unranked row.
    """

    result: LearnerResult
    score: Estimate
    means: dict[str, float]
    rank: tuple[int, int] | None


@dataclass(frozen=True)
class Difference:
    """One learner's score minus another's, on the worlds that both were to run."""

    overall: Estimate
    tasks: dict[str, Estimate]
    n_worlds: int


@dataclass(frozen=True)
class Board:
    """The rows of one track: ranked learners from the best down, and then the others."""

    track: Track
    tasks: list[str]
    rows: list[Standing]

    def differences(self, against: str) -> dict[str, Difference]:
        """Compare each learner with the one named, if it is on this board and they share a task."""
        results = {row.result.name: row.result for row in self.rows}
        if (base := results.pop(against, None)) is None:
            return {}
        differences = {}
        for name, result in results.items():
            if result.records[0].key != base.records[0].key:
                raise UsageError(
                    f"{name!r} and {against!r} ran with different keys, so on different worlds, and "
                    "cannot be paired. Run both with one --key."
                )
            if pairs := [
                (result.tasks[task], base.tasks[task]) for task in base.tasks if task in result.tasks
            ]:
                paired = {one.name: _paired(one, other) for one, other in pairs}
                differences[name] = Difference(
                    across_tasks(list(paired.values())),
                    {task: difference.estimate() for task, difference in paired.items()},
                    sum(min(len(one.scores), len(other.scores)) for one, other in pairs),
                )
        return differences


def make_boards(records: Iterable[Record], against: str | None = None) -> list[Board]:
    """Return a board for each track among the records, which must hold the learner `against`."""
    results = gather(records)
    if not results:
        raise UsageError("There are no records to report. `sparse-envs run` makes them.")
    if against is not None and against not in (names := {result.name for result in results}):
        raise unknown("learner in these records named", against, names)
    tracks = ([result for result in results if result.track is track] for track in TRACKS.values())
    return [make_board(members) for members in tracks if members]


def make_board(results: list[LearnerResult]) -> Board:
    track = results[0].track
    tasks = list(dict.fromkeys(task for result in results for task in result.tasks))
    # Two worlds, so that a task which was not run is a certain failure, and not an unknown.
    not_run = {task: TaskResult(task, track, [], np.ones(2)) for task in tasks}
    filled = {result: list((not_run | result.tasks).values()) for result in results}
    ranks = _ranks({result: row for result, row in filled.items() if result.kind == "ranked"})
    rows = [
        Standing(
            result,
            across_tasks([task.resampled for task in row]),
            {m.name: fmean(task.by_world(m.name).mean() for task in row) for m in track.headline[1:]},
            ranks.get(result),
        )
        for result, row in filled.items()
    ]
    return Board(track, tasks, sorted(rows, key=_place))


def _place(row: Standing) -> tuple[bool, list[float], str]:
    means = zip(row.result.track.headline, [row.score.mean, *row.means.values()], strict=True)
    return not row.rank, [-metric.sign * mean for metric, mean in means], row.result.name


def _ranks(rows: dict[LearnerResult, list[TaskResult]]) -> dict[LearnerResult, tuple[int, int]]:
    """A learner is placed above another only where the interval of their difference leaves out zero."""
    best, worst = dict.fromkeys(rows, 1), dict.fromkeys(rows, len(rows))
    for one, other in combinations(rows, 2):
        gap = across_tasks([_paired(*pair) for pair in zip(rows[one], rows[other], strict=True)])
        if gap.low > 0 or gap.high < 0:
            winner, loser = (one, other) if gap.low * one.track.ranked_by.sign > 0 else (other, one)
            worst[winner] -= 1
            best[loser] += 1
    return {result: (best[result], worst[result]) for result in rows}


def _paired(one: TaskResult, other: TaskResult) -> Resampled:
    if len(one.scores) == len(other.scores) or not (one.records and other.records):
        return one.resampled.minus(other.resampled)
    n_shared = min(len(one.scores), len(other.scores))
    return resample(one.scores[:n_shared] - other.scores[:n_shared], one.name)
