"""What every encoder tells a world, and `mixing="linear"`, where the observation is `E s`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sparse_envs.arguments import check_choice, check_count, check_number
from sparse_envs.arrays import Array, ReadOnlyArrays, frozen
from sparse_envs.batch import observation_space
from sparse_envs.draws import orthonormal, world_stream
from sparse_envs.dynamics.base import WorldDynamics

MAX_OBS = 4096
GAUSSIAN_DEVIATION = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(ReadOnlyArrays, ABC):
    """A fixed map from latent states to observations. Read-only.

    Attributes:
        E: the encoder's linear layer. Each subclass says where it stands.
        linear: whether the whole map is `o = E s`.
        invertible: whether `decode` works.
    """

    linear: ClassVar[bool] = False
    invertible: ClassVar[bool] = True

    E: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one observation. By default it is a vector, with an entry for each row of `E`."""
        return self.E.shape[:1]

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of the observations."""
        return observation_space(*self.shape)

    @abstractmethod
    def encode(self, states: Array) -> NDArray[Any]:
        """Map `(..., n_latents)` states to new `(..., *shape)` observations."""

    @abstractmethod
    def decode(self, observations: NDArray[Any]) -> Array:
        """Map `(..., *shape)` observations back to states. Raise a `ValueError` if not `invertible`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearEncoder(Encoder):
    """The product with `E`, of shape `(n_obs, n_latents)` and of full column rank."""

    linear: ClassVar[bool] = True

    def encode(self, states: Array) -> Array:
        """Map `(..., n_latents)` states to `(..., n_obs)` observations."""
        return states.dot(self._transposed)

    def decode(self, observations: Array) -> Array:
        """Map `(..., n_obs)` observations to the `(..., n_latents)` states that fit them best."""
        return observations @ self._transposed_inverse

    @cached_property
    def _transposed(self) -> Array:
        return frozen(self.E.T)

    @cached_property
    def _transposed_inverse(self) -> Array:
        return frozen(np.linalg.pinv(self.E).T)


def draw_linear(
    world_seed: int,
    dynamics: WorldDynamics,
    *,
    n_obs: int | None = None,
    condition_number: float = 5.0,
    encoder: str = "conditioned",
) -> LinearEncoder:
    """Draw a linear encoder for the states of `dynamics`.

    Args:
        n_obs: from `n_latents`, the default, to `MAX_OBS`.
        condition_number, encoder: as for `draw_matrix`.

    Raises:
        ValueError: for an argument that is out of range.
    """
    n_latents = dynamics.n_latents
    n_obs = check_count("n_obs", n_latents if n_obs is None else n_obs, 1, MAX_OBS)
    if n_obs < n_latents:
        raise ValueError(
            f"n_obs={n_obs} is below n_latents={n_latents}, so the state could not be decoded. "
            f"Use n_obs >= {n_latents}."
        )
    stream = world_stream(world_seed, "encoder")
    return LinearEncoder(E=draw_matrix(stream, n_obs, n_latents, condition_number, encoder))


def draw_matrix(
    stream: np.random.RandomState, n_rows: int, n_columns: int, condition_number: float, encoder: str
) -> Array:
    """Draw a read-only matrix with at least as many rows as columns.

    Args:
        condition_number: from 1 to 1,000,000.
        encoder: `"conditioned"` has random singular vectors, and singular values spread geometrically
            round 1. `"gaussian"` is Volodin's: independent entries, whatever condition number they give.

    Raises:
        ValueError: for another `encoder` or `condition_number`.
    """
    check_choice("encoder", encoder, ("conditioned", "gaussian"))
    spread = np.sqrt(check_number("condition_number", condition_number, 1, 1_000_000))
    if encoder == "gaussian":
        return frozen(GAUSSIAN_DEVIATION * stream.standard_normal((n_rows, n_columns)))
    left = orthonormal(stream, n_rows, n_columns) * np.geomspace(spread, 1 / spread, n_columns)
    return frozen(left @ orthonormal(stream, n_columns, n_columns).T)
