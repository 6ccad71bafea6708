"""Resumes a results file: checks that its runs are those of the command's learner, and adds the new ones."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sparse_harness.errors import UsageError
from sparse_harness.files import write_whole
from sparse_harness.records.lock import locked
from sparse_harness.records.record import Record, RunId, account, change_in
from sparse_harness.records.results_file import (
    append_run,
    load_records,
    runs_folder,
    set_aside,
    writing_results,
)
from sparse_harness.running.job import Result
from sparse_harness.running.learners.packages import installed_versions
from sparse_harness.running.learners.sources import file_hash, relative_path, source_label
from sparse_harness.running.plan import Plan
from sparse_harness.running.provenance import public_settings
from sparse_harness.text import digest, setting_changes
from sparse_harness.tracks.registry import TRACKS


class Store:
    """A results file that this command alone may write. Get one from `open_stores`.

    Attributes:
        path: the file.
        finished: the runs that it held when it was opened.
        scored: those of them that had a model to score.
        used: the account of all these runs together.
    """

    def __init__(
        self, path: Path, plan: Plan, rerun: str | None, check_lock: Callable[[], None], *, runs_here: bool
    ) -> None:
        self.finished: set[RunId] = set()
        self.scored: set[RunId] = set()
        self.used: dict[str, str] = {}
        self.path = path
        self._check_lock = check_lock
        self._places = _Places(path, plan, runs_here=runs_here)
        if path.exists():
            self._resume(plan, rerun)

    def append(self, record: Record, result: Result, source_paths: Iterable[str]) -> None:
        """Keep a run.

        Args:
            record: becomes the file's last line.
            result: holds the run's output, arrays and model, which go into the folder beside the file.
            source_paths: where the files that the run found lie, seen from the learner's folder.

        Raises:
            UsageError: if the file cannot be written, or its lock is lost. It then ends with a whole record.
        """
        self._check_lock()
        with writing_results(self.path):
            self._places.add(source_paths, result.used.folders)
            append_run(self.path, record, result.output, result.arrays, result.model)

    def _resume(self, plan: Plan, rerun: str | None) -> None:
        """Check that the file holds this plan's learner, and take out the runs that are to be done again."""
        planned = set(plan.runs())
        same_limits = set()
        replaced = set()
        settings = public_settings(plan.settings)
        for record in load_records(self.path):
            if record.learner != plan.name:
                raise UsageError(
                    f"{self.path} holds runs of {record.learner!r}, not {plan.name!r}. Use another --out."
                )
            change = _change(record, plan, settings, self._places.account_for(record))
            if change is not None and rerun != "all":
                raise UsageError(
                    f"{self.path} holds runs with {change}. Use another --out or --name, or --rerun all to "
                    "set them aside and start again."
                )
            is_due = record.lacked or rerun == "all" or (rerun and record.failed)
            if change or (record.run in planned and is_due):
                replaced.add(record.run)
                continue
            self.finished.add(record.run)
            if record.status == "ok":
                self.scored.add(record.run)
            self.used |= record.used
            if record.run in planned:
                limits = record.time_limit_s, record.memory_limit_mb
                same_limits.add(limits == plan.limited(record.task).limits)
        if same_limits == {False} and rerun is None:
            raise UsageError(
                f"{self.path} holds runs with other limits. Use another --out, or --rerun failed or "
                "--rerun all to do runs again with these."
            )
        set_aside(self.path, replaced, self.finished)


class _Places:
    """Where a results file's runs found their files and packages, so that a change is seen before any run.

    Records name no folder, so the paths are listed beside the file, as they lead from the learner's folder.
    """

    def __init__(self, results: Path, plan: Plan, *, runs_here: bool) -> None:
        self._file = runs_folder(results) / "sources.txt"
        self._plan = plan
        self._runs_here = runs_here
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        self._paths = set(map(os.fsdecode, lines))
        self._folders: list[str] = []
        self._hashes = dict(plan.sent_files)
        self._versions: dict[str, str] = {}
        self._other_versions: dict[str, str] = {}
        self._sought: set[str] = set()
        for path in sorted(self._paths):
            place = plan.learner_folder / path
            with suppress(OSError, ValueError):
                if place.is_dir():
                    self._folders.append(str(place))
                else:
                    self._hashes[source_label(path)] = file_hash(place)

    def add(self, files: Iterable[str], folders: set[str]) -> None:
        """List the `files`, and those of the packages' `folders` that only the learner itself searches."""
        hidden = set() if self._plan.learner.interpreter else folders - set(self._plan.learner.search_path)
        paths = self._paths | {*files, *(relative_path(each, self._plan.learner_folder) for each in hidden)}
        if paths != self._paths:
            write_whole(self._file, b"".join(os.fsencode(path) + b"\n" for path in sorted(paths)))
            self._paths = paths

    def account_for(self, record: Record) -> dict[str, str]:
        """Return the present hashes and versions of all that a run used, as far as this machine has them."""
        if self._runs_here and (names := record.dependencies.keys() - self._sought):
            self._versions |= installed_versions(names, [*self._folders, *self._plan.learner.search_path])
            self._sought |= names
        other = self._plan.learner.interpreter
        if other and (names := record.interpreter.keys() - self._other_versions.keys()):
            self._other_versions |= installed_versions(names, list(other.folders)) | {"python": other.version}
        return account(self._plan.learner.source_hash, self._hashes, self._versions, self._other_versions)


@contextmanager
def open_stores(
    plans: Mapping[Path, Plan], rerun: str | None, lock: Path, *, runs_here: bool = True
) -> Iterator[list[Store]]:
    """Lock results files and resume them.

    Args:
        plans: what the command asks for, by file. A file need not exist, but must agree with its plan.
        rerun: `"failed"` or `"all"`, to take those of the plans' runs out of the files.
        lock: the path whose lock stands for them all.
        runs_here: whether the runs will use this machine's packages, and not a cluster's.

    Raises:
        UsageError: if the lock is in use, or a file cannot be written or differs from its plan.
    """
    for path in dict.fromkeys([*plans, lock]):
        if path in plans and path.exists() and not path.is_file():
            raise UsageError(
                f"{path} is not a file. Give --out the name of a results file, such as runs.jsonl."
            )
        with writing_results(path):
            runs_folder(path).mkdir(parents=True, exist_ok=True)
    with locked(lock) as check_lock:
        stores = []
        for path, plan in plans.items():
            with writing_results(path):
                stores.append(Store(path, plan, rerun, check_lock, runs_here=runs_here))
        yield stores


def _change(record: Record, plan: Plan, settings: dict[str, Any], used: dict[str, str]) -> str | None:
    """Say how a record's identity differs from the plan's, if it does."""
    task = plan.tasks.get(record.task)
    track = TRACKS[next(iter(plan.tasks.values())).track]
    if record.track != track.name:
        return f"scores of the {record.track} track"
    if record.score_revision != track.revision:
        return f"revision {record.score_revision} of the scores, and today's is {track.revision}"
    if change := change_in(record.used, used):
        return f"another version of {change}"
    if digest(record.settings) != digest(settings):
        return f"other settings ({setting_changes(record.settings, settings)})"
    if record.key != plan.key:
        return f"the key {record.key!r}"
    if task is not None and record.task_hash != task.hash:
        return f"another definition of the task {record.task!r}"
    return None
