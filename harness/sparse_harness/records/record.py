"""The record of a run, and the account of what it used."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue, create_model, model_validator

from sparse_harness.tasks.task import Name, Rung, check_place
from sparse_harness.text import settings_text
from sparse_harness.tracks.metric import Count, NonNegative
from sparse_harness.tracks.registry import TRACKS, track_of
from sparse_harness.tracks.track import Reason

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
    "interpreter": (3, {}),
    "reason_code": (3, None),
    "reason_figures": (3, {}),
}
# Those that an older record gets from its `reason` as it is read.
_FROM_REASON = ("reason_code", "reason_figures")
_WHOLE_SOURCE = "#"


class RunId(NamedTuple):
    """Tells the runs of one results file apart."""

    task: str
    world: int
    repeat: int


class _Run(BaseModel):
    """The fields that open a record."""

    model_config = ConfigDict(extra="allow", frozen=True, strict=True, allow_inf_nan=False)

    schema_version: Literal[1, 2, 3] = 1
    learner: str
    task: str
    world: Count
    repeat: Count
    status: Status
    track: str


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

    It has a field for each metric of each installed track. Those of another track than the run's are None,
    and so are those that are newer than the record. The scores of a track that is not installed are kept as
    they are, unchecked.
    """

    steps: Count
    explored: bool = False
    wall_time_s: NonNegative
    cpu_time_s: NonNegative
    peak_memory_mb: NonNegative | None = None
    error: str | None = None
    reason_code: str | None = None
    reason_figures: dict[str, int | float] = Field(default_factory=dict)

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
    interpreter: dict[str, str] = Field(default_factory=dict)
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
            self.interpreter,
        )

    def __getitem__(self, name: str) -> Any:
        try:
            return self.__dict__[name]
        except KeyError:
            return (self.model_extra or {})[name]

    def line(self) -> bytes:
        """Return the record as a line of a results file, in the version that it has."""
        absent = _SCORES.keys() - self.model_fields_set
        if self.track in TRACKS:
            absent |= _SCORES.keys() - TRACKS[self.track].metrics.keys()
        absent |= {
            name for name, (since, _) in _LATER.items() if self.schema_version < since or not self[name]
        }
        return self.model_dump_json(exclude=absent).encode() + b"\n"

    @model_validator(mode="before")
    @classmethod
    def _add_reason_code(cls, fields: Any) -> Any:
        """Records before version 3 have only the text of their reason."""
        match fields:
            case {"track": str(track), "reason": str(text)} if track in TRACKS:
                return (
                    fields
                    if fields.get("reason_code")
                    else fields | _reason_fields(text, TRACKS[track].reasons)
                )
        return fields

    @model_validator(mode="after")
    def _check_later_fields(self) -> "Record":
        check_place(self.ladder, self.rung)
        for name, (since, default) in _LATER.items():
            if self.schema_version < since and self[name] != default and name not in _FROM_REASON:
                raise ValueError(f"a record with {name} = {self[name]!r:.60} needs schema_version {since}")
        return self

    @model_validator(mode="after")
    def _check_scores(self) -> "Record":
        if self.track not in TRACKS:
            return self
        if self.model_extra:
            raise ValueError(f"the {self.track} track has no {next(iter(self.model_extra))!r:.60}")
        track = track_of(self.track, self.rank_by)
        for metric in (track.ranked_by, *TRACKS[self.track].headline):
            if self[metric.name] is None:
                raise ValueError(f"a record of the {self.track} track needs {metric.name}")
        for name, failed in track.failed_scores.items() if self.status != "ok" else ():
            if self[name] not in (None, failed):
                raise ValueError(
                    f"a run with status {self.status} scores {name} = {failed}, not {self[name]}"
                )
        reason = track.reason_of(self.__dict__)
        if reason and set(reason.figure_names) != set(self.reason_figures):
            raise ValueError(f"the reason {reason.code!r} needs the reason_figures {reason.figure_names}")
        if fault := track.contradiction(self.__dict__, None):
            raise ValueError(fault)
        return self


def _reason_fields(text: str, reasons: Iterable[Reason]) -> dict[str, Any]:
    """Return the fields of the reason that writes just this text from the numbers in it, if one does."""
    with suppress(ValueError, OverflowError):  # Text that no reason wrote may hold anything.
        numbers = [json.loads(word.rstrip(")")) for word in text.split() if word[0].isdigit()]
        for reason in reasons:
            if len(reason.figure_names) == len(numbers):
                fields = reason.fields(**dict(zip(reason.figure_names, numbers, strict=True)))
                if fields["reason"] == text:
                    return fields
    return {}


def account(
    source_hash: str, files: Mapping[str, str], packages: Mapping[str, str], interpreter: Mapping[str, str]
) -> dict[str, str]:
    """Return a learner's hashes and versions as one dictionary, which `change_in` compares.

    Args:
        packages, interpreter: the versions in the harness's Python, and in that of `--python`.
    """
    used = {**files, _WHOLE_SOURCE: source_hash}
    for place, versions in (("", packages), (" of --python", interpreter)):
        for name, version in versions.items():
            # Python's patch releases compute alike.
            used[name + place] = ".".join(version.split(".")[:2]) if name == "python" else version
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
