"""Works out from records which runs their commands asked for, so that missing ones can be counted."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count, islice

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record
from sparse_harness.tasks.task import MAX_RUNS, MAX_WORLDS

# The names that are known of each suite whose records do not list its tasks, by its name and its size.
LongSuites = dict[tuple[str | None, int], list[str]]


def long_suites(records: Iterable[Record]) -> LongSuites:
    """Collect from the records of all learners the tasks of each suite that is too long to be listed."""
    names: dict[tuple[str | None, int], dict[str, None]] = defaultdict(dict)
    for record in records:
        if record.n_planned_tasks:
            names[record.suite, record.n_planned_tasks][record.task] = None
    return {suite: list(tasks) for suite, tasks in names.items()}


def planned_repeats(records: list[Record], suites: LongSuites) -> dict[str, Array]:
    """Return, for each task, the `(n_worlds,)` numbers of runs that any of the commands asked for.

    Args:
        records: those of one learner.
        suites: from `long_suites`. A task of one that no record names is called "(missing task N)".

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
