"""The latent transition of Lachapelle et al.: a network for each latent, behind sampled binary masks."""

from itertools import pairwise

import torch
from torch import Tensor, nn

# The authors' masks start open with a probability of 0.99.
FIRST_LOGIT = 5.0
# They train for far more steps, so here the logits move this much faster than the weights.
LOGIT_GAIN = 10.0
SLOPE = 0.2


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
