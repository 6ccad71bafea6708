"""Reads suite files: the shipped ones, and users' own in the same form."""

import tomllib
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sparse_harness.errors import UsageError, unknown, version_fault
from sparse_harness.tasks.recordings import RECORDING, RecordedSteps, RecordingFile
from sparse_harness.tasks.task import DEFAULT_TRACK, FIRST_OPTIONS, MAX_WORLDS, Name, Suite, Task

# A suite may include the tasks of those before it.
_SHIPPED = (
    "quick.toml",
    "core.toml",
    "frontier.toml",
    "ladder.toml",
    "high-rungs.toml",
    "paper.toml",
    "mechanisms.toml",
    "memory.toml",
    "transfer.toml",
    "real.toml",
    "value.toml",
)
SHIPPED_FILES = [Path(__file__).with_name("shipped") / name for name in _SHIPPED]
MAX_FILE_BYTES = 10_000_000


class _SuiteFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    schema_version: Literal[1] = 1
    name: Name | None = None
    track: str = DEFAULT_TRACK
    rank_by: str | None = None
    description: str = ""
    worlds: int = Field(default=3, ge=1, le=MAX_WORLDS)
    include: list[str] = []
    tasks: list[dict[str, Any]] = []


def read_suite(
    path: Path,
    options: Mapping[str, type[BaseModel]],
    known: Mapping[str, Task],
    recordings: Mapping[str, RecordedSteps],
) -> Suite:
    """Read a suite file, or raise a `UsageError` that names it. Each task has the file's `rank_by`.

    Args:
        options: for each track, by name, the further keys that its tasks may have.
        known: the tasks that the file may include.
        recordings: those that it may give by their names.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"A suite file holds at most {MAX_FILE_BYTES:,} bytes.")
        file = _suite_file(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        if file.track not in options:
            raise unknown("track", file.track, options)
        for name in file.include:
            if name not in known:
                raise unknown("task to include", name, known)
        tasks = [known[name].model_copy(update={"rank_by": file.rank_by}) for name in file.include]
        for number, table in enumerate(file.tasks, 1):
            place = f" in task {table.get('name', number)!r}"
            if "recording" in table:
                table = _with_recording(table, path.parent, recordings, place)
            tasks.append(
                _task({"track": file.track, "rank_by": file.rank_by, **table}, options[file.track], place)
            )
        _check_together(tasks, file)
        return Suite(
            name=file.name or path.stem,
            track=file.track,
            description=file.description,
            n_worlds=file.worlds,
            tasks=tuple(tasks),
        )
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise UsageError(
            f"{path} nests its arrays or tables too deeply. A matrix needs two levels."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _suite_file(document: dict[str, Any]) -> _SuiteFile:
    if fault := version_fault("schema_version", document.get("schema_version", 1), 1):
        raise UsageError(f"Its {fault}.")
    if isinstance(document.get("tasks"), dict):
        raise UsageError("Start each task with [[tasks]], in double brackets, and give it a name key.")
    return _validated(_SuiteFile, document, "")


def _task(table: dict[str, Any], options: type[BaseModel], place: str) -> Task:
    """Return the task of a table, whose keys that belong to its track become its `options`."""
    _check_keys(table, {*Task.model_fields, *options.model_fields, *FIRST_OPTIONS} - {"options"}, place)
    own = _validated(options, {key: table[key] for key in table.keys() & options.model_fields}, place)
    unused = {key: table[key] for key in table.keys() & FIRST_OPTIONS.keys() - options.model_fields.keys()}
    shared = {key: table[key] for key in table if key in Task.model_fields}
    return _validated(Task, shared | {"options": unused | own.model_dump(exclude_defaults=True)}, place)


def _check_together(tasks: list[Task], file: _SuiteFile) -> None:
    if not tasks:
        raise UsageError("The suite has no task. Add a [[tasks]] table, or an include list.")
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            raise UsageError(f"The task {name!r} appears {count} times. Give each task its own name.")
    for task in tasks:
        if task.track != file.track:
            raise UsageError(
                f"The task {task.name!r} is on the {task.track} track, but the suite on {file.track}."
            )
        if task.rank_by != file.rank_by:
            raise UsageError(f"The task {task.name!r} sets rank_by. Set it once, before the first task.")
    _check_rungs(tasks)


def _with_recording(
    table: dict[str, Any], folder: Path, recordings: Mapping[str, RecordedSteps], place: str
) -> dict[str, Any]:
    """Return a task's table with the steps that it names. By default its budget is all that it may be."""
    if "env" in table:
        raise UsageError(f"There is both an env and a recording{place}. Keep one.")
    given = table["recording"]
    is_named = isinstance(given, str) and given in recordings
    steps = recordings[given] if is_named else _read_recording(given, folder, place)
    return {"budget": max(steps.n_given, 1), **table, "env": RECORDING, "recording": steps}


def _read_recording(table: object, folder: Path, place: str) -> RecordedSteps:
    if not isinstance(table, dict):
        raise UsageError(f'The recording{place} must be a table, such as {{ file = "log.csv", ... }}.')
    source: RecordingFile = _validated(RecordingFile, table, f" in the recording{place}")
    try:
        return source.read(folder)
    except ValueError as error:
        raise UsageError(f"The recording{place} cannot be used. {error}") from None


def _check_rungs(tasks: list[Task]) -> None:
    places: dict[tuple[str, int | None], Task] = {}
    for task in tasks:
        if task.ladder and (first := places.setdefault((task.ladder, task.rung), task)) is not task:
            raise UsageError(
                f"The tasks {first.name!r} and {task.name!r} are both on rung {task.rung} of the ladder "
                f"{task.ladder!r}. Give each its own rung."
            )


def _check_keys(table: dict[str, Any], allowed: Collection[str], place: str) -> None:
    for key in table:
        if key not in allowed:
            raise UsageError(str(unknown("key", key, sorted(allowed))).replace(". ", f"{place}. ", 1))


def _validated(form: type[BaseModel], table: dict[str, Any], place: str) -> Any:
    _check_keys(table, form.model_fields, place)
    try:
        return form.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise UsageError(f"The key {key!r} is missing{place}.") from None
        if not key:
            raise UsageError(f"There is a fault{place}: {first['ctx']['error']}.") from None
        value = first["input"]
        quoted = isinstance(value, str) and value.replace(".", "", 1).isdigit()
        advice = "Write numbers without quotes" if quoted else first["msg"]
        raise UsageError(f"{key} = {value!r:.60}{place} is not allowed. {advice}.") from None
