"""Exact moments of a linear world's states under uniform play."""

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.linear.dynamics import LinearWorld


def state_moments(world: LinearWorld) -> tuple[Array, Array]:
    """Return the mean and the covariance of the state before a step, pooled over an episode."""
    n = world.n_latents
    drift = world.A_a.mean(axis=1)
    shock = world.A_a @ world.A_a.T / world.n_actions - np.outer(drift, drift)
    if world.noise_factor is not None:
        shock += world.noise_factor @ world.noise_factor.T
    mean = np.zeros(n)
    covariance = np.zeros((n, n)) if world.start_factor is None else world.start_factor @ world.start_factor.T
    first, second, a_s, horizon = np.zeros(n), np.zeros((n, n)), world.A_s, world.horizon
    for _ in range(horizon):
        first += mean / horizon
        second += (covariance + mean[:, None] * mean) / horizon
        mean = a_s.dot(mean) + drift
        covariance = a_s.dot(covariance).dot(a_s.T) + shock
    return first, second - np.outer(first, first)
