"""Lachapelle et al. (2022), "Disentanglement via Mechanism Sparsity Regularization", as the paper gives it.

A variational autoencoder's prior is a transition with a network and independent Gaussian noise for each
latent. Each network reads the last latents and the input through a sampled binary mask, and the bound is
charged for every entry that is expected to be open. docs/mechanisms.md lists the departures.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from sparse_baselines._shared.neural.components import Components, collect_steps, components_of
from sparse_baselines._shared.neural.predictable import Residual
from sparse_baselines._shared.neural.training import descend, seeded
from sparse_envs import check_count, check_number
from sparse_harness import Model, Problem

BATCH_SIZE = 256
# Of the observations' noise and of the posterior.
FIRST_LOG_DEVIATION = -2.0

# The authors' masks start open with a probability of 0.99.
FIRST_LOGIT = 5.0
# They train for far more steps, so here the logits move this much faster than the weights.
LOGIT_GAIN = 10.0
SLOPE = 0.2


def learn(
    problem: Problem,
    *,
    sparsity: float = 0.1,
    n_steps: int = 5200,
    learning_rate: float = 0.012,
    width: int = 64,
    transition_width: int = 32,
) -> Model:
    """Reimplementation of Lachapelle et al. 2022: a VAE with a masked network for each latent.

    Args:
        sparsity: the charge for an open entry of the mask, in nats a step. At 0 there is no mask.
        n_steps, learning_rate: of the optimiser.
        width: of the networks between observations and latents.
        transition_width: of each latent's own network.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or there are over 32 latents or 128 inputs.
    """
    check_number("sparsity", sparsity, 0)
    check_count("n_steps", n_steps, 1)
    check_number("learning_rate", learning_rate, 1e-9, 10**9)
    check_count("width", width, 1, 1024)
    check_count("transition_width", transition_width, 1, 1024)
    data = components_of(collect_steps(problem), problem.n_latents)
    with seeded(problem.seed):
        prior = MaskedPrior(data.n_latents, data.inputs.shape[1], [transition_width] * 2, masked=sparsity > 0)
        autoencoder = Autoencoder(data, prior, width)

        def loss(progress: float) -> Tensor:
            return autoencoder.negative_bound(*data.sample(BATCH_SIZE)) + sparsity * prior.n_open()

        descend(loss, autoencoder.parameters(), n_steps, learning_rate)
    return data.model(autoencoder, prior.eval())


class MaskedPrior(nn.Module):
    """The mean of each next latent, from the last latents and inputs that its row of the mask leaves open.

    In training each row of a batch draws its own mask, with a straight-through Gumbel-sigmoid gradient. In
    evaluation an entry is open if its probability is above a half.

    Args:
        widths: of each network's hidden layers.
        masked: if false, every entry is always open.
    """

    def __init__(self, n_latents: int, n_inputs: int, widths: list[int], *, masked: bool) -> None:
        super().__init__()
        sizes = [n_latents + n_inputs, *widths, 1]
        self.masked = masked
        self.slow_logits = nn.Parameter(torch.full((n_latents, 1, sizes[0]), FIRST_LOGIT / LOGIT_GAIN))
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for n_in, n_out in pairwise(sizes):
            self.weights.append(torch.randn(n_latents, n_in, n_out) / n_in**0.5)
            self.biases.append(torch.randn(n_latents, 1, n_out) / n_in**0.5)

    def n_open(self) -> Tensor:
        """Return the expected number of open entries."""
        return torch.sigmoid(LOGIT_GAIN * self.slow_logits).sum()

    def forward(self, latents: Tensor, inputs: Tensor) -> Tensor:
        """Map `(n_rows, n_latents)` latents and `(n_rows, n_inputs)` inputs to the next latents' means."""
        hidden = torch.cat([latents, inputs], dim=1).expand(latents.shape[1], -1, -1)
        if self.masked:
            hidden = hidden * self._mask(hidden.shape)
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                hidden = nn.functional.leaky_relu(hidden, SLOPE)
            hidden = torch.baddbmm(biases, hidden, weights)
        return hidden[:, :, 0].T

    def _mask(self, shape: torch.Size) -> Tensor:
        logits = LOGIT_GAIN * self.slow_logits
        if not self.training:
            return logits > 0
        soft = torch.sigmoid(logits + torch.rand(shape).logit(eps=1e-7))
        return soft + (soft.round() - soft).detach()


class Autoencoder(nn.Module):
    """A Gaussian posterior for each frame, a generator with one learned variance, and a step's priors."""

    def __init__(self, data: Components, prior: MaskedPrior, width: int) -> None:
        super().__init__()
        n = data.n_latents
        self.spreads = data.spreads
        self.posterior = Residual(len(data.spreads), 2 * n, width, depth=3)
        self.posterior.skip.data[:, n:] = 0
        self.posterior.bias.data[n:] = FIRST_LOG_DEVIATION
        self.generator = Residual(n, len(data.spreads), width, depth=3)
        self.prior = prior
        self.log_noise = nn.Parameter(torch.tensor([FIRST_LOG_DEVIATION]))
        self.first_mean = nn.Parameter(torch.zeros(n))
        # Of the first latents and of the transition's noise.
        self.log_deviations = nn.Parameter(torch.zeros(2, 1, n))

    def forward(self, rows: Tensor) -> Tensor:
        """Return the `(n_rows, n_latents)` posterior means of `(n_rows, n_components)` rows."""
        return self.posterior(rows).chunk(2, dim=1)[0]

    def negative_bound(self, before: Tensor, inputs: Tensor, after: Tensor) -> Tensor:
        """Return minus the evidence lower bound of a step's two frames, in nats and up to a constant."""
        frames = torch.cat([before, after])
        means, log_spreads = self.posterior(frames).chunk(2, dim=1)
        spreads = log_spreads.clamp(max=2.0).exp()
        latents = torch.addcmul(means, spreads, torch.randn_like(means))
        errors = (self.generator(latents) - frames) * self.spreads
        misfit = _gaussian_cost(errors.square(), self.log_noise)
        predicted = self.prior(latents[: len(before)], inputs)
        expected = torch.cat([self.first_mean.expand_as(predicted), predicted])
        squares = ((means - expected).square() + spreads.square()).unflatten(0, (2, -1))
        return (misfit + _gaussian_cost(squares, self.log_deviations) - spreads.log().sum()) / len(before)


def _gaussian_cost(squares: Tensor, log_deviations: Tensor) -> Tensor:
    return (0.5 * squares * (-2 * log_deviations).exp() + log_deviations).sum()
