"""What the records of an entry must satisfy."""

import json
import re
from collections import Counter

from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record
from sparse_harness.reporting.statistics.results import LearnerResult, gather
from sparse_harness.tasks.task import PUBLIC_KEY, Suite, Task
from sparse_harness.text import MAX_NAME_LENGTH
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.trial import OUTSIDE, REFERENCES

_WITHHELD = re.compile(r'"<(hidden|path) [0-9a-f]+>')
_ENTRY_POINT = re.compile(r"\w[\w.]*:[\w.]+|\w[\w .+-]*\.py:[\w.]+")


def check_records(records: list[Record], suite: Suite) -> LearnerResult:
    """Return the result of one learner's complete runs of a suite's public worlds, or say why not."""
    if not records:
        raise UsageError("There are no records. `sparse-envs run` makes them.")
    if len(names := sorted({record.learner for record in records})) > 1:
        raise UsageError(f"The records are of {len(names)} learners, {names!r:.200}. Submit one at a time.")
    run, count = Counter(record.run for record in records).most_common(1)[0]
    if count > 1:
        raise UsageError(
            f"The records are duplicated: {run.task!r}, world {run.world}, repeat {run.repeat} appears "
            f"{count} times. Give each run once."
        )
    _check_learner(records[0])
    tasks = {task.name: task for task in suite.tasks}
    for record in records:
        if record.task not in tasks or record.world >= suite.n_worlds:
            raise UsageError(
                f"{record.task!r}, world {record.world} is not in the suite {suite.name}. Run it with "
                f"--suite {suite.name}, no --task or --worlds, and a new --out."
            )
        _check_run(record, tasks[record.task])
    (result,) = gather(records)
    _check_revision(result)
    _check_complete(result, suite)
    return result


def _check_learner(record: Record) -> None:
    name = record.learner
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"The name {name!r:.60} is not one line of 1 to {MAX_NAME_LENGTH} characters.")
    if _WITHHELD.search(json.dumps(record.settings)):
        raise UsageError(
            "A setting is a secret or an absolute path, which records withhold, so nobody could rerun it. "
            "Give a path relative to the code."
        )
    if record.entry_point in REFERENCES:
        return
    if record.entry_point == OUTSIDE:
        raise UsageError("Nobody could rerun features from outside code. An entry needs a learner's runs.")
    if record.entry_point.startswith("__main__:") or not _ENTRY_POINT.fullmatch(record.entry_point):
        raise UsageError(
            f"Nobody could rerun the entry point {record.entry_point!r:.120}. Save the learner in a file or "
            "a module, and run it from there."
        )


def _check_run(record: Record, task: Task) -> None:
    where = f"{record.task}, world {record.world}"
    if record.point:
        raise UsageError(f"{where} is part of a sweep. Do the chosen setting's runs with `sparse-envs run`.")
    if record.lacked:
        raise UsageError(f"{where} lacked a package. {record.lacked} Then repeat the command.")
    if record.key != PUBLIC_KEY:
        raise UsageError(
            f"{where} ran with the key {record.key!r:.60}, not the public one. Run without --key."
        )
    if (record.task_hash, record.track, record.rank_by) != (task.hash, task.track, task.rank_by):
        raise UsageError(f"{where} ran on another definition of the task. Run the shipped suite.")
    if record.budget != task.budget:
        raise UsageError(
            f"{where} ran with budget = {record.budget}, not the task's {task.budget}. Run the shipped suite."
        )
    for limit in ("time_limit_s", "memory_limit_mb"):
        if record[limit] < getattr(task, limit):
            raise UsageError(
                f"{where} ran with {limit} = {record[limit]}, below the task's {getattr(task, limit)}. Run "
                "the suite with its own limits, or with larger ones for an unranked row."
            )
    if fault := _contradiction(record, task):
        raise UsageError(
            f"The record of {where} contradicts itself: {fault}. Submit the file as it was written."
        )


def _contradiction(record: Record, task: Task) -> str | None:
    if record.steps > record.budget:
        return "it has more steps than its budget"
    if record.ranked != ((record.time_limit_s, record.memory_limit_mb) == task.limits):
        return (
            f"it is marked {'ranked' if record.ranked else 'unranked'}, with time_limit_s = "
            f"{record.time_limit_s} and memory_limit_mb = {record.memory_limit_mb}"
        )
    return TRACKS[task.track].contradiction(dict(record), task)


def _check_revision(result: LearnerResult) -> None:
    if len(result.revisions) > 1:
        raise UsageError(
            f"The records mix revisions {' and '.join(map(str, result.revisions))} of the scores. Do all the "
            "runs with one release, with --rerun all or a new --out."
        )
    if result.revisions[0] > result.track.revision:
        raise UsageError(
            f"The records have revision {result.revisions[0]} of the scores, and this release knows up to "
            f"{result.track.revision}. Upgrade sparse-envs."
        )


def _check_complete(result: LearnerResult, suite: Suite) -> None:
    n_repeats = int(max(task.n_repeats.max() for task in result.tasks.values()))
    n_runs = len(suite.tasks) * suite.n_worlds * n_repeats
    if n_missing := n_runs - len(result.records):
        counts = Counter(record.task for record in result.records)
        short = [task.name for task in suite.tasks if counts[task.name] < suite.n_worlds * n_repeats]
        raise UsageError(
            f"The suite {suite.name} is incomplete: {n_missing} of its {n_runs} runs are missing, in "
            f"{', '.join(short)}. Finish the run with --suite {suite.name}, or give every shard."
        )
    if result.n_missing:
        raise UsageError(
            f"The records are incomplete: {result.n_missing} runs that their command planned are missing. "
            f"Run it with --suite {suite.name} alone, and a new --out."
        )
