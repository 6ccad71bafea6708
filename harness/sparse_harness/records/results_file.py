"""A results file, with the folder beside it that holds its runs' own files: reading it, and adding to it."""

import errno
import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from sparse_harness.errors import UsageError, unknown, version_fault
from sparse_harness.files import replacing, write_whole
from sparse_harness.records.record import SCHEMA_VERSION, Record, RunId
from sparse_harness.text import digest

_RUN_FILES = (".log", ".npz", ".pkl")


def load_records(path: str | PathLike[str]) -> list[Record]:
    """Read the results file `path`. A last line that an interrupted write left unfinished is skipped.

    Raises:
        UsageError: if the file cannot be read, or a line is not a record.
    """
    try:
        with open(path, "rb") as file:
            return list(parse_records(file, str(path)))
    except OSError as error:
        raise UsageError(f"Cannot read the results file {path}: {error.strerror}.") from None


def parse_records(lines: Iterable[bytes], origin: str) -> Iterator[Record]:
    """Parse lines of the results file `origin`, which keep their line ends.

    Raises:
        UsageError: for a line that is not a record, unless an interrupted write left it unfinished.
    """
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            yield Record.model_validate_json(line.decode("utf-8-sig", errors="replace"))
        except ValidationError as error:
            if _is_torn(line, error):
                return
            raise UsageError(f"Line {number} of {origin} is not a record ({_cause(line, error)}).") from None


def find_run(results: Path, task: str | None, world: int | None, repeat: int) -> Record:
    """Return the record of a run. None stands for the file's only task, and for the task's first world.

    Raises:
        UsageError: if the file cannot be read, or has no such run.
    """
    records = load_records(results)
    tasks = list(dict.fromkeys(record.task for record in records))
    if task is None and len(tasks) != 1:
        raise UsageError(f"{results} has runs of {len(tasks)} tasks, so name one: {', '.join(tasks):.200}.")
    task = tasks[0] if task is None else task
    runs = {(record.world, record.repeat): record for record in records if record.task == task}
    if not runs:
        raise unknown(f"task in {results} named", task, tasks)
    worlds = sorted({world for world, _ in runs})
    world = worlds[0] if world is None else world
    if world not in worlds:
        raise UsageError(
            f"{results} has no run of {task!r} on world {world!r}. It has {len(worlds)} world(s) of it, from "
            f"{worlds[0]} to {worlds[-1]}."
        )
    if (world, repeat) not in runs:
        repeats = sorted(number for index, number in runs if index == world)
        raise UsageError(f"{results} has no repeat {repeat} of {task!r} on world {world}. It has {repeats}.")
    return runs[world, repeat]


def run_stamp(record: Record) -> bytes:
    """Return the last bytes of a run's arrays and of its model, which tell them from any other run's."""
    identity = record.settings, record.source_hash, record.key, record.task_hash, record.run
    return f"\nsparse-envs run {digest(*identity)}\n".encode()


def read_run_file(results: str | PathLike[str], record: Record, suffix: str) -> bytes:
    """Return the content of a run's arrays (`.npz`) or model (`.pkl`).

    Raises:
        OSError: if the file cannot be read.
        UsageError: if it is not this run's. The files of records before version 3 do not say whose they are.
    """
    path = run_file(results, record.run, suffix)
    content = path.read_bytes()
    is_stamped = record.schema_version > 2 or re.search(rb"\nsparse-envs run \w+\n$", content[-64:])
    if is_stamped and not content.endswith(run_stamp(record)):
        raise UsageError(
            f"{path} is damaged, or belongs to another run. Put the right file back, or use --rerun all."
        )
    return content


def runs_folder(results: str | PathLike[str]) -> Path:
    """Return the folder beside a results file that holds its runs' own files."""
    return Path(f"{results}.runs")


def run_file(results: str | PathLike[str], run: RunId, suffix: str) -> Path:
    """Return where a run's output (`.log`), arrays (`.npz`) or model (`.pkl`) lie."""
    return runs_folder(results) / f"{slug(run.task)}-w{run.world}-r{run.repeat}{suffix}"


