"""Canonical variates: the mixtures of many principal components that the step before predicts best.

Where the observations span more dimensions than there are latents, as images do, the leading components
leave out much of the state. Ordering more of them by how well they are predicted keeps it.
"""

import copy
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.standard import Standard, standardise
from sparse_baselines._shared.steps import Steps, principal_axes, step_numbers
from sparse_baselines._shared.whitening import MAX_FEATURES, Whitening, whiten
from sparse_envs import check_count
from sparse_harness import Transitions

# Makes a direction that no next observation varies in look unpredictable, and not perfectly predicted.
_RIDGE = 1e-6
# Orders the directions that no input moves by how well they are predicted.
_PASSIVE_WEIGHT = 0.01


def check_components(n_components: int | None) -> None:
    """Raise a `ValueError` unless the setting is None, or a whole number from 1 to 256."""
    if n_components is not None:
        check_count("n_components", n_components, 1, MAX_FEATURES)


def whiten_variates(
    data: Transitions, n_latents: int | None, n_components: int
) -> tuple[Whitening, Steps, int]:
    """Do as `whiten` does, and then turn the components so that the best predicted come first.

    Args:
        n_latents: the number of features, or None to let `principal_axes` choose.
        n_components: the most components to keep, unless there are more features than that.

    Returns:
        The whitening, the steps after it, and the number of features.

    Raises:
        Unsupported: as for `whiten`.
    """
    Steps.of(data).check_varies()
    n_features = n_latents or len(principal_axes(data, None))
    white, steps = whiten(data, max(n_features, n_components))
    n_features = min(n_features, len(white.matrix))
    turn = _best_predicted(steps)
    return Whitening(turn @ white.matrix, white.mean), steps.mapped(turn), n_features


def standardise_to_variates(
    observed: Transitions, n_latents: int | None, n_components: int
) -> tuple[Standard, Transitions]:
    """Do as `standardise` does, and keep one variate for each feature. See `whiten_variates`.

    The effects of discrete actions are sparse only about the system's resting point. A black image is no
    such point, so images take the mean of the episodes' first ones as their origin.
    """
    standard, data = standardise(observed, max(n_latents or 0, n_components))
    white, _, n_features = whiten_variates(data, n_latents, n_components)
    rows = white.matrix[:n_features]
    rest = np.zeros(rows.shape[1])
    if len(observed.observation_shape) > 1:
        rest = data.observations[step_numbers(data.episodes) == 0].mean(axis=0)
    kept = copy.copy(data)
    kept.observations = (data.observations - rest) @ rows.T
    kept.next_observations = (data.next_observations - rest) @ rows.T
    kept.observation_shape = (n_features,)
    axes = rows if standard.axes is None else rows @ standard.axes
    return replace(standard, axes=axes, origin=rows @ (standard.origin + rest)), kept


def _best_predicted(steps: Steps) -> Array:
    """Return the rotation of white `steps` that puts first the changes that the inputs explain best.

    The square of a slow latent is as easy to predict as the latent, but no input has a fixed effect on it. So
    the residuals are measured against those of a model without the inputs.
    """
    passive = replace(steps, inputs=steps.inputs[:, :0])
    left, changes, whole = (
        np.cov(rows.T) + _RIDGE * np.eye(rows.shape[1])
        for rows in (steps.fit().residuals, passive.fit().residuals, steps.after)
    )
    return np.linalg.qr(eigh(left, changes + _PASSIVE_WEIGHT * whole)[1])[0].T
