"""Takes observations to white features: linearly, or through an MLP where no linear model fits."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sparse_baselines.linearity import looks_linear
from sparse_baselines.pruning import pruned_model
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import Whitening, whiten, whiten_moments
from sparse_envs.arguments import check_choice
from sparse_envs.arrays import Array
from sparse_harness import Model, Problem, Transitions

N_HIDDEN = 64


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
class Trunk:
    """All of a decoder but its last, linear layer.

    Attributes:
        data: the transitions as they were observed.
        steps: the same in the trunk's features, which are white.
        first: whitens the observations.
        network: follows `first`, unless the decoder is linear.
        last: whitens the output of `network`, if there is one.
    """

    data: Transitions
    steps: Steps
    first: Whitening
    network: nn.Module | None = None
    last: Whitening | None = None

    def model(self, head: Array) -> Model:
        """Return the model whose decoder ends in `head`, `(n_features, n_features)`.

        A linear decoder gets pruned dynamics. An MLP has no origin, so it gets none.
        """
        first = self.first
        network = self.network
        last = self.last
        if network is None or last is None:
            return pruned_model(head @ first.matrix, self.data)
        return Model(lambda observations: last(_apply(network, first(observations))) @ head.T)


def learn_trunk(problem: Problem, encoder: str, train: Callable[[Steps], nn.Module]) -> Trunk:
    """Collect the data, and return the map that takes it to white features.

    Args:
        encoder: `"linear"`, `"mlp"`, or `"auto"` to choose from the data.
        train: returns an MLP trained on whitened steps, if one is called for.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_choice("encoder", encoder, ("auto", "linear", "mlp"))
    data = problem.collect()
    first, steps = whiten(data, problem.n_latents)
    if encoder == "linear" or (encoder == "auto" and looks_linear(steps, problem.seed)):
        return Trunk(data, steps, first)
    network = train(steps).double()
    steps = steps.mapped(lambda x: _apply(network, x))
    seen = steps.all_features()
    last = Whitening(whiten_moments(seen - seen.mean(axis=0))[0], seen.mean(axis=0))
    return Trunk(data, steps.mapped(last), first, network, last)


def _apply(network: nn.Module, x: Array) -> Array:
    with torch.no_grad():
        return network(torch.from_numpy(x)).numpy()
