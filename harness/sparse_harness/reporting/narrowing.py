"""Cuts learners' results down to some tasks and worlds."""

from collections.abc import Sequence
from dataclasses import replace

from sparse_envs.arguments import check_count
from sparse_harness.errors import UsageError, unknown
from sparse_harness.reporting.results import LearnerResult
from sparse_harness.reporting.task_result import TaskResult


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


def _first_worlds(task: TaskResult, n_worlds: int | None) -> TaskResult:
    if n_worlds is None:
        return task
    records = [record for record in task.records if record.world < n_worlds]
    return replace(task, records=records, n_repeats=task.n_repeats[:n_worlds])
