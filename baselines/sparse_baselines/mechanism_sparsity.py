"""A linear variant of Lachapelle et al. (2022), "Disentanglement via Mechanism Sparsity Regularization".

Each latent has a Gaussian transition whose mean reads the last latents and the input through binary masks,
and every open mask is charged for. That mean is linear here, where the paper has a network. As in the paper's
proof, the likelihood alone fixes the latents up to a linear map, and the masks choose that map.
docs/baselines.md lists the departures.
"""

import numpy as np
from torch import Tensor, nn

from sparse_baselines.neural.encoders import Networks, learn_trunk
from sparse_baselines.neural.masks import sparsest_head
from sparse_baselines.neural.training import seeded, tensors
from sparse_baselines.neural.transition import Transition
from sparse_baselines.neural.variational import train_autoencoder
from sparse_baselines.steps import Steps
from sparse_envs.arguments import check_count, check_number
from sparse_harness import Model, Problem


def learn(
    problem: Problem,
    *,
    sparsity: float = 0.03,
    independence: float = 0.0,
    encoder: str = "auto",
    n_mlp_steps: int = 2000,
    n_steps: int = 150,
    n_rounds: int = 4,
    n_restarts: int = 12,
    n_components: int | None = None,
) -> Model:
    """A linear variant of Lachapelle et al. 2022: latent dynamics with learned sparse masks.

    Args:
        sparsity: the charge for an open mask, in nats a step.
        independence: the weight on the paper's assumption that the latents' noises are independent. At 1
            the likelihood is the paper's, and at 0 correlated noise costs nothing.
        encoder: `"linear"`, `"mlp"`, or `"auto"`: convolutional for images, and else chosen from the data.
        n_mlp_steps: the length of the autoencoder's training, where there is one.
        n_steps, n_rounds, n_restarts: the masks are trained in rounds of steps, on many starts at once.
        n_components: how many principal components the encoder reads, up to 256. It starts from their best
            predicted mixtures, and images get no convolutions. By default it reads one for each feature.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_number("sparsity", sparsity, 1e-6)
    check_number("independence", independence, 0, 1)
    lengths = {"n_steps": n_steps, "n_rounds": n_rounds, "n_restarts": n_restarts}
    for name, length in {**lengths, "n_mlp_steps": n_mlp_steps}.items():
        check_count(name, length, 1)

    def train(networks: Networks) -> nn.Module:
        return train_autoencoder(networks, _OpenPrior(networks.white), n_mlp_steps)

    with seeded(problem.seed):
        trunk = learn_trunk(problem, encoder, train, n_components)
        return trunk.model(
            sparsest_head(trunk.steps, sparsity=sparsity, independence=independence, **lengths)
        )


class _OpenPrior(nn.Module):
    """The factorised Gaussian transition, with every mask open."""

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        self.mean = Transition(steps)
        self.log_deviation = nn.Parameter(tensors(0.5 * np.log(self.mean.residuals.var(axis=0) + 0.02))[0])

    def forward(self, before: Tensor, inputs: Tensor, after: Tensor) -> Tensor:
        errors = (after - self.mean(before, inputs)).square().mean(dim=0)
        return (0.5 * errors * (-2 * self.log_deviation).exp() + self.log_deviation).sum()
