"""Sorts records by learner and task, and works out which runs were planned, so that missing ones count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, islice
from statistics import fmean

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError, unknown
from sparse_harness.records.record import Record, first_change
from sparse_harness.reporting.statistics.task_result import TaskResult, lacking_scores
from sparse_harness.tasks.task import MAX_RUNS, MAX_WORLDS
from sparse_harness.text import setting_changes
from sparse_harness.tracks.registry import track_of
from sparse_harness.tracks.track import Track, Trait
from sparse_harness.tracks.trial import ORACLE, OUTSIDE, REFERENCES

CONTROLS = "sparse_baselines.controls:"
_IDENTITY = ("entry_point", "settings", "source_hash", "key")
# The names that are known of each suite whose records do not list its tasks, by its name and its size.
LongSuites = dict[tuple[str | None, int], list[str]]


@dataclass(frozen=True, eq=False)
class LearnerResult:
    """One learner's runs on one track, without duplicates.

    Attributes:
        published: it is a shipped entry, which did not choose the tasks that it is shown on.
    """

    name: str
    track: Track
    records: list[Record]
    tasks: dict[str, TaskResult]
    n_duplicates: int
    published: bool = False

    def task(self, name: str) -> TaskResult:
        """Return its runs of a task. One that it was not run on has a single run, which is missing.

        A published entry could not have run it, so there the scores are unknown.
        """
        if name in self.tasks:
            return self.tasks[name]
        lacking = None if self.published else lacking_scores(self.track, self.records)
        return TaskResult(name, self.track, [], np.ones(1), lacking)

    def answer(self, trait: Trait, task: str | None = None) -> str | None:
        """Say whether its scored runs, or those of one task, have a trait: `yes`, `no`, `some` or None."""
        records = self.records if task is None else self.tasks[task].records
        answers = {trait.of_run(vars(record)) for record in records if record.status == "ok"} - {None}
        if len(answers) != 1:
            return "some" if answers else None
        return "yes" if answers.pop() else "no"

    @cached_property
    def revisions(self) -> list[int]:
        """The revisions of the scores among its records, from the oldest."""
        return sorted({record.score_revision for record in self.records})

    @property
    def n_runs(self) -> int:
        """The number of runs that were planned."""
        return sum(task.n_runs for task in self.tasks.values())

    @property
    def n_missing(self) -> int:
        """The number of planned runs that have no record."""
        return self.n_runs - len(self.records)

    @property
    def n_failed(self) -> int:
        """The number of runs in which something went wrong."""
        return sum(record.failed for record in self.records)

    @property
    def cpu_time_s(self) -> float | None:
        """The mean over the runs that it attempted. That of outside code is unknown."""
        times = [record.cpu_time_s for record in self.records if record.status != "unsupported"]
        return fmean(times) if times and self.records[0].entry_point != OUTSIDE else None

    @property
    def limits(self) -> tuple[float, int]:
        """The most seconds and the most megabytes that any of its runs was allowed."""
        return max(r.time_limit_s for r in self.records), max(r.memory_limit_mb for r in self.records)

    @property
    def kind(self) -> str:
        """`ranked`, or why not: `oracle`, `reference`, `control` or `unranked`."""
        entry_point = self.records[0].entry_point
        if entry_point in REFERENCES:
            return ORACLE if entry_point == ORACLE else "reference"
        if entry_point.startswith(CONTROLS):
            return "control"
        return "ranked" if all(record.ranked for record in self.records) else "unranked"


def gather(records: Iterable[Record], metric: str | None = None) -> list[LearnerResult]:
    """Group the records of any number of files or shards. Of two records of one run, the later counts.

    A track is led by `metric` if it has it. Otherwise it ranks by the score that its records' suites ask for,
    or by its own if they disagree.

    Raises:
        UsageError: if one name stands for two learners or two tasks, or no track has `metric`.
    """
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    definitions: dict[tuple[str, str], Record] = {}
    rankings: dict[str, set[str | None]] = defaultdict(set)
    for record in records:
        rankings[record.track].add(record.rank_by)
        groups[record.track, record.label].append(record)
        first = definitions.setdefault((record.track, record.task), record)
        if first.task_hash != record.task_hash:
            advice = "Report them apart, or give the changed task a new name."
            raise UsageError(
                f"The task {record.task!r} has two definitions, in runs of {first.label!r} and of "
                f"{record.label!r}. {'Report a sweep by its folder.' if record.point else advice}"
            )
    suites = _long_suites(record for group in groups.values() for record in group)
    tracks = {
        name: track_of(name, asked.pop() if len(asked) == 1 else None) for name, asked in rankings.items()
    }
    if metric is not None and tracks:
        tracks = led_by(metric, tracks)
    return [learner_result(group, tracks[name], suites) for (name, _), group in groups.items()]


def led_by(metric: str, tracks: dict[str, Track]) -> dict[str, Track]:
    """Put the metric of this name first in those of the `tracks` that have it.

    Raises:
        UsageError: if none has it, or it cannot be averaged.
    """
    known = {name: each for track in tracks.values() for name, each in track.metrics.items()}
    if metric not in known:
        raise unknown("metric of these runs called", metric, [name for name in known if known[name].has_mean])
    if not known[metric].has_mean:
        raise UsageError(f"{metric} is not a number, so it has no mean. Read it from the records.")
    return {
        name: track.led_by(track.metrics[metric]) if metric in track.metrics else track
        for name, track in tracks.items()
    }


def learner_result(given: list[Record], track: Track, suites: LongSuites) -> LearnerResult:
    """Sort the records of one learner by task, or raise `UsageError` if they are of two after all."""
    first = given[0]
    for field in _IDENTITY:
        expected = first[field]
        if other := next((record for record in given if record[field] != expected), None):
            values = f"{expected!r:.200} against {other[field]!r:.200}"
            if field == "settings":
                values = setting_changes(expected, other.settings)
            raise UsageError(
                f"The runs named {first.learner!r} differ in {field} ({values}). Keep them apart, or run "
                "each with its own --name."
            )
    _refuse_mixed_sources(given)
    records = [record for _, record in sorted({record.run: record for record in given}.items())]
    by_task = defaultdict(list)
    for record in records:
        by_task[record.task].append(record)
    lacking = lacking_scores(track, records)
    tasks = {}
    for name, n_repeats in _planned_repeats(given, suites).items():
        tasks[name] = TaskResult(name, track, by_task[name], n_repeats, lacking)
    return LearnerResult(first.label, track, records, tasks, len(given) - len(records))


def refuse_mixed_revisions(results: list[LearnerResult]) -> None:
    """Raise a `UsageError` if these results of one learner have several revisions of the scores."""
    revisions = sorted({revision for result in results for revision in result.revisions})
    if len(revisions) > 1:
        raise UsageError(
            f"The runs named {results[0].records[0].learner!r} mix revisions "
            f"{' and '.join(map(str, revisions))} of the scores, which cannot share a mean. Report them "
            "apart, or repeat the older runs' command with --rerun all."
        )


def narrowed(
    results: list[LearnerResult], tasks: Sequence[str] | None, worlds: int | None
) -> list[LearnerResult]:
    """Keep only `tasks`, and the first `worlds` of each. None keeps all. A learner with no record left goes.

    Raises:
        UsageError: for a task that no learner was to run, a bad number, or if no record is left at all.
    """
    known = dict.fromkeys(task for result in results for task in result.tasks)
    wanted = dict.fromkeys([tasks] if isinstance(tasks, str) else tasks or known)
    for task in wanted:
        if task not in known:
            raise unknown("task in these records named", task, known)
    try:
        n_worlds = None if worlds is None else check_count("worlds", worlds, 1)
    except ValueError as error:
        raise UsageError(str(error)) from None
    kept = []
    for result in results:
        own = {name: _first_worlds(task, n_worlds) for name, task in result.tasks.items() if name in wanted}
        records = [record for name in sorted(own) for record in own[name].records]
        if records:
            kept.append(replace(result, records=records, tasks=own))
    if not kept:
        raise UsageError("These files have no record of those tasks and worlds. Finish the runs first.")
    return kept


def _refuse_mixed_sources(records: list[Record]) -> None:
    if change := first_change(records):
        raise UsageError(
            f"The runs named {records[0].learner!r} used different versions of {change}. Keep them apart, "
            "or run each with its own --name."
        )


def _first_worlds(task: TaskResult, n_worlds: int | None) -> TaskResult:
    if n_worlds is None:
        return task
    records = [record for record in task.records if record.world < n_worlds]
    return replace(task, records=records, n_repeats=task.n_repeats[:n_worlds])


def _long_suites(records: Iterable[Record]) -> LongSuites:
    """Collect from the records of all learners the tasks of each suite that is too long to be listed."""
    names: dict[tuple[str | None, int], dict[str, None]] = defaultdict(dict)
    for record in records:
        if record.n_planned_tasks:
            names[record.suite, record.n_planned_tasks][record.task] = None
    return {suite: list(tasks) for suite, tasks in names.items()}


def _planned_repeats(records: list[Record], suites: LongSuites) -> dict[str, Array]:
    """Return, for each task, the `(n_worlds,)` numbers of runs that any of the commands asked for.

    Args:
        records: those of one learner.
        suites: from `_long_suites`. A task of one that no record names is called "(missing task N)".

    Raises:
        UsageError: if the records plan more than a command can.
    """
    sizes = defaultdict(list)
    for tasks, n_worlds, n_repeats in _plans(records, suites):
        if n_worlds > MAX_WORLDS or n_repeats > MAX_RUNS:
            raise _too_many(records[0], f"{MAX_WORLDS:,} worlds or {MAX_RUNS:,} repeats")
        for task in tasks if n_worlds and n_repeats else ():
            sizes[task].append((n_worlds, n_repeats))
    planned: dict[str, Array] = {task: np.zeros(max(pairs)[0]) for task, pairs in sizes.items()}
    for task, pairs in sizes.items():
        for n_worlds, n_repeats in pairs:
            planned[task][:n_worlds] = planned[task][:n_worlds].clip(min=n_repeats)
    return planned


def _plans(records: list[Record], suites: LongSuites) -> list[tuple[tuple[str, ...], int, int]]:
    """Return the distinct plans, each as its tasks and its numbers of worlds and of repeats."""
    plans = dict.fromkeys((tuple(r.planned_tasks), r.planned_worlds, r.planned_repeats) for r in records)
    for r in records:
        if r.task not in r.planned_tasks or r.world >= r.planned_worlds or r.repeat >= r.planned_repeats:
            plans[(r.task,), r.world + 1, r.repeat + 1] = None
    named = list(dict.fromkeys(task for tasks, _, _ in plans for task in tasks))
    unlisted = dict.fromkeys(
        (r.suite, r.n_planned_tasks, r.planned_worlds, r.planned_repeats) for r in records
    )
    for suite, n_tasks, n_worlds, n_repeats in unlisted:
        if not n_tasks:
            continue
        if n_tasks * max(n_worlds, 1) > MAX_RUNS:
            raise _too_many(records[0], f"{MAX_RUNS:,} runs")
        # Its tasks that an earlier command finished have no record of this one, and are not missing.
        known = dict.fromkeys([*suites[suite, n_tasks], *named])
        unknown = (f"(missing task {number})" for number in count(1))
        plans[tuple(islice(chain(known, unknown), n_tasks)), n_worlds, n_repeats] = None
    return list(plans)


def _too_many(record: Record, limit: str) -> UsageError:
    return UsageError(f"The records of {record.learner!r} plan over {limit}, which no command can.")
