"""The second stage: tries decoders that no matrix could replace, and keeps one only if it helps."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.misfit import Misfit
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features
from sparse_baselines.basis_search.decode.flow import learn_flow, suits_flow
from sparse_harness import MissingExtraWarning, Transitions

MAX_LATENTS = 32
MAX_INPUTS = 128
MIN_STEPS = 1000
# The network is kept if it leaves at most this part of the residuals of the leading principal components.
MAX_RESIDUAL_SHARE = 0.5


def network_decoder(
    data: Transitions, linear: Steps, seed: int, effort: float
) -> Callable[[Array], Array] | None:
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
    from sparse_baselines.basis_search.decode.network import trained_decoder

    decode = trained_decoder(data, n, seed, effort)
    steps = replace(linear, before=decode(data.observations), after=decode(data.next_observations))
    white = whiten_features(steps)
    steps = steps.mapped(white)
    if len(white) < n or steps.fit().residuals.var() > MAX_RESIDUAL_SHARE * linear.fit().residuals.var():
        return None
    return lambda observations: decode(observations) @ white.T


def flow_decoder(
    whiten: Callable[[Array], Array], steps: Steps, misfit: Misfit, rng: np.random.Generator, effort: float
) -> Callable[[Array], Array] | None:
    """Return `whiten` and then a flow, if that undoes the misfit of `steps`, which are in its features."""
    if not suits_flow(steps):
        return None
    flow = learn_flow(steps, rng, effort)
    if not misfit.is_undone(Misfit.of(steps.mapped(flow), rng)):
        return None
    return lambda observations: flow(whiten(observations))
