"""The optimiser of the flow: Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam"."""

import numpy as np

from sparse_envs.arrays import Array

REFRESH_EVERY = 25


class Soap:
    """Adam in the eigenbases of the gradients' row and column moments, for a stack of matrices.

    Args:
        weights: `(n_matrices, n_rows, n_columns)`, which each step changes in place.
    """

    def __init__(self, weights: Array) -> None:
        self._weights = weights
        self._n_steps = 0
        self._mean = np.zeros_like(weights)
        self._power = np.zeros_like(weights)
        self._moments = [np.zeros((len(weights), size, size), weights.dtype) for size in weights.shape[1:]]

    def step(self, gradient: Array, rate: float) -> None:
        """Move the weights against `gradient`, which has their shape, at the learning rate `rate`."""
        for moment, side in zip(self._moments, (gradient, gradient.mT), strict=True):
            moment += 0.02 * (side @ side.mT - moment)
        if self._n_steps % REFRESH_EVERY == 0 or self._n_steps < 5:
            self._axes = [np.linalg.eigh(moment)[1] for moment in self._moments]
        self._n_steps += 1
        left, right = self._axes
        self._mean += 0.1 * (gradient - self._mean)
        self._power += max(0.02, 1 / self._n_steps) * ((left.mT @ gradient @ right) ** 2 - self._power)
        scaled = left.mT @ self._mean @ right / np.sqrt(self._power + 1e-12)
        self._weights -= rate * (left @ scaled @ right.mT)
