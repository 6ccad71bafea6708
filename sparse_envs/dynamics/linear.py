"""The linear dynamics `s' = A_s s + A_a u + noise`, and their exact moments under uniform play."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.action_spaces import ContinuousActions
from sparse_envs.arrays import Array
from sparse_envs.dynamics.base import EquationDynamics, scale


class Recursion(NamedTuple):
    """An episode of `horizon` steps `s' = a_s s + x`, from a state of mean 0 and covariance `start`.

    Attributes:
        drift: `(n_latents,)`, the mean of `x`.
        shock: `(n_latents, n_latents)`, the covariance of `x`.
    """

    a_s: Array
    start: Array
    drift: Array
    shock: Array
    horizon: int


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearDynamics(EquationDynamics):
    """Dynamics with a state matrix `A_s` and an action matrix `A_a`."""

    A_s: Array
    A_a: Array

    def recursion(self) -> Recursion:
        """Return how the state's mean and covariance move under uniform play, with every action legal."""
        drift = self.actions.input_mean(self.A_a)
        shock = self.A_a @ self.A_a.T * self.actions.input_power / self.n_inputs - np.outer(drift, drift)
        if self.noise_factor is not None:
            shock += self.noise_factor @ self.noise_factor.T
        start = np.zeros_like(shock) if self.start_factor is None else self.start_factor @ self.start_factor.T
        return Recursion(self.A_s, start, drift, shock, self.horizon)

    def state_scales(self, world_seed: int) -> tuple[Array, Array]:
        """Return each latent's exact mean and deviation under uniform play. A constant one gets 1."""
        mean, covariance = state_moments(self.recursion())
        return mean, scale(np.sqrt(np.maximum(np.diag(covariance), 0.0)))

    def _move(self, states: Array, actions: Any, inputs: Array) -> Array:
        # The order of these products decides their rounding, which is part of every released episode.
        moved = self.A_s.dot(states.T)
        if isinstance(self.actions, ContinuousActions):
            moved += self.A_a.dot(inputs.T)
        else:  # A product with one-hot inputs only picks columns.
            moved += self.A_a[:, actions] if states.ndim == 1 else self.A_a.take(actions, axis=1)
        return moved.T


def state_moments(recursion: Recursion) -> tuple[Array, Array]:
    """Return the mean and the covariance of the state before a step, pooled over an episode.

    A nonlinear encoder is built from these, so their rounding is part of the world.
    """
    a_s, covariance, drift, shock, horizon = recursion
    mean = np.zeros_like(drift)
    first_moment = np.zeros_like(drift)
    second_moment = np.zeros_like(shock)
    for _ in range(horizon):
        first_moment += mean / horizon
        second_moment += (covariance + mean[:, None] * mean) / horizon
        mean = a_s.dot(mean) + drift
        covariance = a_s.dot(covariance).dot(a_s.T) + shock
    return first_moment, second_moment - np.outer(first_moment, first_moment)


def state_covariance(recursion: Recursion) -> Array:
    """Return the same covariance up to rounding, in a time that grows with the logarithm of the horizon.

    The screen asks for it thousands of times before it refuses a world.
    """
    n = len(recursion.a_s)
    # With a last latent that is always 1, the second moments hold the mean too.
    matrix, added, first = np.zeros((3, n + 1, n + 1))
    matrix[:n, :n] = recursion.a_s
    matrix[:n, n] = recursion.drift
    added[:n, :n] = recursion.shock
    first[:n, :n] = recursion.start
    matrix[n, n] = first[n, n] = 1.0
    span = step = _Span(1, matrix, added, first)
    for bit in f"{recursion.horizon:b}"[1:]:
        span = span.then(span).then(step) if bit == "1" else span.then(span)
    second = span.total / recursion.horizon
    return second[:n, :n] - np.outer(second[n, :n], second[n, :n])


class _Span(NamedTuple):
    """Steps that take second moments `S` to `matrix S matrix^T + added`.

    `total` is the sum of the moments before each of an episode's first `n_steps`.
    """

    n_steps: int
    matrix: Array
    added: Array
    total: Array

    def then(self, other: "_Span") -> "_Span":
        added, total = other.matrix @ np.array([self.added, self.total]) @ other.matrix.T
        total += other.total + self.n_steps * other.added
        return _Span(self.n_steps + other.n_steps, other.matrix @ self.matrix, added + other.added, total)
