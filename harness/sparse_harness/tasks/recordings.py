"""The data of a task that is a recording, and how a suite file names it."""

import hashlib
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.text import digest

# The `env` of such a task.
RECORDING = "recording"
GIVEN_PERCENT = 70
# They are sent along with every run.
MAX_VALUES = 5_000_000


class RecordedSteps:
    """Steps with measured latents. A task carries them, so a worker on another machine needs no file.

    Args:
        latents: steps whose observations are the latents.
        sensors: the same steps as the learner sees them, or None if each world mixes the latents.

    Attributes:
        hash: stands for every number, and for no name or path.
    """

    def __init__(self, latents: Transitions, sensors: Transitions | None = None) -> None:
        self.latents = latents
        self.sensors = sensors
        self.n_steps = len(latents)
        arrays = [latents.observations, latents.inputs, latents.next_observations, latents.episodes[:, None]]
        if sensors is not None:
            arrays += [sensors.observations, sensors.next_observations]
        content = np.ascontiguousarray(np.hstack(arrays) + 0.0, "<f8")  # Adding 0.0 turns -0.0 into it.
        self.hash = digest([array.shape for array in arrays], hashlib.sha256(content.data).hexdigest())

    @property
    def n_given(self) -> int:
        """How many steps, from the first on, a learner may get."""
        return self.n_steps * GIVEN_PERCENT // 100

    @property
    def held_out(self) -> slice:
        """The steps that are scored. The one before them starts where the learner's last one ends."""
        return slice(self.n_given + 1, None)

    def is_at_hand(self) -> bool:
        """Whether `latents` can be read without a download."""
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordedSteps) and self.hash == other.hash

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"<RecordedSteps {self.hash}: {self.n_steps} steps>"


class RecordingFile(BaseModel):
    """A `[tasks.recording]` table. Apart from `file` and `latents`, the keys are those of `from_table`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    file: str
    latents: list[str] = []
    observations: list[str] = []
    inputs: list[str] = []
    episode: str | None = None
    time: str | None = None
    every: int = 1
    delay: int = 0
    decimal: Literal[".", ","] | None = None

    def read(self, folder: Path) -> RecordedSteps:
        """Return the steps of the file, whose path starts in `folder`, or raise a `ValueError`."""
        path = user_path(folder / user_path(self.file))
        if not path.is_file():
            raise UsageError(f"There is no file {str(path)!r}. Its path starts in the suite file's folder.")
        if path.suffix.lower() != ".npz":
            return self._read_table(path)
        if others := sorted(self.model_fields_set - {"file"}):
            raise UsageError(
                f"An npz file holds steps, whose observations are the latents. Remove the key {others[0]!r}."
            )
        return RecordedSteps(_check_size(Transitions.load(path)))

    def _read_table(self, path: Path) -> RecordedSteps:
        if not self.latents:
            raise UsageError("Name the columns of the measured latents, with the key 'latents'.")
        # A sensor may measure a latent directly, and a gap in either must drop the step from both.
        names = [*self.latents, *(name for name in self.observations if name not in self.latents)]
        options = self.model_dump(exclude={"file", "latents", "observations"})
        data = _check_size(Transitions.from_table(path, names, **options))
        sensors = _pick(data, names, self.observations) if self.observations else None
        return RecordedSteps(_pick(data, names, self.latents), sensors)


def _pick(data: Transitions, names: list[str], chosen: list[str]) -> Transitions:
    columns = np.array([names.index(name) for name in chosen])
    return Transitions(
        data.observations[:, columns],
        data.inputs,
        data.next_observations[:, columns],
        episodes=data.episodes,
        observation_names=chosen,
        input_names=data.input_names,
    )


def _check_size(data: Transitions) -> Transitions:
    if (size := data.observations.size + data.inputs.size) > MAX_VALUES:
        raise UsageError(
            f"Its steps times its columns are {size:,}, and the limit is {MAX_VALUES:,}. Use a part of it."
        )
    return data
