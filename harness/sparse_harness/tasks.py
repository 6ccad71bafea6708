"""Tasks and suites, as values."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from sparse_harness.seeds import digest

DEFAULT_TRACK = "recovery"
Name = Annotated[str, Field(min_length=1, max_length=100)]
MAX_WORLDS = 100_000
MAX_RUNS = 1_000_000
MAX_BUDGET = 10_000_000


class Task(BaseModel):
    """An environment with fixed settings, budget and limits. A released task never changes."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    name: Name
    track: str = DEFAULT_TRACK
    description: str = ""
    env: str
    settings: dict[str, JsonValue] = {}
    budget: int = Field(default=10_000, ge=1, le=MAX_BUDGET)
    tolerance: float = Field(default=0.01, gt=0, lt=1)
    hide_n_latents: bool = False
    unique_truth: bool = True
    time_limit_s: float = Field(default=120.0, gt=0)
    memory_limit_mb: int = Field(default=4096, gt=0)

    @property
    def limits(self) -> tuple[float, int]:
        return self.time_limit_s, self.memory_limit_mb

    @property
    def hash(self) -> str:
        """Stands for all that decides a run's score. A field added later must keep old tasks' hashes."""
        definition = self.name, self.track, self.env, self.settings, self.budget, self.tolerance
        return digest(*definition, self.hide_n_latents, self.unique_truth)


class Suite(BaseModel):
    """Tasks of one track, with a number of worlds."""

    model_config = ConfigDict(frozen=True)

    name: str
    track: str
    description: str = ""
    n_worlds: int
    tasks: tuple[Task, ...]
