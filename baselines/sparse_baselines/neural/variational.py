"""The variational autoencoder that undoes a non-linear mixing, under a learner's own prior."""

import torch
from torch import Tensor, nn

from sparse_baselines.neural.convolutions import N_HIDDEN
from sparse_baselines.neural.encoders import Networks
from sparse_baselines.neural.training import descend, tensors

LEARNING_RATE = 0.03
_FIRST_LOG_DEVIATION = -2.0


def train_autoencoder(networks: Networks, prior: nn.Module, n_steps: int) -> nn.Module:
    """Maximise the evidence lower bound of each observation given the step before, and return the encoder.

    The posterior is a diagonal Gaussian about the encoder's output, and the observation an isotropic one
    about the generator's. Their variances are learned.

    Args:
        prior: `prior(before, inputs, after)` is the mean negative log-density of the latents `after`.
        n_steps: the number of batches to train on.
    """
    shown = networks.shown
    before, inputs, after = tensors(shown.before, shown.inputs, shown.after)
    batch_size = networks.batch_size
    encoder = networks.encoder()
    generator = networks.generator()
    log_spread = nn.Linear(N_HIDDEN, networks.white.before.shape[1])
    nn.init.zeros_(log_spread.weight)
    nn.init.constant_(log_spread.bias, _FIRST_LOG_DEVIATION)
    log_noise = nn.Parameter(torch.tensor(_FIRST_LOG_DEVIATION))

    def negative_bound(progress: float) -> Tensor:
        rows = torch.randint(len(inputs), (batch_size,))
        seen = torch.cat([before[rows], after[rows]])
        means, hidden = encoder.with_hidden(seen)
        log_spreads = log_spread(hidden).clamp(max=2.0)
        latents = torch.addcmul(means, torch.randn_like(means), log_spreads.exp())
        earlier, later = latents.chunk(2)
        error = nn.functional.mse_loss(generator(later), seen[batch_size:])
        misfit = seen.shape[1] * (0.5 * error * (-2 * log_noise).exp() + log_noise)
        return misfit + prior(earlier, inputs[rows], later) - log_spreads[batch_size:].sum() / batch_size

    modules = nn.ModuleList([encoder, log_spread, generator, prior])
    descend(negative_bound, [*modules.parameters(), log_noise], n_steps, LEARNING_RATE * networks.rate_factor)
    return encoder
