"""The field's own temporal worlds, which have no actions, and whose latents independent noise identifies.

They are from Yao et al., "Learning Temporally Causal Latent Processes from General Temporal Data"; Yao, Chen
and Zhang, "Temporally Disentangled Representation Learning"; and Chen et al., "CaRiNG: Learning Temporal
Causal Representation under Non-Invertible Generation Process". As there, states are rows.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from sparse_envs.action_spaces import DiscreteActions
from sparse_envs.arguments import check_count, check_number
from sparse_envs.arrays import Array, frozen
from sparse_envs.draws import MAX_DEVIATION, Settings, world_stream
from sparse_envs.dynamics.base import Episodes, EquationDynamics
from sparse_envs.encoders.networks import leaky

MAX_LATENTS = 32
# The published equations are not stable, and would overflow in far longer episodes.
MAX_HORIZON = 50
NOISE = 0.1
RING_GAIN = 0.99
_N_REFERENCE_MATRICES = 2000


def lag_linear(settings: Settings) -> EquationDynamics:
    """`z_t = z_(t-1) B1 + z_(t-2) B2 + e`, where `e` is Laplace noise whose scale is `process_noise`."""
    fields = _fields(settings, n_latents=8, horizon=5, gain=np.sqrt(2))
    return LinearLags(B=_draw_matrices(settings.world_seed, fields["n_latents"]), laplace=True, **fields)


def lag_nonlinear(settings: Settings) -> EquationDynamics:
    """`z_t = L(L(z_(t-1) B1) + L(z_(t-2) B2) + e (z_(t-1) + z_(t-2)) / 2)`, where `L` is a leaky ReLU."""
    fields = _fields(settings, n_latents=8, horizon=2)
    return LeakyLags(B=_draw_matrices(settings.world_seed, fields["n_latents"]), **fields)


def hidden_ring(settings: Settings) -> EquationDynamics:
    """`z'_j = 0.99 z_(j-1) + e_j z_j` in a ring, whose last latent no observation shows."""
    fields = _fields(settings, n_latents=3, horizon=9)
    return Ring(sensors=frozen(np.eye(fields["n_latents"])[:-1]), **fields)


@dataclass(frozen=True, eq=False, kw_only=True)
class LaggedDynamics(EquationDynamics):
    """Dynamics whose first `n_lags` states are independent starts, and whose later ones follow `after`.

    No action changes them, so an episode's states are all drawn at its start, in the place of its noise.
    """

    n_lags: ClassVar[int] = 2
    follows_state: ClassVar[bool] = False

    @abstractmethod
    def after(self, past: Array, noise: Array) -> Array:
        """Return the `(n, n_latents)` states that follow `(n, n_lags, n_latents)` ones, the oldest first."""

    def draw_episodes(self, generators: Sequence[np.random.Generator], n_noisy: int = 0) -> Episodes:
        """Draw one episode from each generator in turn. Its `process_noise` holds its later states."""
        # Each further start is that of another episode from the same generator.
        repeated = [rng for rng in generators for _ in range(self.n_lags)]
        starts, noise, observation_noise = super().draw_episodes(repeated, n_noisy)
        assert noise is not None
        states = np.empty((len(generators), self.horizon + 1, self.n_latents))
        states[:, : self.n_lags] = starts.reshape(len(generators), self.n_lags, -1)
        for time in range(self.n_lags, self.horizon + 1):
            states[:, time] = self.after(
                states[:, time - self.n_lags : time], noise[:: self.n_lags, time - 1]
            )
        kept = None if observation_noise is None else observation_noise[:: self.n_lags]
        return Episodes(states[:, 0], states[:, 1:], kept)

    def _move(self, states: Array, actions: Any, inputs: Array) -> Array:
        return np.zeros_like(states)


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearLags(LaggedDynamics):
    """The dynamics of `lag_linear`.

    Attributes:
        B: `(2, n_latents, n_latents)`, the matrices `B1` and `B2`.
    """

    B: Array

    def after(self, past: Array, noise: Array) -> Array:
        """Return the next states."""
        return self._products(past).sum(axis=1) + noise

    def _products(self, past: Array) -> Array:
        """Row by row, so that an episode is the same to the last bit in a batch of any size."""
        return (past[:, :, None] @ self.B[::-1])[:, :, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class LeakyLags(LinearLags):
    """The dynamics of `lag_nonlinear`."""

    def after(self, past: Array, noise: Array) -> Array:
        """Return the next states."""
        return leaky(leaky(self._products(past)).sum(axis=1) + noise * past.mean(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Ring(LaggedDynamics):
    """The dynamics of `hidden_ring`."""

    n_lags: ClassVar[int] = 1

    def after(self, past: Array, noise: Array) -> Array:
        """Return the next states."""
        return RING_GAIN * np.roll(past[:, 0], 1, axis=1) + noise * past[:, 0]


def _fields(settings: Settings, n_latents: int, horizon: int, gain: float = 1.0) -> dict[str, Any]:
    """Return the fields that the three share. `gain` turns `process_noise` into the noise's deviation."""

    def given(name: str, default: float) -> Any:
        return default if getattr(settings, name) is None else getattr(settings, name)

    n = check_count("n_latents", given("n_latents", n_latents), 2, MAX_LATENTS)
    start = check_number("initial_deviation", given("initial_deviation", 1), 0, MAX_DEVIATION)
    noise = check_number("process_noise", given("process_noise", NOISE), 0, MAX_DEVIATION)
    return {
        "n_latents": n,
        "actions": DiscreteActions(1),
        "horizon": check_count("horizon", given("horizon", horizon), 2, MAX_HORIZON),
        "start_factor": frozen(start * np.eye(n)),
        "noise_factor": frozen(gain * noise * np.eye(n)),
        "reward_weights": settings.reward_weights(n),
    }


def _draw_matrices(world_seed: int, n: int) -> Array:
    """Return two matrices with uniform entries and unit columns, redrawn until well conditioned."""
    stream = world_stream(world_seed, "dynamics")
    kept: list[Array] = []
    while len(kept) < 2:
        matrix = _unit_columns(stream.uniform(-1, 1, (n, n)))
        if np.linalg.cond(matrix) < _condition_limit(n):
            kept.append(matrix)
    return frozen(kept)


@cache
def _condition_limit(n: int) -> float:
    """Return the lower quartile of the condition numbers of such matrices with entries from 1 to 2."""
    matrices = world_stream(0, "conditions").uniform(1, 2, (_N_REFERENCE_MATRICES, n, n))
    return round(float(np.quantile(np.linalg.cond(_unit_columns(matrices)), 0.25)), 4)


def _unit_columns(matrices: Array) -> Array:
    return matrices / np.linalg.norm(matrices, axis=-2, keepdims=True)
