"""Reads suite files: those shipped in this folder, and users' own in the same form."""

import tomllib
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sparse_harness.errors import MissingExtra, UsageError, unknown, version_fault
from sparse_harness.paths import user_path
from sparse_harness.recorded_steps import RECORDING, RECORDING_RANK_BY, RecordedSteps
from sparse_harness.seeds import PUBLIC_KEY, run_seeds
from sparse_harness.suites.real_steps import REAL_STEPS
from sparse_harness.suites.recording_file import RecordingFile
from sparse_harness.tasks import DEFAULT_TRACK, MAX_WORLDS, Name, Suite, Task
from sparse_harness.tracks.registry import TRACKS, track_of

# A suite may include the tasks of those before it.
_SHIPPED = ("quick", "core", "frontier", "ladder", "high-rungs", "paper", "mechanisms", "real", "value")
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


@cache
def shipped_suites() -> dict[str, Suite]:
    """Return the suites that have a leaderboard, by name: ours, and then any that installed tracks bring."""
    files = [Path(__file__).with_name(f"{name}.toml") for name in _SHIPPED]
    files += [file for track in TRACKS.values() for file in track.suite_files]
    suites: dict[str, Suite] = {}
    for file in files:
        suite = _read(file, {task.name: task for each in suites.values() for task in each.tasks}, REAL_STEPS)
        suites[suite.name] = suite
    return suites


def shipped_tasks() -> dict[str, Task]:
    """Return the tasks of all the shipped suites, by name."""
    return {task.name: task for suite in shipped_suites().values() for task in suite.tasks}


def find_task(name: str) -> Task:
    """Return a shipped task."""
    if name not in shipped_tasks():
        raise unknown("task", name, shipped_tasks())
    return shipped_tasks()[name]


def load_suite(source: str | PathLike[str]) -> Suite:
    """Return a shipped suite by its name, or a user's by the path of its TOML file."""
    if isinstance(source, str) and source in shipped_suites():
        return shipped_suites()[source]
    path = user_path(source)
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise UsageError(f"There is no suite file {path}.")
        raise unknown("suite", str(source), shipped_suites(), "Your own suite is the path of its TOML file.")
    try:
        suite = _read(path, shipped_tasks(), {})
        shipped = {task.hash for task in shipped_tasks().values()}
        for task in suite.tasks:
            if task.hash not in shipped:
                _try_out(task)
        return suite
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


def check_task(task: Task, key: str) -> None:
    """Build the task's first world on `key`, or raise `UsageError`. Any warning gets the task's name."""
    with warnings.catch_warnings(record=True) as caught:
        TRACKS[task.track].check_task(task, run_seeds(key, task.name, 0))
    for warning in caught:
        warnings.warn(f"In the task {task.name!r}: {warning.message}", warning.category, stacklevel=2)


def _try_out(task: Task) -> None:
    """Build one world of a user's task, so that a wrong setting is found while its file can be named."""
    with suppress(MissingExtra):  # That is no fault of the file, whose other tasks can still run.
        check_task(task, PUBLIC_KEY)


def _read(path: Path, known: dict[str, Task], recordings: Mapping[str, RecordedSteps]) -> Suite:
    """Read a suite file, which may include the `known` tasks, and give `recordings` by their names."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"A suite file holds at most {MAX_FILE_BYTES:,} bytes.")
    document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if fault := version_fault("schema_version", document.get("schema_version", 1), 1):
        raise UsageError(f"Its {fault}.")
    if isinstance(document.get("tasks"), dict):
        raise UsageError("Start each task with [[tasks]], in double brackets, and give it a name key.")
    file: _SuiteFile = _validated(_SuiteFile, document, "")
    if file.track not in TRACKS:
        raise unknown("track", file.track, TRACKS)
    for name in file.include:
        if name not in known:
            raise unknown("task to include", name, known)
    tasks = [known[name] for name in file.include]
    for number, table in enumerate(file.tasks, 1):
        place = f" in task {table.get('name', number)!r}"
        if "recording" in table:
            table = _with_recording(table, path.parent, recordings, place)
        tasks.append(_validated(Task, {"track": file.track, "rank_by": file.rank_by, **table}, place))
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
        if task.rank_by != file.rank_by and task.name not in file.include:
            raise UsageError(f"The task {task.name!r} sets rank_by. Set it once, before the first task.")
    _check_rungs(tasks)
    rank_by = file.rank_by
    if file.track == DEFAULT_TRACK and all(task.recording for task in tasks):
        rank_by = rank_by or RECORDING_RANK_BY
    is_own = track_of(file.track, rank_by) is TRACKS[file.track]
    tasks = [task.model_copy(update={"rank_by": None if is_own else rank_by}) for task in tasks]
    return Suite(
        name=file.name or path.stem,
        track=file.track,
        description=file.description,
        n_worlds=file.worlds,
        tasks=tuple(tasks),
    )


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


def _validated(form: type[BaseModel], table: dict[str, Any], place: str) -> Any:
    for key in table:
        if key not in form.model_fields:
            raise UsageError(str(unknown("key", key, form.model_fields)).replace(". ", f"{place}. ", 1))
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
