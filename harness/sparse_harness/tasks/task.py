"""Tasks and suites, as values, and the separate random streams of their runs."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, JsonValue, model_validator

from sparse_harness.tasks.recordings import RecordedSteps
from sparse_harness.text import digest

DEFAULT_TRACK = "recovery"
Name = Annotated[str, Field(min_length=1, max_length=100)]
Rung = Annotated[int, Field(ge=1, le=1000)]
MAX_WORLDS = 100_000
MAX_RUNS = 1_000_000
MAX_BUDGET = 10_000_000
PUBLIC_KEY = "public"
# For tuning, so that the public worlds stay unseen.
DEV_KEY = "dev"
# Version 1 of suite files allows these on any track, and they are part of every released task's hash.
FIRST_OPTIONS: dict[str, JsonValue] = {"tolerance": 0.01, "hide_n_latents": False, "unique_truth": True}


def check_place(ladder: str | None, rung: int | None) -> None:
    """Raise a `ValueError` unless there is both a ladder with a name and a rung, or neither."""
    if ladder is None and rung is not None:
        raise ValueError(f"rung = {rung} needs a ladder. Add the ladder's name, or remove the rung")
    if ladder is not None and rung is None:
        raise ValueError(f"ladder = {ladder!r} needs a rung. Add one, from 1 up, or remove the ladder")
    if ladder is not None and not ladder.strip():
        raise ValueError("the name of the ladder is blank. Name it, or remove the ladder and the rung")


class Task(BaseModel):
    """An environment with fixed settings, budget and limits. A released task never changes.

    Attributes:
        settings: the arguments of its environment.
        options: the keys that belong to its track, where they differ from that track's defaults.
        recording: the steps that take the place of an environment, if any.
        ladder, rung: its place in a series of ever harder tasks, from rung 1 up. Both are given or neither.
            They only arrange reports, so they are no part of its hash.
        rank_by: the metric that its suite ranks by, or None for the track's own. It is no part of it either.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    name: Name
    track: str = DEFAULT_TRACK
    description: str = ""
    env: str
    settings: dict[str, JsonValue] = {}
    budget: int = Field(default=10_000, ge=1, le=MAX_BUDGET)
    options: dict[str, JsonValue] = {}
    time_limit_s: float = Field(default=120.0, gt=0)
    memory_limit_mb: int = Field(default=4096, gt=0)
    ladder: Name | None = None
    rung: Rung | None = None
    rank_by: str | None = None
    recording: InstanceOf[RecordedSteps] | None = None

    @model_validator(mode="after")
    def _check_place(self) -> "Task":
        check_place(self.ladder, self.rung)
        return self

    @property
    def limits(self) -> tuple[float, int]:
        """The seconds and the megabytes that a run may take."""
        return self.time_limit_s, self.memory_limit_mb

    @property
    def hash(self) -> str:
        """Stands for all that decides a run's score. A field added later must keep old tasks' hashes."""
        definition = [self.name, self.track, self.env, self.settings, self.budget]
        definition += [self.options.get(name, default) for name, default in FIRST_OPTIONS.items()]
        if self.recording is not None:
            definition.append(self.recording.hash)
        if later := {name: value for name, value in self.options.items() if name not in FIRST_OPTIONS}:
            definition.append(later)
        return digest(*definition)


class Suite(BaseModel):
    """Tasks of one track, with a number of worlds."""

    model_config = ConfigDict(frozen=True)

    name: str
    track: str
    description: str = ""
    n_worlds: int
    tasks: tuple[Task, ...]


@dataclass(frozen=True)
class Seeds:
    """Hashed apart, so that the two which a learner's process sees say nothing about the others."""

    world: int
    episodes: int
    probes: int
    actions: int
    learner: int


def run_seeds(key: str, task: str, world: int, repeat: int = 0) -> Seeds:
    """Return the seeds of a run. Only the learner's depends on the repeat; it fits in 31 bits."""
    streams = ("world", "episodes", "probes", "actions")
    shared = {stream: int(digest(key, task, world, stream), 16) for stream in streams}
    return Seeds(**shared, learner=int(digest(key, task, world, "learner", repeat), 16) % 2**31)
