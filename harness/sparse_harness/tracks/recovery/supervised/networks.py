"""The networks that the `supervised` reference trains: three decoders and a transition."""

import torch
from torch import Tensor, nn

MIN_UNITS = 64
UNITS_PER_LATENT = 8
N_CHANNELS = 32
MIN_MAPS = 8
# Several maps often settle on one thing in the image, so there are spare ones.
MAPS_PER_LATENT = 2
# Larger images are averaged down to this side, so that an update costs the same whatever their size.
MAX_SIDE = 32
# An axis of the observations with less than this share of the largest one's variance is left out.
MIN_VARIANCE = 1e-9
N_BLOCKS = 8
MIN_BLOCK_UNITS = 32
UNITS_PER_PARENT = 24


class _Whitening(nn.Module):
    """Maps `(N, n_obs)` rows to `(N, rank)` uncorrelated ones of variance 1."""

    def __init__(self, observations: Tensor) -> None:
        super().__init__()
        self.mean = observations.mean(dim=0)
        _, sizes, axes = torch.linalg.svd(observations - self.mean, full_matrices=False)
        kept = sizes**2 > MIN_VARIANCE * sizes[0] ** 2
        self.matrix = axes[kept].T / sizes[kept] * len(observations) ** 0.5
        self.rank = self.matrix.shape[1]

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.mean) @ self.matrix


class VectorNetwork(nn.Module):
    """Whitens a vector, and adds a linear map of it to a perceptron's with two hidden layers.

    Args:
        observations: `(N, n_obs)`, the rows that it will be trained on.
    """

    def __init__(self, observations: Tensor, n_latents: int) -> None:
        super().__init__()
        self.whiten = _Whitening(observations)
        rank = self.whiten.rank
        n_units = max(MIN_UNITS, UNITS_PER_LATENT * n_latents)
        self.straight = nn.Linear(rank, n_latents)
        self.bent = nn.Sequential(
            nn.Linear(rank, n_units),
            nn.GELU(),
            nn.Linear(n_units, n_units),
            nn.GELU(),
            nn.Linear(n_units, n_latents),
        )

    def forward(self, observations: Tensor) -> Tensor:
        """Return the latents of `(N, n_obs)` observations."""
        white = self.whiten(observations)
        return self.straight(white) + self.bent(white)


class DeepNetwork(nn.Module):
    """Whitens a vector, and bends it by eight residual blocks. Given much data, it is the more exact.

    Args:
        observations: `(N, n_obs)`, the rows that it will be trained on.
    """

    def __init__(self, observations: Tensor, n_latents: int) -> None:
        super().__init__()
        self.whiten = _Whitening(observations)
        rank = self.whiten.rank
        n_units = max(MIN_BLOCK_UNITS, rank)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(rank, n_units), nn.ReLU(), nn.Linear(n_units, rank))
            for _ in range(N_BLOCKS)
        )
        self.readout = nn.Linear(rank, n_latents)

    def forward(self, observations: Tensor) -> Tensor:
        """Return the latents of `(N, n_obs)` observations."""
        hidden = self.whiten(observations)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.readout(hidden)


class ImageNetwork(nn.Module):
    """Draws maps with three convolutions, and reads the latents off where each map peaks.

    Args:
        observations: `(N, n_obs)`, the rows that it will be trained on.
        shape: `(height, width, channels)` of an image.
    """

    def __init__(self, observations: Tensor, n_latents: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape
        self.mean = observations.mean(dim=0)
        n_maps = max(MIN_MAPS, MAPS_PER_LATENT * n_latents)
        self.maps = nn.Sequential(
            nn.Identity() if shape[:2] == (MAX_SIDE, MAX_SIDE) else nn.AdaptiveAvgPool2d(MAX_SIDE),
            nn.Conv2d(shape[2], N_CHANNELS, 6, stride=2, padding=2),
            nn.GELU(),
            nn.Conv2d(N_CHANNELS, N_CHANNELS, 1),
            nn.GELU(),
            nn.Conv2d(N_CHANNELS, n_maps, 3, padding=1),
        )
        line = torch.linspace(-3, 3, MAX_SIDE // 2)
        places = torch.cartesian_prod(line, line)
        # With the cubes, a latent need not be linear in a place.
        self.places = torch.cat([places, places**3 / 9], dim=1)
        self.readout = nn.Linear(n_maps * self.places.shape[1], n_latents)

    def forward(self, observations: Tensor) -> Tensor:
        """Return the latents of `(N, n_obs)` rows of pixels."""
        images = (4 * (observations - self.mean)).reshape(-1, *self.shape).permute(0, 3, 1, 2)
        weights = (3 * self.maps(images)).flatten(2).softmax(dim=-1)
        return self.readout((weights @ self.places).flatten(1))


class MechanismNetworks(nn.Module):
    """For each latent, a linear map plus a layer of bumps, which read only its parents.

    Args:
        graph: `(n_latents, n_latents + n_inputs)`, true for each parent.
    """

    def __init__(self, graph: Tensor) -> None:
        super().__init__()
        children, parents = graph.nonzero().repeat_interleave(UNITS_PER_PARENT, dim=0).T
        self.graph = graph.float()
        self.child_of_unit = nn.functional.one_hot(children, len(graph)).float()
        self.unit_mask = self.graph[children]
        # The bumps start side by side along each parent, since dense weights find fast curves only slowly.
        self.weights = nn.Parameter(3 * nn.functional.one_hot(parents, graph.shape[1]).float())
        self.shifts = nn.Parameter(torch.linspace(-11, 11, UNITS_PER_PARENT).repeat(int(graph.sum())))
        self.heights = nn.Parameter(torch.zeros(len(children), 1))
        self.straight = nn.Parameter(torch.zeros(graph.shape))
        self.bias = nn.Parameter(torch.zeros(len(graph)))

    def forward(self, latents: Tensor, inputs: Tensor) -> Tensor:
        """Return the next latents, for `(N, n_latents)` latents and `(N, n_inputs)` inputs."""
        arguments = torch.cat([latents, inputs], dim=1)
        inner = nn.functional.linear(arguments, self.weights * self.unit_mask, self.shifts)
        bumps = 1 / (1 + inner * inner)
        straight = nn.functional.linear(arguments, self.straight * self.graph, self.bias)
        return straight + bumps @ (self.heights * self.child_of_unit)
