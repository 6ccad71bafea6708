"""The report of a sweep: a row for each learner and point."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record
from sparse_harness.reporting.reports import Report
from sparse_harness.reporting.statistics.results import (
    LearnerResult,
    gather,
    narrowed,
    refuse_mixed_revisions,
)
from sparse_harness.reporting.statistics.standings import Board, scored_tasks, standing
from sparse_harness.reporting.tables.cells import headline_cell, interval, seconds
from sparse_harness.reporting.tables.export import flat_rows
from sparse_harness.reporting.tables.formats import Table
from sparse_harness.reporting.tables.notes import (
    absent_scores,
    deviation_notes,
    flattery_notes,
    mixed_revisions,
    recording_notes,
    run_faults,
)
from sparse_harness.sweeps.best import Best, Scored, find_best
from sparse_harness.sweeps.points import check_together, setting_part, task_part
from sparse_harness.text import digest, settings_text, value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LISTED = 5
# Ranks and limits are for a board. Most points change their tasks, which leaves them unranked.
_NOT_EXPORTED = ("kind", "rank_best", "rank_worst", "time_limit_s", "memory_limit_mb")


class Sweep(Report):
    """The report that `sweep` returns. Its `figure()` draws the curves against the first axis.

    Args:
        records: of any learners' sweeps over the same axes.
        metric, tasks, worlds: as in `report`.
        axes: their order; by default that of the first record.

    Attributes:
        records: all the runs. Each has its values in `point`.
        best: for each learner by name, the best values of its settings. It is empty if none is varied.

    Raises:
        UsageError: if there are no records of a sweep, or they are not of one comparison.
    """

    def __init__(
        self,
        records: Iterable[Record],
        *,
        metric: str | None = None,
        tasks: Sequence[str] | None = None,
        worlds: int | None = None,
        axes: Sequence[str] | None = None,
    ) -> None:
        self.records = [record for record in records if record.point]
        if not self.records:
            raise UsageError("There are no records of a sweep here. Name results files, or a sweep's folder.")
        check_together(self.records)
        self._axes = list(axes or self.records[0].point)
        results = narrowed(_gather_points(self.records, self._axes, metric), tasks, worlds)
        self._track = results[0].track
        self._tasks = list(dict.fromkeys(task for result in results for task in result.tasks))
        scored = scored_tasks(results, self._tasks)
        points = [Scored(r.records[0].learner, r.records[0].point, standing(r, scored)) for r in results]
        self._points = sorted(points, key=lambda each: (each.learner, [*map(_order, each.point.values())]))
        self._headline = Board(self._track, self._tasks, [each.row for each in points], [], []).headline
        self._drawn = self._headline[: None if metric is None else 1]
        self._best: dict[str, Best] = {}
        for learner in dict.fromkeys(each.learner for each in self._points):
            own = [each for each in self._points if each.learner == learner]
            refuse_mixed_revisions([each.row.result for each in own])
            if best := find_best(own, scored):
                self._best[learner] = best
        self.best = {learner: best.values for learner, best in self._best.items()}

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For each learner and point, a row for all tasks together and then one for each task."""
        rows = []
        for learner, point, row in self._points:
            is_best = self.best.get(learner) == setting_part(point)
            for cells in flat_rows(Board(self._track, self._tasks, [row], [], [])):
                kept = {name: cells[name] for name in cells if name not in (*_NOT_EXPORTED, "learner")}
                kept["best"] = is_best
                axes = {
                    f"point.{axis}" if axis in (*kept, "learner") else axis: point[axis] for axis in point
                }
                rows.append({"learner": learner} | axes | kept)
        return rows

    def figure(self) -> "Figure":
        """Draw a curve for each learner and each value of the later axes, with 95% intervals."""
        from sparse_harness.sweeps.curves import curves_figure  # matplotlib is slow to load.

        return curves_figure(self._points, self._drawn, self._tasks)

    def _tables(self) -> list[Table]:
        metric, *others = self._headline
        rows = [
            [
                learner,
                *map(value_text, point.values()),
                headline_cell(row, metric),
                interval(row.score, metric),
                *(headline_cell(row, other) for other in others),
                seconds(row.result.cpu_time_s),
            ]
            for learner, point, row in self._points
        ]
        scores = [metric.label, "95% CI", *(other.label for other in others), "CPU s/run"]
        header = ["learner", *self._axes, *scores]
        where = f"on {self._tasks[0]}" if len(self._tasks) == 1 else f"averaged over {len(self._tasks)} tasks"
        title = f"{metric.title} by {' and '.join(self._axes)}, {where}"
        if len({each.learner for each in self._points}) == 1:
            title += f", for {self._points[0].learner}"
            header, *rows = (cells[1:] for cells in (header, *rows))
        return [
            Table(title, header, rows, "l".ljust(len(header), "r"), deviation_notes(rows) + self._notes())
        ]

    def _notes(self) -> list[str]:
        notes = []
        for learner, (values, tied) in self._best.items():
            note = f"The best for {learner} is {settings_text(values)}."
            if tied:
                listed = "; ".join(map(settings_text, tied))
                others = listed if len(tied) <= _MAX_LISTED else f"{len(tied)} others"
                note += f" Paired 95% intervals do not separate it from {others}."
            notes.append(note)
        results = [each.row.result for each in self._points]
        for result in results:
            if faults := run_faults(result, self._tasks):
                notes.append(f"{result.name}: {'; '.join(faults)}.")
        shapes = {(task.name, len(task.scores)) for result in results for task in result.tasks.values()}
        if len(shapes) > len(self._tasks):
            notes.append("Some points have more worlds than others. Repeat their sweeps with one --worlds.")
        notes += recording_notes(results) + flattery_notes(results)
        return notes + absent_scores(results, self._tasks) + mixed_revisions(results)


def _gather_points(records: list[Record], axes: list[str], metric: str | None) -> list[LearnerResult]:
    """Gather each definition of the tasks apart, and all with one ranking and one order of the axes."""
    rankings = {record.rank_by for record in records}
    rank_by = rankings.pop() if len(rankings) == 1 else None
    groups = defaultdict(list)
    for record in records:
        update = {"rank_by": rank_by, "point": {axis: record.point[axis] for axis in axes}}
        groups[digest(task_part(record.point))].append(record.model_copy(update=update))
    return [result for group in groups.values() for result in gather(group, metric)]


def _order(value: Any) -> tuple[bool, float, str]:
    """Numbers go first, by size."""
    return (False, value, "") if isinstance(value, int | float) else (True, 0, value_text(value))
