"""Trains a decoder whose features a given transition can predict. It needs no generator."""

import torch
from torch import Tensor, nn

from sparse_baselines.neural.components import Components
from sparse_baselines.neural.training import descend

BATCH_SIZE = 256
# Residuals count as no less than this share of the features' variance. Below it, a decoder gains most by
# bending its features so that its errors before and after a step cancel.
LEAST_RESIDUAL = 0.02


def train_decoder(
    data: Components,
    decoder: nn.Module,
    transition: nn.Module,
    n_steps: int,
    *,
    learning_rate: float,
    whiteness: float,
) -> None:
    """Train both networks in place, to shrink the volume of the residuals against that of the features.

    That ratio is the same in every linear basis of the features, so the transition's form alone chooses one.

    Args:
        decoder: maps `(n_rows, n_components)` to `(n_rows, n_latents)` features.
        transition: maps features and inputs to the next features.
        whiteness: the weight, above 0, of a pull towards uncorrelated features of deviation 1.
    """

    def loss(progress: float) -> Tensor:
        before, inputs, after = data.sample(BATCH_SIZE)
        features = decoder(torch.cat([before, after]))
        earlier, later = features.chunk(2)
        residuals = later - transition(earlier, inputs)
        # Only what the leading components see of the features counts. Otherwise several functions of one
        # well-predicted latent could crowd out the other latents.
        visible = (later - later.mean(dim=0)).T @ after[:, : data.n_latents] / BATCH_SIZE
        moments = features.T @ features / len(features)
        errors = residuals.T @ residuals / BATCH_SIZE + LEAST_RESIDUAL * moments
        ratio = _log_volume(errors) - _log_volume(visible @ visible.T)
        colour = moments.trace() / 2 - _log_volume(moments)
        return ratio + whiteness * colour + features.mean(dim=0).square().sum()

    descend(loss, [*decoder.parameters(), *transition.parameters()], n_steps, learning_rate)


def _log_volume(moments: Tensor) -> Tensor:
    """Return half the log-determinant of a matrix of second moments."""
    floor = 1e-6 * torch.eye(len(moments), dtype=torch.float64)
    return torch.linalg.slogdet(moments + floor)[1] / 2
