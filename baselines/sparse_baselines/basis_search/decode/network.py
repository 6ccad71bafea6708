"""Trains a network that maps curved observations or images to features with linear dynamics. Needs torch.

It starts from the linear features that past inputs predict best: a linear system's state is a weighted sum of
its past inputs, and a curved function of the state is not.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import eigh

from sparse_baselines._shared.arrays import Array, IntArray, regress
from sparse_baselines._shared.neural.components import components_of
from sparse_baselines._shared.neural.encoders import Transition
from sparse_baselines._shared.neural.predictable import Neighbourhoods, Residual, train_decoder
from sparse_baselines._shared.neural.training import seeded
from sparse_baselines._shared.steps import Steps, step_numbers
from sparse_baselines._shared.whitening import whiten_covariance
from sparse_harness import Transitions

N_COMPONENTS = 256
WIDTH = 64
DEPTH = 2
N_STEPS = 2000
# For up to 16 components. With more it falls, or the network would learn to read the last action off them.
LEARNING_RATE = 0.004
WHITENESS = 0.3

N_LAGS = 4
# Older inputs are summed with these rates of forgetting.
DECAYS = 0.5, 0.75, 0.9, -0.6
# Earlier steps of an episode still remember its start, which no input explains.
N_SETTLING_STEPS = 12
# The last action can often be read off the state, and a feature that does so is no latent. So it counts less.
LAST_INPUT_WEIGHT = 0.1
# The price of a component's weight, for the strongest one. It favours features that vary smoothly.
RIDGE = 0.001
MIN_UNEXPLAINED = 0.01


def trained_decoder(steps: Transitions, n_latents: int, seed: int, effort: float) -> Callable[[Array], Array]:
    """Return a map from a problem's own observations to `n_latents` features, in no particular basis.

    Args:
        effort: multiplies the number of the optimiser's steps.
    """
    data = components_of(steps, n_latents, N_COMPONENTS)
    n_components = data.before.shape[1]
    with seeded(seed):
        decoder = Residual(n_components, data.n_latents, WIDTH, DEPTH)
        if data.inputs.shape[1]:
            after, inputs, spreads = (x.double().numpy() for x in (data.after, data.inputs, data.spreads))
            start = driven_features(after, inputs, step_numbers(steps.episodes), spreads, data.n_latents)
            decoder.skip.detach().copy_(torch.as_tensor(start.T))
        decoded = decoder(data.before), data.inputs, decoder(data.after)
        train_decoder(
            data,
            decoder,
            Transition(Steps(*(x.detach().double().numpy() for x in decoded))),
            int(np.ceil(effort * N_STEPS)),
            learning_rate=LEARNING_RATE * min(1, 4 / n_components**0.5),
            whiteness=WHITENESS,
            neighbourhoods=Neighbourhoods.of(data),
        )
    return data.decoder(decoder)


def driven_features(after: Array, inputs: Array, ages: IntArray, spreads: Array, n_features: int) -> Array:
    """Return `(n_features, n_components)` rows, whose features are white and the best explained by inputs.

    Args:
        after: `(n_steps, n_components)` white principal components after each step, in the order taken.
        inputs: `(n_steps, n_inputs)`, centred.
        ages: `(n_steps,)`, how many steps of its episode came before each.
        spreads: `(n_components,)`, the components' deviations before they were whitened.
    """
    rows = np.flatnonzero(ages >= min(N_SETTLING_STEPS, np.median(ages)))
    past = [inputs]
    for _ in range(N_LAGS):
        past.append(np.roll(past[-1], 1, axis=0) * (ages > 0)[:, None])
    older = np.hstack([*past[1:-1], *(_summed(past[-1], ages, decay) for decay in DECAYS)])
    centred = after[rows] - after[rows].mean(axis=0)
    without_last = regress(inputs[rows], centred)[1]
    without_any = regress(np.hstack([inputs, older])[rows], centred)[1]
    whole, not_last, unexplained = (x.T @ x / len(rows) for x in (centred, without_last, without_any))
    explained = not_last - unexplained + LAST_INPUT_WEIGHT * (whole - not_last)
    price = np.diag(MIN_UNEXPLAINED + RIDGE * (spreads[0] / spreads) ** 2)
    best = eigh(explained, unexplained + price)[1].T[::-1][:n_features]
    return whiten_covariance(best @ best.T, negligible=0.0) @ best


def _summed(inputs: Array, ages: IntArray, decay: float) -> Array:
    """Return each step's input plus `decay` times the sum before it, which starts anew with each episode."""
    sums = inputs.copy()
    for row in np.flatnonzero(ages):
        sums[row] += decay * sums[row - 1]
    return sums
