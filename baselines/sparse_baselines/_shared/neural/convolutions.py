"""Small convolutional networks for images, which work at 32 x 32 pixels whatever the images' own size."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines._shared.arrays import Array, pieces
from sparse_harness import Transitions

SIDE = 32
N_HIDDEN = 64
_SLOPE = 0.2


@dataclass(frozen=True)
class Frames:
    """Takes `(n_rows, n_obs)` images to what the networks read: less the mean image, resized, and scaled.

    The result is `(n_rows, channels * 32 * 32)`, channel by channel, in the rows' own precision.

    Attributes:
        shape: `(height, width, channels)` of an image.
        mean: `(n_obs,)`, the mean image.
        deviation: the root mean square of the pixels about it.
    """

    shape: tuple[int, ...]
    mean: Array
    deviation: float

    @classmethod
    def of(cls, data: Transitions) -> "Frames":
        """Return the map for the images of `data`, which must not all be the same."""
        mean = data.next_observations.mean(axis=0, dtype=np.float64)
        both = pieces(data.observations) + pieces(data.next_observations)
        squares = sum(np.square(piece - mean).sum() for piece in both)
        return cls(data.observation_shape, mean, float(np.sqrt(squares / (2 * data.observations.size))))

    def __call__(self, rows: Array) -> Array:
        frames = np.empty((len(rows), self.shape[2] * SIDE**2), rows.dtype)
        return np.concatenate([self._resized(piece) for piece in pieces(rows)], out=frames)

    def _resized(self, rows: Array) -> Array:
        scaled = (rows - self.mean.astype(rows.dtype)) / self.deviation
        images = torch.from_numpy(scaled).unflatten(1, self.shape).permute(0, 3, 1, 2)
        return nn.functional.adaptive_avg_pool2d(images, SIDE).flatten(1).numpy()


class ConvEncoder(nn.Module):
    """Three convolutions, down to 8 x 8, 4 x 4 and one pixel, and then two dense layers to `size` outputs."""

    def __init__(self, n_channels: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Unflatten(1, (n_channels, SIDE, SIDE)),
            nn.Conv2d(n_channels, 16, 4, stride=4),
            nn.LeakyReLU(_SLOPE),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.LeakyReLU(_SLOPE),
            nn.Conv2d(32, N_HIDDEN, 4),
            nn.LeakyReLU(_SLOPE),
            nn.Flatten(),
            nn.Linear(N_HIDDEN, N_HIDDEN),
            nn.LeakyReLU(_SLOPE),
        )
        self.last = nn.Linear(N_HIDDEN, size)

    def forward(self, frames: Tensor) -> Tensor:
        """Map rows of `Frames` to `(n_rows, size)`."""
        return self.with_hidden(frames)[0]

    def with_hidden(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for rows of `Frames`, and the `(n_rows, 64)` last hidden layer."""
        hidden = self.layers(frames)
        return self.last(hidden), hidden


def conv_generator(n_channels: int, size: int) -> nn.Module:
    """Return the mirror image of `ConvEncoder`, which maps `(n_rows, size)` to rows of `Frames`."""
    return nn.Sequential(
        nn.Linear(size, N_HIDDEN),
        nn.LeakyReLU(_SLOPE),
        nn.Linear(N_HIDDEN, N_HIDDEN),
        nn.LeakyReLU(_SLOPE),
        nn.Unflatten(1, (N_HIDDEN, 1, 1)),
        nn.ConvTranspose2d(N_HIDDEN, 32, 4),
        nn.LeakyReLU(_SLOPE),
        nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1),
        nn.LeakyReLU(_SLOPE),
        nn.ConvTranspose2d(16, n_channels, 4, stride=4),
        nn.Flatten(),
    )
