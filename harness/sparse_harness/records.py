"""The record of a run, and how a results file is read."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, create_model, model_validator

from sparse_harness.errors import UsageError, version_fault
from sparse_harness.seeds import digest
from sparse_harness.settings import settings_text
from sparse_harness.tasks import Name, Rung, check_place
from sparse_harness.tracks.metric import Count, NonNegative
from sparse_harness.tracks.registry import TRACKS, track_of

SCHEMA_VERSION: Literal[3] = 3
# In the version of a package that is no release as it stands, this comes before a hash of its code.
OWN_BUILD = "+code."
Status = Literal["ok", "unsupported", "error", "timeout", "memory", "crashed"]
# The version that added each later field, and what it reads as before. A line leaves out the empty ones.
_LATER: dict[str, tuple[int, Any]] = {
    "score_revision": (2, 1),
    "ladder": (2, None),
    "rung": (2, None),
    "rank_by": (2, None),
    "extra_sources": (2, {}),
    "n_planned_tasks": (2, None),
    "point": (2, {}),
    "sources": (3, {}),
    "lacked": (3, None),
}
_WHOLE_SOURCE = "#"


class RunId(NamedTuple):
    """Tells the runs of one results file apart."""

    task: str
    world: int
    repeat: int


class _Run(BaseModel):
    """The fields that open a record."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    schema_version: Literal[1, 2, 3] = 1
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
    sources: dict[str, str] = Field(default_factory=dict)
    extra_sources: dict[str, str] = Field(default_factory=dict)
    lacked: str | None = None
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

    @property
    def used(self) -> dict[str, str]:
        """The hash of each of the learner's files, and the version of each package that the run loaded.

        Runs that disagree on any of these are of different learners. Earlier versions of the format list the
        packages that were installed, loaded or not, so those do not count.
        """
        return account(
            self.source_hash,
            self.extra_sources | self.sources,
            self.dependencies if self.schema_version > 2 else {},
        )

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def line(self) -> bytes:
        """Return the record as a line of a results file, in the version that it has."""
        metrics = TRACKS[self.track].metrics.values()
        absent = _SCORES.keys() - {metric.name for metric in metrics if metric.added <= self.score_revision}
        absent |= {
            name for name, (since, _) in _LATER.items() if self.schema_version < since or not self[name]
        }
        return self.model_dump_json(exclude=absent).encode() + b"\n"

    @model_validator(mode="after")
    def _check_later_fields(self) -> "Record":
        check_place(self.ladder, self.rung)
        for name, (since, default) in _LATER.items():
            if self.schema_version < since and self[name] != default:
                raise ValueError(f"a record with {name} = {self[name]!r:.60} needs schema_version {since}")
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


def account(source_hash: str, files: Mapping[str, str], packages: Mapping[str, str]) -> dict[str, str]:
    """Return a learner's hashes and versions as one dictionary, which `change_in` compares."""
    used = {**files, _WHOLE_SOURCE: source_hash, **packages}
    if "python" in used:  # Its patch releases compute alike.
        used["python"] = ".".join(used["python"].split(".")[:2])
    return used


def change_in(earlier: Mapping[str, str], later: Mapping[str, str]) -> str | None:
    """Name the first thing of which two accounts have different versions. What only one has does not count.

    >>> change_in({"net.py#a1": "0f", "jax": "0.4"}, {"jax": "0.5", "optax": "0.2"})
    "the package 'jax' (0.4 against 0.5)"
    """
    for name, version in earlier.items():
        if later.get(name, version) != version:
            if "#" not in name:
                return f"the package {name!r} ({version} against {later[name]})"
            return "the learner's source" if name == _WHOLE_SOURCE else repr(name.rpartition("#")[0])
    return None


def first_change(records: Iterable[Record]) -> str | None:
    """Name a file or a package of which these runs of one learner used two versions, if there is one."""
    used: dict[str, str] = {}
    for record in records:
        own = record.used
        if change := change_in(used, own):
            return change
        used |= own
    return None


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
