"""What every kind of dynamics tells a world."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sparse_envs.arrays import Array, BoolArray, ReadOnlyArrays
from sparse_envs.dynamics.actions import Actions


@dataclass(frozen=True, eq=False, kw_only=True)
class Dynamics(ReadOnlyArrays, ABC):
    """How a latent state moves under inputs. Read-only.

    Attributes:
        n_latents: the length of a state.
        actions: what the agent may do.
        horizon: the most steps that an episode takes.
        A_s: `(n_latents, n_latents)` of `s' = A_s s + A_a u`, or None where the dynamics are not linear.
        A_a: `(n_latents, n_inputs)`, or None with `A_s`.
        masked: whether actions can be illegal.
    """

    masked: ClassVar[bool] = False

    n_latents: int
    actions: Actions
    horizon: int
    A_s: Array | None = None
    A_a: Array | None = None

    @property
    def n_inputs(self) -> int:
        """The length of an input `u`."""
        return self.actions.n

    @property
    def graph(self) -> BoolArray | None:
        """`(n_latents, n_latents + n_inputs)`: which latents and inputs each next latent reads, if known."""
        if self.A_s is None or self.A_a is None:
            return None
        return np.hstack([self.A_s, self.A_a]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise, given `(..., n_inputs)` inputs.

        Raises:
            ValueError: if no equation is known for these dynamics.
        """
        if self.A_s is None or self.A_a is None:
            raise ValueError("No equation gives this world's next states. Step an environment of it instead.")
        return states @ self.A_s.T + inputs @ self.A_a.T

    def covering_actions(self, masks: BoolArray, rng: np.random.Generator) -> Any:
        """Choose an action for each row of the `(n_copies, n_actions)` masks, so as to reach every state.

        By default the choice is uniform among the legal actions.
        """
        return self.actions.uniform(masks, rng)

    @abstractmethod
    def sample_states(self, world_seed: int) -> Array:
        """Return some thousands of states of the covering policy, a row each, to which encoders are fitted.

        The same seed gives the same states under any NumPy.
        """

    def state_scales(self, world_seed: int) -> tuple[Array, Array]:
        """Return each latent's mean and `scale`, each of shape `(n_latents,)`, by default in the sample."""
        states = self.sample_states(world_seed)
        return states.mean(axis=0), scale(states.std(axis=0))


def scale(deviations: Array) -> Array:
    """Return `deviations` as numbers that one can divide by: what is constant gets 1."""
    return np.where(deviations > 1e-9, deviations, 1.0)
