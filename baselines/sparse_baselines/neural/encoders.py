"""Takes observations to white features: linearly, through an MLP, or for images through convolutions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines.fitted import fitted_model
from sparse_baselines.linearity import looks_linear
from sparse_baselines.misfit import Misfit
from sparse_baselines.neural.convolutions import N_HIDDEN, ConvEncoder, Frames, conv_generator
from sparse_baselines.reduction import pieces
from sparse_baselines.standard import standardise
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import Whitening, whiten, whiten_moments
from sparse_envs.arguments import check_choice
from sparse_envs.arrays import Array
from sparse_harness import Model, Problem, Transitions


class Mlp(nn.Module):
    """A linear map plus two hidden layers of leaky ReLUs. It starts as the identity."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.skip = nn.Parameter(torch.eye(size))
        self.first = nn.Linear(size, N_HIDDEN)
        self.second = nn.Linear(N_HIDDEN, N_HIDDEN)
        self.last = nn.Parameter(torch.zeros(N_HIDDEN, size))

    def forward(self, x: Tensor) -> Tensor:
        """Map `(n_rows, size)` to `(n_rows, size)`."""
        return self.with_hidden(x)[0]

    def with_hidden(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for `(n_rows, size)` rows, and the `(n_rows, 64)` last hidden layer."""
        hidden = nn.functional.leaky_relu(self.first(x), 0.2)
        hidden = nn.functional.leaky_relu(self.second(hidden), 0.2)
        return torch.addmm(x @ self.skip, hidden, self.last), hidden


@dataclass(frozen=True)
class Networks:
    """The networks that a learner is to train, and their data.

    Attributes:
        white: the steps in white principal components, which give the number of features and the dynamics
            that training starts from.
        shown: the same steps as the encoder reads them.
        encoder: makes a network from rows of `shown` to features.
        generator: makes a network from features to rows of `shown`.
        batch_size: the steps in a batch.
        rate_factor: multiplies the learning rate.
    """

    white: Steps
    shown: Steps
    encoder: Callable[[], Mlp | ConvEncoder]
    generator: Callable[[], nn.Module]
    batch_size: int = 256
    rate_factor: float = 1.0

    @classmethod
    def mlps(cls, white: Steps) -> "Networks":
        """Return MLPs that read the `white` steps themselves."""
        make = partial(Mlp, white.before.shape[1])
        return cls(white, white, make, make)

    @classmethod
    def convolutional(cls, white: Steps, frames: Steps, n_channels: int) -> "Networks":
        """Return convolutional networks that read `frames`, which are the steps as `Frames` gives them."""
        size = white.before.shape[1]
        encoder = partial(ConvEncoder, n_channels, size)
        generator = partial(conv_generator, n_channels, size)
        return cls(white, frames, encoder, generator, batch_size=64, rate_factor=0.1)


@dataclass(frozen=True)
class Trunk:
    """All of a decoder but its last, linear layer.

    Attributes:
        data: the transitions as they were observed.
        steps: the same in the trunk's features, which are white.
        decoder: gives those features, as an `(n_features, n_obs)` matrix or a function of observations.
    """

    data: Transitions
    steps: Steps
    decoder: Array | Callable[[Array], Array]

    def model(self, head: Array) -> Model:
        """Return the model whose decoder ends in `head`, `(n_features, n_features)`."""
        decoder = self.decoder
        if callable(decoder):
            return Model(lambda observations: decoder(observations) @ head.T)
        return fitted_model(head @ decoder, self.data)


def learn_trunk(problem: Problem, encoder: str, train: Callable[[Networks], nn.Module]) -> Trunk:
    """Collect the data, and return the map that takes it to white features.

    Args:
        encoder: `"linear"`, `"mlp"`, or `"auto"`: convolutional for images, and else chosen from the data.
        train: returns a trained encoder, if a network is called for.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_choice("encoder", encoder, ("auto", "linear", "mlp"))
    data = problem.collect()
    standard, standard_data = standardise(data, problem.n_latents)
    whitening, white = whiten(standard_data, problem.n_latents)
    if encoder == "auto" and len(data.observation_shape) == 3:
        frames = Frames.of(data)
        networks = Networks.convolutional(white, _framed(data, frames, white), data.observation_shape[2])
        return _trunk(data, frames, networks.shown, train(networks))
    linear = Trunk(data, white, standard.decoder(whitening.matrix))
    if encoder == "linear" or (encoder == "auto" and looks_linear(white, problem.seed)):
        return linear
    rng = np.random.default_rng(problem.seed)
    misfit = Misfit.of(white, rng)
    if encoder == "auto" and not misfit.may_be_mixing:
        return linear
    bent = _trunk(data, lambda rows: whitening(standard(rows)), white, train(Networks.mlps(white)))
    return bent if encoder == "mlp" or misfit.is_undone(Misfit.of(bent.steps, rng)) else linear


def _framed(data: Transitions, frames: Frames, white: Steps) -> Steps:
    return replace(white, before=frames(data.observations), after=frames(data.next_observations))


def _trunk(data: Transitions, first: Callable[[Array], Array], shown: Steps, network: nn.Module) -> Trunk:
    """Join the map that gave `shown`, the `network` that was trained on it, and a whitening of its output."""
    apply = partial(_apply, network.double())
    steps = shown.mapped(apply)
    seen = steps.all_features()
    last = Whitening(whiten_moments(seen - seen.mean(axis=0))[0], seen.mean(axis=0))
    return Trunk(data, steps.mapped(last), lambda observations: last(apply(first(observations))))


@torch.no_grad()
def _apply(network: nn.Module, rows: Array) -> Array:
    return np.vstack([network(torch.from_numpy(piece).double()).numpy() for piece in pieces(rows)])
