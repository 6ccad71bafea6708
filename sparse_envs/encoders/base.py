"""What every encoder tells a world."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from gymnasium import spaces
from numpy.typing import NDArray

from sparse_envs.arrays import Array, ReadOnlyArrays
from sparse_envs.batch import observation_space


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
