"""The variational autoencoder that undoes a non-linear mixing, under a learner's own prior."""

import torch
from torch import Tensor, nn

from sparse_baselines.neural.encoders import N_HIDDEN, Mlp
from sparse_baselines.neural.training import descend, tensors
from sparse_baselines.steps import Steps

BATCH_SIZE = 256
LEARNING_RATE = 0.03
_FIRST_LOG_DEVIATION = -2.0


def train_autoencoder(steps: Steps, prior: nn.Module, n_steps: int) -> Mlp:
    """Maximise the evidence lower bound of each observation given the step before, and return the encoder.

    The posterior is a diagonal Gaussian about the encoder's output, and the observation an isotropic one
    about the generator's. Their variances are learned.

    Args:
        prior: `prior(before, inputs, after)` is the mean negative log-density of the latents `after`.
        n_steps: the number of batches to train on.
    """
    before, inputs, after = tensors(steps.before, steps.inputs, steps.after)
    size = before.shape[1]
    pairs = torch.stack([before, after])
    encoder = Mlp(size)
    generator = Mlp(size)
    log_spread = nn.Linear(N_HIDDEN, size)
    nn.init.zeros_(log_spread.weight)
    nn.init.constant_(log_spread.bias, _FIRST_LOG_DEVIATION)
    log_noise = nn.Parameter(torch.tensor(_FIRST_LOG_DEVIATION))

    def negative_bound(progress: float) -> Tensor:
        rows = torch.randint(len(inputs), (BATCH_SIZE,))
        seen = pairs[:, rows].flatten(0, 1)
        means, hidden = encoder.with_hidden(seen)
        log_spreads = log_spread(hidden).clamp(max=2.0)
        latents = torch.addcmul(means, torch.randn_like(seen), log_spreads.exp())
        earlier, later = latents.chunk(2)
        error = nn.functional.mse_loss(generator(later), seen[BATCH_SIZE:])
        misfit = size * (0.5 * error * (-2 * log_noise).exp() + log_noise)
        return misfit + prior(earlier, inputs[rows], later) - log_spreads[BATCH_SIZE:].sum() / BATCH_SIZE

    networks = nn.ModuleList([encoder, log_spread, generator, prior])
    descend(negative_bound, [*networks.parameters(), log_noise], n_steps, LEARNING_RATE)
    return encoder
