"""The four mechanisms of Lachapelle et al., "Disentanglement via Mechanism Sparsity Regularization"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.dynamics.equations import Episodes, EquationDynamics

ACTION_BOUND = 2.0
STEP_SIZE = 0.5
_erf = np.vectorize(math.erf, otypes=[np.float64])


@dataclass(frozen=True, eq=False, kw_only=True)
class Sines(EquationDynamics):
    """Dynamics made of the sums `sum_j G_ij sin(w_i x_j + p_i)`.

    Attributes:
        G: `(n_latents, n_latents)` of 0 and 1.
        frequencies, phases: `(n_latents,)`, the `w_i` and `p_i`.
    """

    G: Array
    frequencies: Array
    phases: Array

    def sums(self, values: Array) -> Array:
        """Return the `(..., n_latents)` sums for `(..., n_latents)` values of `x`."""
        children, parents = np.nonzero(self.G)
        terms = np.sin(self.frequencies[children] * values[..., parents] + self.phases[children])
        return np.add.reduceat(terms, np.searchsorted(children, np.arange(self.n_latents)), axis=-1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ActionSines(Sines):
    """`s' = sums(u)`. The state has no memory, and an episode starts from the result of a uniform action."""

    @property
    def graph(self) -> BoolArray:
        """`(n_latents, 2 * n_latents)`: no latent is read, and the inputs are read as `G` says."""
        return np.hstack([np.zeros_like(self.G), self.G]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise, given `(..., n_latents)` inputs."""
        return self.sums(inputs)

    def draw_episodes(self, generators: Sequence[np.random.Generator], n_noisy: int = 0) -> Episodes:
        """Draw one episode from each generator in turn, whose first state is distributed as later ones."""
        episodes = super().draw_episodes(generators, n_noisy)
        uniform = _erf(episodes.starts / math.sqrt(2))  # From standard normal to uniform on [-1, 1].
        return episodes._replace(starts=self.sums(ACTION_BOUND * uniform))


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSines(Sines):
    """`s' = s + 0.5 sums(s)`. The one action does nothing."""

    @property
    def graph(self) -> BoolArray:
        """`(n_latents, n_latents + 1)`: the latents are read as `G` says, and the input is not."""
        return np.hstack([self.G, np.zeros((self.n_latents, 1))]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise. `inputs` is not read."""
        return states + STEP_SIZE * self.sums(states)

    def sample_states(self, world_seed: int) -> Array:
        """Return states from before and after steps, which in short episodes are spread differently."""
        before = super().sample_states(world_seed)
        return np.concatenate([before, self.transition(before, np.ones((len(before), 1)))])
