"""Reads the recording that a task of a suite file names."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.paths import user_path
from sparse_harness.recorded_steps import RecordedSteps

# They are sent along with every run.
MAX_VALUES = 5_000_000


class RecordingFile(BaseModel):
    """A `[tasks.recording]` table. Apart from `file` and `latents`, the keys are those of `from_table`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    file: str
    latents: list[str] = []
    observations: list[str] = []
    inputs: list[str] = []
    episode: str | None = None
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
