"""How likely a frame's features are, given those of the frames before it.

Each cost is minus a mean log-density, up to a constant. It takes the `(N, n_lags * n_columns)` features and
inputs of the past, the oldest first, and the `(N, size)` features that follow them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines._shared.arrays import regress
from sparse_baselines._shared.neural.flow import gaussian_cost
from sparse_baselines._shared.neural.predictable import Residual

StepCost = Callable[[Tensor, Tensor], Tensor]

WIDTH = 96
# Noise counts as no less than this share of the features' variance, so that the likelihood is bounded.
LEAST_NOISE = 1e-4
LEAST_LOG_SCALE = -6
# The density's power lies between about 0.5, for heavy tails, and 5, for light ones.
MIDDLE_POWER = 1.6
LOG_POWER_RANGE = 1.2
# Beyond this many scales the cost grows linearly, so that a high power cannot blow up on one outlier.
TAIL = 1.5


class Lags(NamedTuple):
    """Cuts `(n_clips, n_frames, n_columns)` clips into steps. A frame has `size` features, then inputs."""

    n_lags: int
    size: int

    def steps(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Return the past and the features of each frame that has `n_lags` before it."""
        past = clips[:, :-1].unfold(1, self.n_lags, 1).mT
        return past.flatten(2).flatten(end_dim=1), clips[:, self.n_lags :, : self.size].flatten(end_dim=1)

    def clip_cost(self, step_cost: StepCost, clips: Tensor) -> Tensor:
        """Return the cost of the clips, for each frame. Their first frames count as jointly Gaussian."""
        n_frames = clips.shape[1]
        start = gaussian_cost(clips[:, : self.n_lags, : self.size].flatten(1))
        return (start + (n_frames - self.n_lags) * step_cost(*self.steps(clips))) / n_frames


def linear_cost(past: Tensor, now: Tensor) -> Tensor:
    """Return the cost under linear dynamics and Gaussian noise, both fitted to these very rows."""
    past = past - past.mean(dim=0)
    now = now - now.mean(dim=0)
    with torch.no_grad():  # At the best weights, their own change adds nothing to the gradient.
        gram = (past.T @ past).double()
        weights = torch.linalg.solve(gram + 1e-7 * gram.diagonal().diag(), (past.T @ now).double())
    return _noise_volume(now - past @ weights.float(), now)


class Prior(nn.Module):
    """Networks for each feature's mean and scale, and the power of its generalised Gaussian noise.

    It starts as the linear regression of `now` on `past`.
    """

    @torch.no_grad()
    def __init__(self, past: Tensor, now: Tensor) -> None:
        super().__init__()
        size = now.shape[1]
        self.mean = Residual(past.shape[1], size, WIDTH, 2)
        self.log_scale = Residual(past.shape[1], size, WIDTH // 2, 1)
        self.shapes = nn.Parameter(torch.zeros(size))
        columns = np.hstack([past.double().numpy(), np.ones((len(past), 1))])
        weights, residuals = regress(columns, now.double().numpy())
        self.mean.skip.copy_(torch.as_tensor(weights[:-1]))
        self.mean.bias.copy_(torch.as_tensor(weights[-1]))
        self.log_scale.skip.zero_()
        self.log_scale.bias.copy_(torch.as_tensor(np.log(residuals.std(axis=0) + 1e-3)))

    def correlated_cost(self, past: Tensor, now: Tensor) -> Tensor:
        """Return the cost under Gaussian noise of any covariance, which is alike in every linear basis."""
        return _noise_volume(now - self.mean(past), now - now.mean(dim=0))

    def independent_cost(self, past: Tensor, now: Tensor) -> Tensor:
        """Return the cost under noise that is independent between the features."""
        log_scales = self.log_scale(past).clamp(min=LEAST_LOG_SCALE)
        powers = MIDDLE_POWER * (LOG_POWER_RANGE * (3 * self.shapes).tanh()).exp()
        sizes = (((now - self.mean(past)) * (-log_scales).exp()).square() + 1e-4).sqrt()
        energies = sizes.clamp(max=TAIL) ** powers * (1 + powers * (sizes / TAIL - 1).relu())
        return (energies + log_scales).sum() / len(now) + torch.lgamma(1 + 1 / powers).sum()


def _noise_volume(noise: Tensor, centred: Tensor) -> Tensor:
    moments = (noise.T @ noise + LEAST_NOISE * centred.T @ centred) / len(noise)
    return torch.linalg.slogdet(moments + 1e-7 * torch.eye(len(moments)))[1] / 2
