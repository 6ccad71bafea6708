"""Transitions in a learner's own coordinates."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from sparse_baselines.observation_model import ObservationModel, fit_observation_model
from sparse_envs.arrays import Array, IntArray
from sparse_harness import Transitions, Unsupported


@dataclass(frozen=True)
class Steps:
    """The features before and after each step, and its input.

    Attributes:
        before, after: `(n_steps, n_features)`.
        inputs: `(n_steps, n_inputs)`.
        continued: the rows that belong to the same episode as the row above them. By default, none.
    """

    before: Array
    inputs: Array
    after: Array
    continued: IntArray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def of(cls, data: Transitions) -> "Steps":
        """Return the steps of `data`, with its observations as the features."""
        continued = 1 + np.flatnonzero(np.diff(data.episodes) == 0)
        return cls(data.observations, data.inputs, data.next_observations, continued)

    def mapped(self, by: Array | Callable[[Array], Array]) -> "Steps":
        """Return the same steps in new features.

        Args:
            by: a matrix `(n_new, n_features)`, or a function from rows of features to rows of new ones.
        """
        if callable(by):
            return replace(self, before=by(self.before), after=by(self.after))
        return replace(self, before=self.before @ by.T, after=self.after @ by.T)

    def first(self, n_steps: int) -> "Steps":
        """Return the first `n_steps`, or all if there are fewer."""
        rows = slice(n_steps)
        continued = self.continued[self.continued < n_steps]
        return Steps(self.before[rows], self.inputs[rows], self.after[rows], continued)

    def starts(self) -> Array:
        """Return `(n_episodes, n_features)`, the features before the first step of each episode."""
        return np.delete(self.before, self.continued, axis=0)

    def all_features(self) -> Array:
        """Return `(2 * n_steps, n_features)`: the rows of `before`, and then those of `after`."""
        return np.vstack([self.before, self.after])

    def check_varies(self) -> None:
        """Raise `Unsupported` if no feature ever changes."""
        if not np.ptp(self.all_features(), axis=0).any():
            raise Unsupported("The observations never change, so there is nothing to unmix.")

    def inputs_sum_to_one(self) -> bool:
        """Whether every step's inputs sum to 1, as one-hot actions do. They then hold a bias already."""
        return np.allclose(self.inputs.sum(axis=1), 1.0)

    def biased_inputs(self) -> Array:
        """Return the inputs, with a last column of ones unless they always sum to 1."""
        if self.inputs_sum_to_one():
            return self.inputs
        return np.hstack([self.inputs, np.ones((len(self.inputs), 1))])

    def fit(self) -> ObservationModel:
        """Return the least-squares model of `after`, from `before` and `biased_inputs()`."""
        return fit_observation_model(self.before, self.biased_inputs(), self.after)


def step_numbers(episodes: IntArray) -> IntArray:
    """Return how many steps of its episode came before each row, from the rows' `(n_steps,)` episode ids.

    >>> step_numbers(np.array([7, 7, 7, 2, 2]))
    array([0, 1, 2, 0, 1])
    """
    rows = np.arange(len(episodes))
    starts = np.diff(episodes, prepend=episodes[0]) != 0
    return rows - np.maximum.accumulate(rows * starts)
