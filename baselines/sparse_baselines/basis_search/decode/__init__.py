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
# A network is kept if it leaves at most this part of the residuals of the leading principal components.
MAX_RESIDUAL_SHARE = 0.5


def can_train(linear: Steps) -> bool:
    """Whether a network may be tried on these steps. It warns if only torch is lacking."""
    n_steps, n = linear.before.shape
    if n > MAX_LATENTS or linear.inputs.shape[1] > MAX_INPUTS or n_steps < MIN_STEPS:
        return False
    if find_spec("torch") is None:
        warnings.warn(
            "basis-search needs torch for images and curved mixings. "
            "Install sparse-envs again with [torch] after its name or path.",
            MissingExtraWarning,
            stacklevel=3,
        )
        return False
    return True


def keypoint_decoder(
    data: Transitions, linear: Steps, window: int, seed: int, effort: float
) -> Callable[[Array], Array] | None:
    """Return a map from images to the white places of their objects, or None if they show no small ones.

    Args:
        data, linear, effort: as for `network_decoder`.
        window: above 1, a frame may show only some of the latents, so the objects are counted.
    """
    from sparse_baselines.basis_search.decode.keypoints import count_objects, tracked_places

    n_objects = count_objects(data)
    n_pairs, is_odd = divmod(linear.before.shape[1], 2)
    if not n_objects or (is_odd and window == 1) or not n_pairs:
        return None
    decode = tracked_places(data, n_pairs if window == 1 else min(n_objects, n_pairs), window, seed, effort)
    return _if_better(decode, data, linear)


def network_decoder(
    data: Transitions, linear: Steps, seed: int, effort: float
) -> Callable[[Array], Array] | None:
    """Return a network from observations to white features, or None if none makes the dynamics linear.

    Args:
        data: the problem's own steps.
        linear: the same steps in as many white principal components as there are latents.
        effort: multiplies the length of the training.
    """
    from sparse_baselines.basis_search.decode.network import trained_decoder

    return _if_better(trained_decoder(data, linear.before.shape[1], seed, effort), data, linear)


def _if_better(
    decode: Callable[[Array], Array], data: Transitions, linear: Steps
) -> Callable[[Array], Array] | None:
    """Return `decode` and then a whitening, if its features all vary and are the far better predicted."""
    steps = replace(linear, before=decode(data.observations), after=decode(data.next_observations))
    white = whiten_features(steps)
    if len(white) < white.shape[1]:
        return None
    if steps.mapped(white).fit().residuals.var() > MAX_RESIDUAL_SHARE * linear.fit().residuals.var():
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
