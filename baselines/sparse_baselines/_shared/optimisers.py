"""Adam and SOAP on NumPy arrays. At these sizes `torch.optim` spends most of a step on bookkeeping."""

import math

import numpy as np

from sparse_baselines._shared.arrays import Array

BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-8
SOAP_MEMORY = 0.98
STEPS_PER_BASIS = 20


class Adam:
    """Turns successive gradients of one `shape` into the steps that `torch.optim.Adam` would subtract."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean = np.zeros(shape)
        self._square = np.zeros(shape)
        self._n_steps = 0

    def step(self, gradient: Array, learning_rate: float) -> Array:
        """Take in the next gradient, and return the step to subtract, which has the same shape."""
        # The moments are kept as plain decayed sums, and their factors folded into two scalars.
        self._n_steps += 1
        self._mean *= BETA_1
        self._mean += gradient
        self._square *= BETA_2
        self._square += gradient * gradient
        first = (1 - BETA_1) / (1 - BETA_1**self._n_steps)
        second = math.sqrt((1 - BETA_2) / (1 - BETA_2**self._n_steps))
        return self._mean / (np.sqrt(self._square) + EPSILON / second) * (learning_rate * first / second)


class Soap:
    """Adam in the eigenbases of a matrix's gradients, which needs far fewer steps.

    From Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam".

    Args:
        weights: `(..., n_rows, n_columns)`, a matrix or a stack of them, which each step changes in place.
    """

    def __init__(self, weights: Array) -> None:
        self._weights = weights
        self._mean = np.zeros_like(weights)
        self._power = np.zeros_like(weights)
        self._bases = [np.eye(size, dtype=weights.dtype) for size in weights.shape[-2:]]
        self._moments = [
            np.zeros((*weights.shape[:-2], *basis.shape), weights.dtype) for basis in self._bases
        ]
        self._n_steps = 0

    def step(self, gradient: Array, learning_rate: float) -> None:
        """Move the weights against `gradient`, which has their shape."""
        for moment, side in zip(self._moments, (gradient, gradient.mT), strict=True):
            moment *= SOAP_MEMORY
            moment += side @ side.mT
        self._n_steps += 1
        if self._n_steps % STEPS_PER_BASIS == 0:
            self._turn()
        left, right = self._bases
        turned = left.mT @ gradient @ right
        self._mean += (1 - BETA_1) * (turned - self._mean)
        self._power += (1 - SOAP_MEMORY) * (turned * turned - self._power)
        self._weights -= learning_rate * (left @ (self._mean / (np.sqrt(self._power) + EPSILON)) @ right.mT)

    def _turn(self) -> None:
        """Renew the eigenbases, and carry Adam's averages over to them."""
        bases = [
            np.linalg.eigh(moment.astype(np.float64))[1].astype(moment.dtype) for moment in self._moments
        ]
        left, right = (new.mT @ old for new, old in zip(bases, self._bases, strict=True))
        self._mean = left @ self._mean @ right.mT
        self._power = left**2 @ self._power @ right.mT**2
        self._bases = bases
