"""Adam for one small array. At these sizes `torch.optim` spends nearly all of a step on bookkeeping."""

import math

import numpy as np

from sparse_envs.arrays import Array

BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-8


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
