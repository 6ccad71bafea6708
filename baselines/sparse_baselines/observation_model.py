"""The linear model of the observations, on which several learners build."""

from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness import Transitions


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
