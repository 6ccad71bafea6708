"""The results file of a running command. A record is on disk before the run counts as finished."""

import errno
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sparse_harness.errors import UsageError
from sparse_harness.records import Record, RunId, changed_source, parse_records, run_file, runs_folder
from sparse_harness.running.lock import locked
from sparse_harness.running.planning.job import Result
from sparse_harness.running.planning.plan import Plan
from sparse_harness.running.planning.provenance import public_settings
from sparse_harness.running.source_list import SourceList
from sparse_harness.seeds import digest
from sparse_harness.settings import setting_changes


class Store:
    """A results file that this command alone may write. Get one from `open_stores`.

    Attributes:
        path: the file.
        finished: the runs that it held when it was opened.
        scored: those of them that had a model to score.
        extra_sources: those of all these runs together.
    """

    def __init__(self, path: Path, plan: Plan, rerun: str | None, check_lock: Callable[[], None]) -> None:
        self.finished: set[RunId] = set()
        self.scored: set[RunId] = set()
        self.extra_sources: dict[str, str] = {}
        self.path = path
        self._check_lock = check_lock
        self._sources = SourceList(path, plan.learner_folder)
        if path.exists():
            self._resume(plan, rerun)

    def append(self, record: Record, result: Result, source_paths: Iterable[str]) -> None:
        """Keep a run. Its record goes last, so that a record always has its files.

        Args:
            record: becomes the file's last line.
            result: holds the run's output, arrays and model, which go into the folder beside the file.
            source_paths: where the record's `extra_sources` lie, seen from the learner's folder.

        Raises:
            UsageError: if the file cannot be written, or its lock is lost. It then ends with a whole record.
        """
        self._check_lock()
        with _writing(self.path):
            self._sources.add(source_paths)
            for suffix, content in {
                ".log": result.output,
                ".npz": result.arrays,
                ".pkl": result.model,
            }.items():
                file = run_file(self.path, record.run, suffix)
                file.unlink(missing_ok=True)
                if content:
                    file.write_bytes(content)
            self._extend(record.line())

    def _extend(self, data: bytes) -> None:
        size = self.path.stat().st_size if self.path.exists() else 0
        try:
            with self.path.open("ab") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(self.path, size)
            raise

    def _resume(self, plan: Plan, rerun: str | None) -> None:
        """Check that the file holds this plan's learner, and take out the runs that are to be done again."""
        planned = set(plan.runs())
        same_limits = set()
        replaced = set()
        last = b"\n"
        settings = public_settings(plan.settings)
        hashes = self._sources.current_hashes()
        for record, line in self._lines():
            last = line
            if record is None:
                continue
            if record.learner != plan.name:
                raise UsageError(
                    f"{self.path} holds runs of {record.learner!r}, not {plan.name!r}. Use another --out."
                )
            change = _change(record, plan, settings, hashes)
            if change is not None and rerun != "all":
                raise UsageError(
                    f"{self.path} holds runs with {change}. Use another --out or --name, or --rerun all to "
                    "set them aside and start again."
                )
            if change or (record.run in planned and (rerun == "all" or (rerun and record.failed))):
                replaced.add(record.run)
                continue
            self.finished.add(record.run)
            if record.status == "ok":
                self.scored.add(record.run)
            self.extra_sources |= record.extra_sources
            if record.run in planned:
                limits = record.time_limit_s, record.memory_limit_mb
                same_limits.add(limits == plan.limited(record.task).limits)
        if same_limits == {False} and rerun is None:
            raise UsageError(
                f"{self.path} holds runs with other limits. Use another --out, or --rerun failed or "
                "--rerun all to do runs again with these."
            )
        if replaced or not last.endswith(b"\n"):
            self._rewrite(replaced)

    def _rewrite(self, replaced: set[RunId]) -> None:
        """Swap in a copy without `replaced` or a torn last line. The replaced records are kept beside it."""
        folder = runs_folder(self.path)
        draft = folder / "draft.jsonl"
        aside: list[bytes] = []
        with draft.open("wb") as file:
            for record, line in self._lines():
                if record is not None:
                    (aside.append if record.run in replaced else file.write)(line.rstrip() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        if aside:
            backups = (folder / f"replaced-{number}.jsonl" for number in itertools.count(1))
            next(backup for backup in backups if not backup.exists()).write_bytes(b"".join(aside))
        draft.replace(self.path.resolve())

    def _lines(self) -> Iterator[tuple[Record | None, bytes]]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                yield next(parse_records([line], str(self.path), number), None), line


@contextmanager
def open_stores(plans: Mapping[Path, Plan], rerun: str | None, lock: Path) -> Iterator[list[Store]]:
    """Lock results files and resume them.

    Args:
        plans: what the command asks for, by file. A file need not exist, but must agree with its plan.
        rerun: `"failed"` or `"all"`, to take those of the plans' runs out of the files.
        lock: the path whose lock stands for them all.

    Raises:
        UsageError: if the lock is in use, or a file cannot be written or differs from its plan.
    """
    for path in dict.fromkeys([*plans, lock]):
        if path in plans and path.exists() and not path.is_file():
            raise UsageError(
                f"{path} is not a file. Give --out the name of a results file, such as runs.jsonl."
            )
        with _writing(path):
            runs_folder(path).mkdir(parents=True, exist_ok=True)
    with locked(lock) as check_lock:
        stores = []
        for path, plan in plans.items():
            with _writing(path):
                stores.append(Store(path, plan, rerun, check_lock))
        yield stores


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " The finished runs are kept: make room, and repeat the command." if full else ""
        raise UsageError(f"Cannot write {path}: {error.strerror}.{advice}") from None


def _change(record: Record, plan: Plan, settings: dict[str, Any], hashes: dict[str, str]) -> str | None:
    """Say how a record's identity differs from the plan's, if it does."""
    task = plan.tasks.get(record.task)
    if record.source_hash != plan.learner.source_hash:
        return "another version of the learner's source"
    if file := changed_source(record, hashes):
        return f"another version of {file!r}"
    if digest(record.settings) != digest(settings):
        return f"other settings ({setting_changes(record.settings, settings)})"
    if record.key != plan.key:
        return f"the key {record.key!r}"
    if record.track != next(iter(plan.tasks.values())).track:
        return f"scores of the {record.track} track"
    if task is not None and record.task_hash != task.hash:
        return f"another definition of the task {record.task!r}"
    return None
