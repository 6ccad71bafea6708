"""The curiosity rewards: how wrong the model was on a step, and how wrong it expects to be."""

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness import Transitions

_RIDGE = 1e-9


def prediction_error(predictions: Array, next_observations: Array) -> Array:
    """Return the paper's reward for each of `(n_steps, n_obs)` rows: `|o' - prediction| / |o'|`, or 0 at 0.

    >>> prediction_error(np.array([[3.0, 3.0]]), np.array([[3.0, 4.0]]))
    array([0.2])
    """
    errors, sizes = np.linalg.norm([next_observations - predictions, next_observations], axis=2)
    return np.divide(errors, sizes, out=np.zeros(len(sizes)), where=sizes > 0)


class ExpectedError:
    """The standard error of the estimated effect of a step's input, in units of the noise, kept below 1.

    The error actually made is 0 once a noiseless step has been seen, and in a noisy world it is mostly noise.
    This one is `sqrt(v / (1 + v))`, where `v` is the variance of `W_a u` under least squares. It is 1 for an
    action never taken and about `1 / sqrt(1 + k)` for one taken `k` times, and stays high while the state
    predicts the action.
    """

    def __init__(self, n_obs: int, n_inputs: int) -> None:
        self._n_obs = n_obs
        self._gram = np.zeros((n_obs + n_inputs, n_obs + n_inputs))

    def __call__(self, batch: Transitions) -> Array:
        """Return the reward of each step against all earlier batches, and remember this one."""
        x = np.hstack([batch.observations, batch.inputs])
        n = self._n_obs
        before = self._gram
        self._gram = self._gram + x.T @ x
        scale = np.sqrt(np.where(self._gram.diagonal() > 0, self._gram.diagonal(), 1.0))
        inverse = np.linalg.inv(before / np.outer(scale, scale) + _RIDGE * np.eye(len(scale)))
        inputs = batch.inputs / scale[n:]
        variance = abs((inputs @ inverse[n:, n:] * inputs).sum(axis=1))
        return np.sqrt(variance / (1 + variance))
