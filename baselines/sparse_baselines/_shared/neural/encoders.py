"""The networks of the learners with linear latent dynamics, and the autoencoder that trains them.

They take observations to white features: linearly, through an MLP, or for images through convolutions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines._shared.arrays import Array, pieces
from sparse_baselines._shared.misfit import Misfit, looks_linear
from sparse_baselines._shared.neural.convolutions import N_HIDDEN, ConvEncoder, Frames, conv_generator
from sparse_baselines._shared.neural.training import descend, tensors
from sparse_baselines._shared.standard import Standard, standardise
from sparse_baselines._shared.steps import Steps, fitted_model
from sparse_baselines._shared.variates import check_components, whiten_variates
from sparse_baselines._shared.whitening import Whitening, whiten, whiten_moments
from sparse_envs import check_choice
from sparse_harness import Model, Problem, Transitions

LEARNING_RATE = 0.03
_FIRST_LOG_DEVIATION = -2.0


class Mlp(nn.Module):
    """A linear map plus two hidden layers of leaky ReLUs. At first it copies its leading inputs."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.skip = nn.Parameter(torch.eye(n_in, n_out))
        self.first = nn.Linear(n_in, N_HIDDEN)
        self.second = nn.Linear(N_HIDDEN, N_HIDDEN)
        self.last = nn.Parameter(torch.zeros(N_HIDDEN, n_out))

    def forward(self, x: Tensor) -> Tensor:
        """Map `(n_rows, n_in)` to `(n_rows, n_out)`."""
        return self.with_hidden(x)[0]

    def with_hidden(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for `(n_rows, n_in)` rows, and the `(n_rows, 64)` last hidden layer."""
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
    def mlps(cls, white: Steps, shown: Steps) -> "Networks":
        """Return MLPs that read `shown`, whose leading features are those of `white`."""
        size = white.before.shape[1]
        n_shown = shown.before.shape[1]
        return cls(white, shown, partial(Mlp, n_shown, size), partial(Mlp, size, n_shown))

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


def learn_trunk(
    problem: Problem, encoder: str, train: Callable[[Networks], nn.Module], n_components: int | None = None
) -> Trunk:
    """Collect the data, and return the map that takes it to white features.

    Args:
        encoder: `"linear"`, `"mlp"`, or `"auto"`, which chooses from the data, and takes convolutions for
            images unless `n_components` is given.
        train: returns a trained encoder, if a network is called for.
        n_components: the principal components that are read, as for `whiten_variates`. By default, one for
            each feature.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_choice("encoder", encoder, ("auto", "linear", "mlp"))
    check_components(n_components)
    data = problem.collect()
    standard, whitening, shown, white = _components(data, problem.n_latents, n_components)
    if encoder == "auto" and n_components is None and len(data.observation_shape) == 3:
        frames = Frames.of(data)
        networks = Networks.convolutional(white, _framed(data, frames, white), data.observation_shape[2])
        return _trunk(data, frames, networks.shown, train(networks))
    linear = Trunk(data, white, standard.decoder(whitening.matrix[: white.before.shape[1]]))
    if encoder == "linear" or (encoder == "auto" and looks_linear(white, problem.seed)):
        return linear
    rng = np.random.default_rng(problem.seed)
    misfit = Misfit.of(white, rng)
    if encoder == "auto" and not misfit.may_be_mixing:
        return linear
    network = train(Networks.mlps(white, shown))
    bent = _trunk(data, lambda rows: whitening(standard(rows)), shown, network)
    return bent if encoder == "mlp" or misfit.is_undone(Misfit.of(bent.steps, rng)) else linear


def _components(
    data: Transitions, n_latents: int | None, n_components: int | None
) -> tuple[Standard, Whitening, Steps, Steps]:
    """Return the two maps that lead to white components, and the steps twice.

    The first steps have all the components that the encoder reads, and the second only one for each feature.
    """
    if n_components is None:
        standard, standard_data = standardise(data, n_latents)
        whitening, white = whiten(standard_data, n_latents)
        return standard, whitening, white, white
    standard, standard_data = standardise(data, max(n_latents or 0, n_components))
    whitening, shown, n_features = whiten_variates(standard_data, n_latents, n_components)
    return standard, whitening, shown, shown.mapped(lambda rows: rows[:, :n_features])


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


class Transition(nn.Module):
    """Predicts the next features from the last ones and the input. It starts at the fit to `steps`.

    Attributes:
        residuals: `(n_steps, n_features)`, of that least-squares fit.
    """

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        fitted = steps.fit()
        n_inputs = steps.inputs.shape[1]
        weights = torch.cat(tensors(fitted.state_weights.T, fitted.action_weights.T))
        n_regressors = steps.before.shape[1] + n_inputs
        self.weights = nn.Parameter(weights[:n_regressors].clone())
        self.bias = nn.Parameter(weights[n_regressors:].sum(dim=0))
        self.residuals = fitted.residuals

    def forward(self, before: Tensor, inputs: Tensor) -> Tensor:
        """Predict `(n_rows, n_features)` from features of that shape and `(n_rows, n_inputs)` inputs."""
        return torch.addmm(self.bias, torch.cat([before, inputs], dim=1), self.weights)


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
