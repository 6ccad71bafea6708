"""Trains a network that maps curved observations or images to features with linear dynamics. Needs torch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines.basis_search.history import driven_features
from sparse_baselines.neural.components import Components, components_of
from sparse_baselines.neural.neighbourhoods import Neighbourhoods
from sparse_baselines.neural.predictable import train_decoder
from sparse_baselines.neural.residual import Residual
from sparse_baselines.neural.training import seeded, tensors
from sparse_baselines.regression import regress
from sparse_baselines.steps import step_numbers
from sparse_envs.arrays import Array
from sparse_harness import Transitions

N_COMPONENTS = 256
WIDTH = 64
DEPTH = 2
N_STEPS = 2000
# For up to 16 components. With more it falls, or the network would learn to read the last action off them.
LEARNING_RATE = 0.004
WHITENESS = 0.3


class LinearStep(nn.Module):
    """Linear dynamics, which start as the least-squares fit to the features of `decoder`."""

    @torch.no_grad()
    def __init__(self, data: Components, decoder: nn.Module) -> None:
        super().__init__()
        x = torch.cat([decoder(data.before), data.inputs, torch.ones(len(data.inputs), 1)], dim=1)
        (weights,) = tensors(regress(x.double().numpy(), decoder(data.after).double().numpy())[0])
        self.weights = nn.Parameter(weights[:-1].clone())
        self.bias = nn.Parameter(weights[-1].clone())

    def forward(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Map `(n_rows, n_features)` and `(n_rows, n_inputs)` to the next features."""
        return torch.addmm(self.bias, torch.cat([features, inputs], dim=1), self.weights)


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
        train_decoder(
            data,
            decoder,
            LinearStep(data, decoder),
            int(np.ceil(effort * N_STEPS)),
            learning_rate=LEARNING_RATE * min(1, 4 / n_components**0.5),
            whiteness=WHITENESS,
            neighbourhoods=Neighbourhoods.of(data),
        )
    return data.decoder(decoder)
