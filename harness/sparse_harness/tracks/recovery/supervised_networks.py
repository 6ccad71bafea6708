"""The networks that the `supervised` reference trains. Each maps `(N, n_obs)` rows to `(N, n_latents)`."""

import torch
from torch import Tensor, nn

MIN_UNITS = 64
UNITS_PER_LATENT = 8
N_CHANNELS = 32
MIN_MAPS = 8
# Larger images are averaged down to this side, so that an update costs the same whatever their size.
MAX_SIDE = 32
# An axis of the observations with less than this share of the largest one's variance is left out.
MIN_VARIANCE = 1e-9


class VectorNetwork(nn.Module):
    """Whitens a vector, and adds a linear map of it to a perceptron's with two hidden layers.

    Args:
        observations: `(N, n_obs)`, the rows that it will be trained on.
    """

    def __init__(self, observations: Tensor, n_latents: int) -> None:
        super().__init__()
        self.mean = observations.mean(dim=0)
        _, sizes, axes = torch.linalg.svd(observations - self.mean, full_matrices=False)
        kept = sizes**2 > MIN_VARIANCE * sizes[0] ** 2
        self.whitening = axes[kept].T / sizes[kept] * len(observations) ** 0.5
        rank = self.whitening.shape[1]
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
        white = (observations - self.mean) @ self.whitening
        return self.straight(white) + self.bent(white)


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
        n_maps = max(MIN_MAPS, n_latents)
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
