"""Exact moments of a linear world's states under uniform play."""

from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.linear.dynamics import LinearWorld


def state_moments(world: LinearWorld) -> tuple[Array, Array]:
    """Return the mean and the covariance of the state before a step, pooled over an episode.

    A nonlinear encoder is built from these, so their rounding is part of the world.
    """
    n, (covariance, drift, shock) = world.n_latents, _sources(world)
    mean, first, second, a_s, horizon = np.zeros(n), np.zeros(n), np.zeros((n, n)), world.A_s, world.horizon
    for _ in range(horizon):
        first += mean / horizon
        second += (covariance + mean[:, None] * mean) / horizon
        mean = a_s.dot(mean) + drift
        covariance = a_s.dot(covariance).dot(a_s.T) + shock
    return first, second - np.outer(first, first)


def state_covariance(world: LinearWorld) -> Array:
    """Return the same covariance up to rounding, in a time that grows with the logarithm of the horizon."""
    n, (start, drift, shock) = world.n_latents, _sources(world)
    # With a last latent that is always 1, the second moments hold the mean too.
    matrix, added, first = np.zeros((3, n + 1, n + 1))
    matrix[:n, :n], matrix[:n, n], matrix[n, n] = world.A_s, drift, 1.0
    added[:n, :n], first[:n, :n], first[n, n] = shock, start, 1.0
    span = step = _Span(1, matrix, added, first)
    for bit in f"{world.horizon:b}"[1:]:
        span = span.then(span).then(step) if bit == "1" else span.then(span)
    second = span.total / world.horizon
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


def _sources(world: LinearWorld) -> tuple[Array, Array, Array]:
    """Return the first state's covariance, and the mean and the covariance of what a step adds."""
    n, drift = world.n_latents, world.A_a.mean(axis=1)
    shock = world.A_a @ world.A_a.T / world.n_actions - np.outer(drift, drift)
    if world.noise_factor is not None:
        shock += world.noise_factor @ world.noise_factor.T
    start = np.zeros((n, n)) if world.start_factor is None else world.start_factor @ world.start_factor.T
    return start, drift, shock
