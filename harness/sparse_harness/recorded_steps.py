"""The data of a task that is a recording, and not a simulated world."""

import hashlib

import numpy as np

from sparse_harness.contract.transitions import Transitions
from sparse_harness.seeds import digest

# The `env` of such a task.
RECORDING = "recording"
# No run on a recording is solved, so a suite of them ranks by this unless it says otherwise.
RECORDING_RANK_BY = "recovery"
GIVEN_PERCENT = 70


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
