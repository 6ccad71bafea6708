"""The arguments that every family of dynamics takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count, check_number
from sparse_envs.arrays import Array, frozen
from sparse_envs.draws import dense_factor, world_stream

DEFAULT_LATENTS = 5
MAX_HORIZON = 1000
MAX_DEVIATION = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An environment's arguments of these names, as given. None stands for the family's own default."""

    world_seed: int = 0
    n_latents: int | None = None
    horizon: int | None = None
    initial_deviation: float | None = None
    process_noise: float | None = None

    def size(self, most: int) -> int:
        """Return the number of latents. Raise a `ValueError` unless it is from 1 to `most`."""
        given = DEFAULT_LATENTS if self.n_latents is None else self.n_latents
        return check_count("n_latents", given, 1, most)

    def episode_fields(
        self, n_latents: int, *, horizon: int, initial_deviation: float, process_noise: float
    ) -> dict[str, Any]:
        """Return the `horizon`, `start_factor` and `noise_factor` of an `EquationDynamics`.

        The keyword arguments are the family's defaults.

        Raises:
            ValueError: for a setting that is out of range.
        """
        n_steps = horizon if self.horizon is None else self.horizon
        return {
            "horizon": check_count("horizon", n_steps, 2, MAX_HORIZON),
            "start_factor": self._factor("initial_deviation", initial_deviation, n_latents),
            "noise_factor": self._factor("process_noise", process_noise, n_latents),
        }

    def reward_weights(self, n_latents: int) -> Array:
        """Draw the `(n_latents,)` weights of a dense linear reward."""
        return frozen(world_stream(self.world_seed, "reward").standard_normal(n_latents) / np.sqrt(n_latents))

    def _factor(self, name: str, default: float, n_latents: int) -> Array | None:
        given = getattr(self, name)
        deviation = check_number(name, default if given is None else given, 0, MAX_DEVIATION)
        if not deviation:
            return None
        return frozen(deviation * dense_factor(world_stream(self.world_seed, name), n_latents))
