"""The record of a run, and how a results file is read."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, create_model, model_validator

from sparse_harness.errors import UsageError
from sparse_harness.tracks.metric import Count, NonNegative
from sparse_harness.tracks.registry import TRACKS

SCHEMA_VERSION = 1
Status = Literal["ok", "unsupported", "error", "timeout", "memory", "crashed"]


class RunId(NamedTuple):
    """Tells the runs of one results file apart."""

    task: str
    world: int
    repeat: int


class _Run(BaseModel):
    """The fields that open a record."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    schema_version: Literal[1] = 1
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

    It has a field for each metric of each track. Those of another track than the run's are None.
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
    planned_tasks: list[str]
    n_planned_tasks: Count | None = None
    planned_worlds: Count
    planned_repeats: Count

    version: str
    dependencies: dict[str, str]
    learner_commit: str | None = None
    hardware: str

    @property
    def run(self) -> RunId:
        """Which run of its results file this is."""
        return RunId(self.task, self.world, self.repeat)

    @property
    def failed(self) -> bool:
        """Whether something went wrong. Declining a task scores no better, but is no fault."""
        return self.status not in ("ok", "unsupported")

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def line(self) -> bytes:
        """Return the record as a line of a results file, without other tracks' scores."""
        foreign = _SCORES.keys() - TRACKS[self.track].metrics.keys()
        unused = {name for name in ("extra_sources", "n_planned_tasks") if not self[name]}
        return self.model_dump_json(exclude=foreign | unused).encode() + b"\n"

    @model_validator(mode="after")
    def _check_scores(self) -> "Record":
        track = TRACKS[self.track]
        for name, failed in track.failed_scores.items():
            value = self.__dict__[name]
            if value is None:
                raise ValueError(f"a record of the {self.track} track needs {name}")
            if self.status != "ok" and value != failed:
                raise ValueError(f"a run with status {self.status} scores {name} = {failed}, not {value}")
        if fault := track.contradiction(self.__dict__, None):
            raise ValueError(fault)
        return self


def load_records(path: str | PathLike[str]) -> list[Record]:
    """Read a results file. A last line that an interrupted write left unfinished is passed over.

    Raises:
        UsageError: if the file cannot be read, or a line is not a record.
    """
    try:
        with open(path, "rb") as file:
            return list(parse_records(file, str(path)))
    except OSError as error:
        raise UsageError(f"Cannot read the results file {path}: {error.strerror}.") from None


def parse_records(lines: Iterable[bytes], origin: str, first_line: int = 1) -> Iterator[Record]:
    """Parse lines of the results file `origin`, which keep their line ends."""
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        try:
            yield Record.model_validate_json(line.decode("utf-8-sig", errors="replace"))
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "json_invalid" and not line.endswith(b"\n") and _is_torn(line):
                return
            field = ".".join(map(str, first["loc"]))
            cause = f"{field}: {first['msg']}" if field else first["msg"]
            if any(item["loc"] == ("schema_version",) for item in error.errors()):
                cause = f"this release reads schema_version {SCHEMA_VERSION}. Upgrade sparse-envs"
            raise UsageError(f"Line {number} of {origin} is not a record ({cause}).") from None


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
    """Return where a run's output (`.log`) or arrays (`.npz`) lie."""
    return runs_folder(results) / f"{slug(run.task)}-w{run.world}-r{run.repeat}{suffix}"


def slug(text: str) -> str:
    """Return a name that is safe as one part of a path on any system, and differs for different texts."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:60]
    if safe == text and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d|", safe):
        return safe
    return f"{safe or 'x'}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _is_torn(line: bytes) -> bool:
    # A crash can also leave zero bytes where data was due. Any other text is not ours to pass over.
    return line.rstrip(b"\0")[:1] in (b"{", b"")
