"""The record of a run, and how a results file is read."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, create_model, model_validator

from sparse_harness.errors import UsageError, version_fault
from sparse_harness.settings import settings_text
from sparse_harness.tasks import Name, Rung, check_place
from sparse_harness.tracks.metric import Count, NonNegative
from sparse_harness.tracks.registry import TRACKS, track_of

SCHEMA_VERSION: Literal[2] = 2
Status = Literal["ok", "unsupported", "error", "timeout", "memory", "crashed"]
# The fields that a line of version 1 lacks, and what they read as. A later line leaves out the empty ones.
_SINCE_VERSION_2: dict[str, Any] = {
    "score_revision": 1,
    "ladder": None,
    "rung": None,
    "rank_by": None,
    "extra_sources": {},
    "n_planned_tasks": None,
    "point": {},
}


class RunId(NamedTuple):
    """Tells the runs of one results file apart."""

    task: str
    world: int
    repeat: int


class _Run(BaseModel):
    """The fields that open a record."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    schema_version: Literal[1, 2] = 1
    learner: str
    task: str
    world: Count
    repeat: Count
    status: Status
    track: Literal[tuple(TRACKS)]  # type: ignore[valid-type]


_SCORES: dict[str, Any] = {
    name: (metric.type | None, Field(default=None, description=metric.meaning))
    for track in TRACKS.values()
    for name, metric in track.metrics.items()
}
if TYPE_CHECKING:

    class _ScoredRun(_Run):
        def __getattr__(self, name: str) -> Any: ...

else:
    _ScoredRun = create_model("_ScoredRun", __base__=_Run, **_SCORES)


class Record(_ScoredRun):
    """The result of one run. docs/records.md lists its fields, which read as attributes or as keys.

    It has a field for each metric of each track. Those of another track than the run's are None, and so
    are those that a later revision of the scores added.
    """

    steps: Count
    explored: bool = False
    wall_time_s: NonNegative
    cpu_time_s: NonNegative
    peak_memory_mb: NonNegative | None = None
    error: str | None = None

    entry_point: str
    settings: dict[str, JsonValue]
    source_hash: str
    extra_sources: dict[str, str] = Field(default_factory=dict)
    key: str
    task_hash: str
    budget: Count
    time_limit_s: float
    memory_limit_mb: int
    ranked: bool

    suite: str | None
    point: dict[str, JsonValue] = Field(default_factory=dict)
    ladder: Name | None = None
    rung: Rung | None = None
    rank_by: str | None = None
    planned_tasks: list[str]
    n_planned_tasks: Count | None = None
    planned_worlds: Count
    planned_repeats: Count

    score_revision: int = Field(default=1, ge=1)
    version: str
    dependencies: dict[str, str]
    learner_commit: str | None = None
    hardware: str

    @property
    def run(self) -> RunId:
        """The task, world and repeat, which identify the run within its results file."""
        return RunId(self.task, self.world, self.repeat)

    @property
    def label(self) -> str:
        """Its learner's name, followed by its point if it is part of a sweep."""
        return f"{self.learner} ({settings_text(self.point)})" if self.point else self.learner

    @property
    def failed(self) -> bool:
        """Whether the run ended in an error, a crash or at a limit. Declining a task does not count."""
        return self.status not in ("ok", "unsupported")

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def line(self) -> bytes:
        """Return the record as a line of a results file, in the version that it has."""
        metrics = TRACKS[self.track].metrics.values()
        absent = _SCORES.keys() - {metric.name for metric in metrics if metric.added <= self.score_revision}
        absent |= {
            name for name, default in _SINCE_VERSION_2.items() if self.schema_version == 1 or not self[name]
        }
        return self.model_dump_json(exclude=absent).encode() + b"\n"

    @model_validator(mode="after")
    def _check_later_fields(self) -> "Record":
        check_place(self.ladder, self.rung)
        for name, default in _SINCE_VERSION_2.items() if self.schema_version == 1 else ():
            if self[name] != default:
                raise ValueError(f"a record with {name} = {self[name]!r:.60} needs schema_version 2")
        return self

    @model_validator(mode="after")
    def _check_scores(self) -> "Record":
        track = track_of(self.track, self.rank_by)
        for name, metric in track.metrics.items():
            value = self.__dict__[name]
            if metric.added > self.score_revision:
                if value is not None:
                    raise ValueError(f"revision {self.score_revision} of the scores has no {name}")
            elif metric.failed is not None:
                if value is None:
                    raise ValueError(f"a record of the {self.track} track needs {name}")
                if self.status != "ok" and value != metric.failed:
                    raise ValueError(
                        f"a run with status {self.status} scores {name} = {metric.failed}, not {value}"
                    )
        if fault := track.contradiction(self.__dict__, None):
            raise ValueError(fault)
        return self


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


def parse_records(lines: Iterable[bytes], origin: str, first_line: int = 1) -> Iterator[Record]:
    """Parse lines of the results file `origin`, which keep their line ends.

    Raises:
        UsageError: for a line that is not a record, unless an interrupted write left it unfinished.
    """
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            yield Record.model_validate_json(line.decode("utf-8-sig", errors="replace"))
        except ValidationError as error:
            if _is_torn(line, error):
                return
            raise UsageError(f"Line {number} of {origin} is not a record ({_cause(line, error)}).") from None


def changed_source(record: Record, hashes: dict[str, str]) -> str | None:
    """Return the name of a file in `record.extra_sources` that has another hash in `hashes`, if any has."""
    for label, own_hash in record.extra_sources.items():
        if hashes.get(label, own_hash) != own_hash:
            return label.rpartition("#")[0]
    return None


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


def _is_torn(line: bytes, error: ValidationError) -> bool:
    first = error.errors()[0]
    if first["type"] != "json_invalid" or line.endswith(b"\n") or b"\r" in line.strip():
        return False
    if "trailing characters" in first["msg"] and b"\0" not in line:
        return False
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