def slug(text: str) -> str:
    """Return a name that is safe as one part of a path on any system, and differs for different texts."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:60]
    if safe == text and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d|", safe):
        return safe
    return f"{safe or 'x'}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def append_run(results: Path, record: Record, output: bytes, arrays: bytes, model: bytes) -> None:
    """Keep a run, with those of its files that have any content. The caller holds the file's lock.

    Its record goes last, so that a record always has its files. After an `OSError` the file ends with a
    whole record.
    """
    stamp = run_stamp(record)
    # Unpickling stops before the stamp.
    contents = output, arrays and _with_comment(arrays, stamp), model and model + stamp
    for suffix, content in zip(_RUN_FILES, contents, strict=True):
        path = run_file(results, record.run, suffix)
        path.unlink(missing_ok=True)
        if content:
            path.write_bytes(content)
    size = results.stat().st_size if results.exists() else 0
    try:
        with results.open("ab") as file:
            file.write(record.line())
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        with suppress(OSError):
            os.truncate(results, size)
        raise


def set_aside(results: Path, runs: set[RunId], others: set[RunId]) -> None:
    """Move `runs` to a results file of their own, and drop a torn last line. The caller holds the lock.

    Args:
        others: the file's other runs.
    """
    _move_files(results, runs | others)  # A killed command may have left that undone.
    with results.open("rb") as file:
        file.seek(max(results.stat().st_size - 1, 0))
        if not runs and file.read() in (b"", b"\n"):
            return
    aside: list[bytes] = []
    with replacing(results) as kept:
        for line in results.read_bytes().split(b"\n"):
            for record in parse_records([line], str(results)):
                (aside.append if record.run in runs else kept.write)(line.rstrip() + b"\n")
        if aside:
            write_whole(_backup(results, 1), b"".join(aside))
    _move_files(results, others)


@contextmanager
def writing_results(path: Path) -> Iterator[None]:
    """Meanwhile, turn an `OSError` into a `UsageError` that names the results file."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " The finished runs are kept: make room, and repeat the command." if full else ""
        raise UsageError(f"Cannot write {path}: {error.strerror}.{advice}") from None


def _move_files(results: Path, in_file: set[RunId]) -> None:
    """Move the files of the runs that were last set aside to their records, unless that has been done."""
    backup = _backup(results, 0)
    for run in {record.run for record in load_records(backup)} - in_file if backup.exists() else ():
        for suffix in _RUN_FILES:
            source, target = run_file(results, run, suffix), run_file(backup, run, suffix)
            if source.exists() and not target.exists():
                target.parent.mkdir(exist_ok=True)
                source.rename(target)


def _backup(results: Path, n_further: int) -> Path:
    """Return the last file of runs that were set aside, or a later one."""
    names = "/".join(os.listdir(runs_folder(results)))
    last = max(map(int, re.findall(r"(?:^|/)replaced-(\d+)\.jsonl", names)), default=0)
    return runs_folder(results) / f"replaced-{last + n_further}.jsonl"


def _with_comment(archive: bytes, comment: bytes) -> bytes:
    file = io.BytesIO(archive)
    with zipfile.ZipFile(file, "a") as opened:
        opened.comment = comment
    return file.getvalue()


def _is_torn(line: bytes, error: ValidationError) -> bool:
    if error.errors()[0]["type"] != "json_invalid" or line.endswith(b"\n") or b"\r" in line.strip():
        return False
    with suppress(ValueError, RecursionError):
        json.JSONDecoder().raw_decode(line.decode("utf-8-sig"))
        return b"\0" in line  # Otherwise a whole record has more text after it.
    # A crash can also leave zero bytes where data was due. Any other text is not ours to pass over.
    return line.rstrip(b"\0")[:1] in (b"{", b"")


def _cause(line: bytes, error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "json_invalid" and b"\r" in line.strip():
        return "its lines end in a carriage return (CR) alone. Save the file with LF or CRLF line ends"
    for item in error.errors():
        if item["loc"] == ("schema_version",):
            return version_fault("schema_version", item["input"], SCHEMA_VERSION) or item["msg"]
    field = ".".join(map(str, first["loc"]))
    return f"{field}: {first['msg']}" if field else first["msg"]
