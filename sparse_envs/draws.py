"""The settings that every family of dynamics takes, and random draws that no NumPy or BLAS changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count, check_number
from sparse_envs.arrays import Array, frozen

DEFAULT_LATENTS = 5
MAX_HORIZON = 1000
MAX_DEVIATION = 1000


def world_stream(world_seed: int, part: str) -> np.random.RandomState:
    """Return the random stream of one part of a world, so that no part's size moves another's values.

    NumPy freezes the output of `RandomState` for all releases, and makes no such promise for `Generator`.
    """
    entropy = np.random.SeedSequence(check_count("world_seed", world_seed, 0), spawn_key=part.encode())
    return np.random.RandomState(np.random.MT19937(entropy))


def orthonormal(stream: np.random.RandomState, n_rows: int, n_columns: int) -> Array:
    """Return a uniformly random matrix with orthonormal columns."""
    q, r = np.linalg.qr(stream.standard_normal((n_rows, n_columns)))
    return q * np.sign(np.diag(r))  # LAPACK builds disagree on these signs.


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
        return frozen(deviation * _dense_factor(world_stream(self.world_seed, name), n_latents))


def _dense_factor(stream: np.random.RandomState, n_latents: int) -> Array:
    """Return `L` such that `L L^T` is a dense covariance with mean variance 1.

    Its axes are random, since isotropic or independent noise would give the latent basis away.
    """
    deviations = np.geomspace(1.0, 4.0, n_latents)
    return orthonormal(stream, n_latents, n_latents) * deviations / np.sqrt(np.mean(deviations**2))
