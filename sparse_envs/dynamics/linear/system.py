"""The linear dynamics `s' = A_s s + A_a u + noise`."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.dynamics.base import scale
from sparse_envs.dynamics.equations import EquationDynamics
from sparse_envs.dynamics.linear.moments import Recursion, state_moments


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

    def _move(self, states: Array, inputs: Array) -> Array:
        # The order of these products decides their rounding, which is part of every released episode.
        return (self.A_s.dot(states.T) + self.A_a.dot(inputs.T)).T
