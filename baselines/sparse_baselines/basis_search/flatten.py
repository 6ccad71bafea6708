"""Decides whether a network should decode observations that lie on a curved surface, and whether it did."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features
from sparse_envs.arrays import Array
from sparse_harness import MissingExtraWarning, Transitions

MAX_LATENTS = 32
MAX_INPUTS = 128
MIN_STEPS = 1000
# The network is kept if it leaves at most this part of the residuals of the leading principal components.
MAX_RESIDUAL_SHARE = 0.5


def flatten(data: Transitions, linear: Steps, seed: int, effort: float) -> Callable[[Array], Array] | None:
    """Return a network from observations to white features, or None if none makes the dynamics linear.

    Args:
        data: the problem's own steps.
        linear: the same steps in as many white principal components as there are latents.
        effort: multiplies the length of the training.
    """
    n_steps, n = linear.before.shape
    if n > MAX_LATENTS or linear.inputs.shape[1] > MAX_INPUTS or n_steps < MIN_STEPS:
        return None
    if find_spec("torch") is None:
        warnings.warn(
            "basis-search needs torch for images and curved mixings. "
            "Install sparse-envs again with [torch] after its name or path.",
            MissingExtraWarning,
            stacklevel=3,
        )
        return None
    from sparse_baselines.basis_search.network import trained_decoder

    decode = trained_decoder(data, n, seed, effort)
    steps = replace(linear, before=decode(data.observations), after=decode(data.next_observations))
    white = whiten_features(steps)
    steps = steps.mapped(white)
    if len(white) < n or steps.fit().residuals.var() > MAX_RESIDUAL_SHARE * linear.fit().residuals.var():
        return None
    return lambda observations: decode(observations) @ white.T
