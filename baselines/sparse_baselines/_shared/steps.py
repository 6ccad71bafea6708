"""Transitions in a learner's own coordinates, and their least-squares model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sparse_baselines._shared.arrays import Array, IntArray, project
from sparse_harness import Model, Transitions, Unsupported, fit_dynamics


class ObservationModel(NamedTuple):
    """`o' = state_weights o + action_weights u + residuals`, known as `W_o` and `W_a`.

    The shapes are `(n_obs, n_obs)`, `(n_obs, n_inputs)` and `(n_steps, n_obs)`.
    """

    state_weights: Array
    action_weights: Array
    residuals: Array


def fit_observation_model(observations: Array, inputs: Array, next_observations: Array) -> ObservationModel:
    """Fit by least squares, without a bias. Directions that the data never visits get zero weight.

    Args:
        observations, next_observations: `(n_steps, n_obs)`.
        inputs: `(n_steps, n_inputs)`.
    """
    x = np.hstack([observations, inputs])
    weights = np.linalg.lstsq(x, next_observations, rcond=1e-10)[0].T
    n_obs = observations.shape[1]
    return ObservationModel(weights[:, :n_obs], weights[:, n_obs:], next_observations - x @ weights.T)


def principal_axes(data: Transitions, n_latents: int | None) -> Array:
    """Return `(n_latents, n_obs)` orthonormal rows that span the signal, strongest first.

    Where `n_latents` is hidden, the cut is made at the largest drop in the spectrum, if that is at least
    tenfold in variance and what lies below it cannot be predicted from the step before.
    """
    seen = np.vstack([data.observations, data.next_observations])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(seen.T)))
    variances = np.maximum(variances[::-1], 1e-14 * variances[-1])
    axes = axes.T[::-1]
    if n_latents is not None:
        return axes[:n_latents]
    drops = variances[:-1] / variances[1:]
    if not len(drops) or drops.max() < 10:
        return axes
    n_kept = int(drops.argmax()) + 1
    if variances[n_kept] > 1e-12 * variances[0]:
        rest = (data.next_observations - seen.mean(axis=0)) @ axes[n_kept:].T
        before = np.hstack([data.observations, np.ones((len(data), 1))])
        if (
            fit_observation_model(before, data.inputs, rest).residuals.var(axis=0) < 0.8 * rest.var(axis=0)
        ).any():
            return axes[variances > 1e-12 * variances[0]]
    return axes[:n_kept]


def fit_in_subspace(data: Transitions, n_latents: int | None) -> tuple[Array, ObservationModel]:
    """Return the `principal_axes` of `data`, and the model of the observations projected on them."""
    axes = principal_axes(data, n_latents)
    return axes, fit_observation_model(
        data.observations @ axes.T, data.inputs, data.next_observations @ axes.T
    )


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


def fitted_model(decoder: Array, data: Transitions) -> Model:
    """Return the `(n_features, n_obs)` decoder with the matrices that `fit_dynamics` finds on `data`.

    They are there for the caller to read. In a score, the harness fits and prunes its own.
    """
    before = project(data.observations, decoder)
    after = project(data.next_observations, decoder)
    return Model(decoder, **fit_dynamics(before, data.inputs, after)._asdict(), refit=True)
