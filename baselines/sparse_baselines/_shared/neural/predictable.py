"""Trains a decoder whose features a given transition can predict. It needs no generator."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from sparse_baselines._shared.neural.components import Components
from sparse_baselines._shared.neural.training import descend

BATCH_SIZE = 256
# Residuals count as no less than this share of the features' variance. Below it, a decoder gains most by
# bending its features so that its errors before and after a step cancel.
LEAST_RESIDUAL = 0.02
# Such bending also shrinks neighbourhoods, so where those are measured the floor only keeps the loss finite.
LEAST_LOCAL_RESIDUAL = 0.001
N_NEIGHBOURHOODS = 64

N_CENTRES = 4096
MAX_ROWS = 20_000
# A neighbourhood spans this part of the data in each dimension. It must be wider than a step's noise, or a
# decoder would gain volume by wrinkles that the residuals do not feel.
SPAN = 0.35


class Residual(nn.Module):
    """A linear map plus `depth` residual layers of `width` ReLUs. At first it copies its leading inputs."""

    def __init__(self, n_in: int, n_out: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_in, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.skip = nn.Parameter(torch.eye(n_in, n_out))
        self.last = nn.Parameter(torch.zeros(width, n_out))
        self.bias = nn.Parameter(torch.zeros(n_out))

    def forward(self, rows: Tensor) -> Tensor:
        """Map `(n_rows, n_in)` to `(n_rows, n_out)`."""
        hidden = self.first(rows).relu()
        for layer in self.layers:
            hidden = hidden + layer(hidden).relu()
        return torch.addmm(torch.addmm(self.bias, rows, self.skip), hidden, self.last)

    @torch.no_grad()
    def change_basis(self, basis: Tensor) -> None:
        """Follow the network by the `(n_out, n_out)` matrix `basis`, whose rows give the new outputs."""
        for parameter in (self.skip, self.last, self.bias):
            parameter.copy_(parameter @ basis.T)


@dataclass(frozen=True)
class Neighbourhoods:
    """The nearest neighbours of many observations.

    Attributes:
        rows: `(n_rows, n_components)`.
        members: `(n_centres, n_members)` indices of `rows`.
        n_drawn: the members in a sample, enough to span the latents' dimensions.
    """

    rows: Tensor
    members: Tensor
    n_drawn: int

    @classmethod
    def of(cls, data: Components) -> "Neighbourhoods":
        """Find neighbours by their distance in the observations, before those were whitened."""
        rows = data.after[torch.randperm(len(data.after))[:MAX_ROWS]]
        places = rows * data.spreads
        n_drawn = 2 * data.n_latents + 4
        n_members = max(n_drawn, int(len(rows) * SPAN**data.n_latents))
        members = [
            torch.cdist(centres, places).topk(n_members, largest=False).indices
            for centres in places[:N_CENTRES].split(512)
        ]
        return cls(rows, torch.cat(members), n_drawn)

    def sample(self, n_groups: int) -> Tensor:
        """Return `(n_groups, n_drawn, n_components)`: different members of each of some neighbourhoods."""
        members = self.members[torch.randint(len(self.members), (n_groups,))]
        return self.rows[members.gather(1, torch.rand(members.shape).topk(self.n_drawn).indices)]


def train_decoder(
    data: Components,
    decoder: nn.Module,
    transition: nn.Module,
    n_steps: int,
    *,
    learning_rate: float,
    whiteness: float,
    neighbourhoods: Neighbourhoods | None = None,
) -> None:
    """Train both networks in place, to shrink the volume of the residuals against that of the features.

    That ratio is the same in every linear basis of the features, so the transition's form alone chooses one.

    Args:
        decoder: maps `(n_rows, n_components)` to `(n_rows, n_latents)` features.
        transition: maps features and inputs to the next features.
        whiteness: the weight, above 0, of a pull towards uncorrelated features of deviation 1.
        neighbourhoods: if given, the features' volume is measured in these. That stands for the decoder's
            Jacobian, so the loss is then close to a likelihood.
    """
    floor = LEAST_RESIDUAL if neighbourhoods is None else LEAST_LOCAL_RESIDUAL

    def loss(progress: float) -> Tensor:
        before, inputs, after = data.sample(BATCH_SIZE)
        features = decoder(torch.cat([before, after]))
        earlier, later = features.chunk(2)
        residuals = later - transition(earlier, inputs)
        if neighbourhoods is None:
            volume = _visible_volume(later, after[:, : data.n_latents])
        else:
            groups = neighbourhoods.sample(N_NEIGHBOURHOODS)
            volume = _local_volume(decoder(groups.flatten(end_dim=1)).unflatten(0, groups.shape[:2]))
        moments = features.T @ features / len(features)
        errors = residuals.T @ residuals / BATCH_SIZE + floor * moments
        ratio = _log_volume(errors) - volume
        colour = moments.trace() / 2 - _log_volume(moments)
        return ratio + whiteness * colour + features.mean(dim=0).square().sum()

    descend(loss, [*decoder.parameters(), *transition.parameters()], n_steps, learning_rate)


def _visible_volume(features: Tensor, leading: Tensor) -> Tensor:
    """Return the log volume of what the leading components see of the features.

    With the whole volume, several functions of one well-predicted latent could crowd out the other latents.
    """
    visible = (features - features.mean(dim=0)).T @ leading / len(features)
    return _log_volume(visible @ visible.T)


def _local_volume(groups: Tensor) -> Tensor:
    """Return the mean log volume of `(n_groups, n_rows, n_features)` groups of features, up to a constant."""
    centred = groups - groups.mean(dim=1, keepdim=True)
    floor = 1e-3 * centred.square().sum(dim=1).mean(dim=1)[:, None, None] * torch.eye(groups.shape[2])
    return _log_volume(centred.mT @ centred + floor).mean()


def _log_volume(moments: Tensor) -> Tensor:
    """Return half the log-determinant of each `(..., n, n)` matrix of second moments."""
    floor = 1e-6 * torch.eye(moments.shape[-1], dtype=torch.float64)
    return torch.linalg.slogdet(moments + floor)[1] / 2
