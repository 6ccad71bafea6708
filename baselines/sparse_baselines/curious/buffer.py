"""The replay buffer from which the model is fitted."""

import numpy as np

from sparse_baselines.resting_point import episode_starts
from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array
from sparse_harness import Problem, Transitions

_MAX_STARTS = 1000


class Buffer:
    """A uniform sample of all the steps ever added, so that early, exploratory ones stay in it.

    Args:
        size: the most steps that it holds.

    Raises:
        ValueError: if `size` is not a whole number above 0.
    """

    def __init__(self, problem: Problem, size: int, rng: np.random.Generator) -> None:
        n_obs = problem.n_obs
        n_inputs = problem.n_inputs
        size = min(check_count("buffer_size", size, 1), problem.budget)
        self.n_seen = 0
        self._rows = np.empty((size, 2 * n_obs + n_inputs))
        self._cuts = [n_obs, n_obs + n_inputs]
        self._starts = np.empty((0, n_obs))
        self._rng = rng

    def add(self, batch: Transitions) -> None:
        """Reservoir sampling: once the buffer is full, step `k` replaces a row with chance `size / k`."""
        size = len(self._rows)
        numbers = self.n_seen + np.arange(len(batch))
        places = np.where(numbers < size, numbers, self._rng.integers(numbers + 1))
        kept = places < size
        rows = np.hstack([batch.observations, batch.inputs, batch.next_observations])
        self._rows[places[kept]] = rows[kept]
        self.n_seen += len(batch)
        if len(self._starts) < _MAX_STARTS:
            self._starts = np.vstack([self._starts, episode_starts(batch)])

    def starts(self) -> Array:
        """Return the first observations of the early episodes, which a sample does not show."""
        return self._starts

    def sample(self) -> Transitions:
        """Return the rows, in no order."""
        return Transitions(*np.hsplit(self._rows[: self.n_seen].copy(), self._cuts))
