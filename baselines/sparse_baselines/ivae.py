"""Khemakhem et al. (2020), "Variational Autoencoders and Nonlinear ICA: A Unifying Framework".

Given an auxiliary variable, the latents are independent, with a location and a scale that a network learns.
They are identified if that variable changes their scales in enough ways. docs/baselines.md lists the
departures.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.neural.encoders import Networks, Transition, learn_trunk, train_autoencoder
from sparse_baselines._shared.neural.training import converge, descend, seeded, tensors
from sparse_baselines._shared.steps import Steps
from sparse_envs import check_choice, check_count
from sparse_harness import Model, Problem

_N_HIDDEN = 32
_BATCH_SIZE = 512
_LEARNING_RATE = 0.03
# The posterior's variance, for features of unit variance. It bounds the likelihood of a noiseless world.
_POSTERIOR_VARIANCE = 1e-3
_N_FINAL_STEPS = 20


def learn(
    problem: Problem,
    *,
    auxiliary: str = "observation",
    prior: str = "laplace",
    encoder: str = "auto",
    n_mlp_steps: int = 2000,
    n_steps: int = 400,
    n_components: int | None = None,
) -> Model:
    """Reimplementation of Khemakhem et al. 2020: a VAE whose factorised prior depends on the step before.

    Args:
        auxiliary: what the prior sees: the `"input"`, the last `"observation"`, or `"both"`.
        prior: `"gaussian"` or `"laplace"`.
        encoder: `"linear"`, `"mlp"`, or `"auto"`: convolutional for images, and else chosen from the data.
        n_mlp_steps: the length of the autoencoder's training, where there is one.
        n_steps: the length of the last layer's training.
        n_components: how many principal components the encoder reads, up to 256. It starts from their best
            predicted mixtures, and images get no convolutions. By default it reads one for each feature.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_choice("auxiliary", auxiliary, ("input", "observation", "both"))
    check_choice("prior", prior, ("gaussian", "laplace"))
    check_count("n_mlp_steps", n_mlp_steps, 1)
    check_count("n_steps", n_steps, 1)

    def train(networks: Networks) -> nn.Module:
        return train_autoencoder(networks, _Prior(networks.white, auxiliary, prior), n_mlp_steps)

    with seeded(problem.seed):
        trunk = learn_trunk(problem, encoder, train, n_components)
        return trunk.model(_likeliest_head(trunk.steps, _Prior(trunk.steps, auxiliary, prior), n_steps))


class _Prior(nn.Module):
    """Independent latents, whose location is linear in the auxiliary variable and whose scale is an MLP."""

    def __init__(self, steps: Steps, auxiliary: str, family: str) -> None:
        super().__init__()
        size = steps.before.shape[1]
        n_inputs = steps.inputs.shape[1]
        self._shown = (float(auxiliary != "input"), float(auxiliary != "observation"))
        self._family = family
        self.location = Transition(
            Steps(steps.before * self._shown[0], steps.inputs * self._shown[1], steps.after)
        )
        self.hidden = nn.Linear(size + n_inputs, _N_HIDDEN)
        self.log_scale = nn.Linear(_N_HIDDEN, size)
        nn.init.zeros_(self.log_scale.weight)
        nn.init.constant_(self.log_scale.bias, 0.5 * np.log(self.location.residuals.var() + 0.02))

    def forward(self, before: Tensor, inputs: Tensor, after: Tensor, head: Tensor | None = None) -> Tensor:
        """Return the mean negative log-density of the latents `after`, or of `head` applied to them."""
        before = before * self._shown[0]
        inputs = inputs * self._shown[1]
        errors = after - self.location(before, inputs)
        squares = errors.square() + 1e-8 if head is None else (errors @ head.T).square() + _POSTERIOR_VARIANCE
        log_scales = self.log_scale(self.hidden(torch.cat([before, inputs], dim=1)).tanh())
        squares = squares * (-2 * log_scales).exp()
        energies = squares / 2 if self._family == "gaussian" else (2 * squares).sqrt()
        return (energies + log_scales).sum() / len(after)


def _likeliest_head(steps: Steps, prior: _Prior, n_steps: int) -> Array:
    """Train the last layer. Its generator is its inverse, so the bound is the exact likelihood."""
    data = tensors(steps.before, steps.inputs, steps.after)
    size = steps.before.shape[1]
    head = nn.Parameter(torch.linalg.qr(torch.randn(size, size))[0].contiguous())

    def loss(rows: Tensor | slice) -> Tensor:
        unit = normalize(head)
        return prior(*(part[rows] for part in data), unit) - torch.linalg.slogdet(unit)[1]

    parameters = [head, *prior.parameters()]
    descend(lambda _: loss(torch.randint(len(data[0]), (_BATCH_SIZE,))), parameters, n_steps, _LEARNING_RATE)
    converge(lambda: loss(slice(None)), parameters, _N_FINAL_STEPS)
    return head.detach().double().numpy()
