"""What sprites and their background look like, and how they are painted."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, ReadOnlyArrays, frozen

# Each shape is three Gaussian spots. These are their offsets from its centre, in units of `SHAPE_RADIUS`.
SHAPES = np.array(
    [
        [[0.0, -1.0], [0.0, 0.0], [0.0, 1.0]],  # a bar
        [[0.0, 1.0], [0.866, -0.5], [-0.866, -0.5]],  # a triangle
        [[0.0, 0.3], [0.26, -0.15], [-0.26, -0.15]],  # a dot
    ]
)
# Both as parts of the image's side.
SHAPE_RADIUS = 0.055
SPOT_DEVIATION = 0.03
# The most light that one spot gives a channel, and that the background does.
SPOT_LIGHT = 1.2
BACKGROUND_LIGHT = 0.15


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenery(ReadOnlyArrays):
    """Sprites that add their light to a background, so that none hides another.

    Attributes:
        offsets: `(n_sprites, n_spots, 2)`, the rows and columns of a sprite's spots from its centre.
        colours: `(n_sprites, 3)`, the light at the middle of each of a sprite's spots.
        background: `(image_size, image_size, 3)`, the light without any sprite.
    """

    offsets: Array
    colours: Array
    background: Array

    def paint(self, places: Array) -> Array:
        """Return `(n_frames, image_size, image_size, 3)` values from 0 to under 256.

        Args:
            places: `(n_frames, n_sprites, 2)`, the rows and columns of the sprites' centres.
        """
        size = len(self.background)
        spots = (places[:, :, None] + self.offsets).reshape(len(places), -1, 2, 1)
        distances = (np.arange(size) - spots) / (SPOT_DEVIATION * size)
        # A spot is the product of a curve down the rows and one along the columns. The far tails are
        # levelled, since products of them would be subnormal numbers, which are very slow.
        curves = np.exp(-0.5 * np.minimum(distances**2, 100.0))
        colours = self.colours.repeat(self.offsets.shape[1], axis=0)
        along_columns = np.stack([curves[:, :, 1] * channel[:, None] for channel in colours.T], axis=-1)
        light = curves[:, :, 0].mT @ along_columns.reshape(len(places), len(colours), -1)
        light = light.reshape(len(places), size, size, 3) + self.background
        # This never saturates, so sprites that overlap still show both their colours.
        return 255.0 * light / (1.0 + light)


def draw_scenery(stream: np.random.RandomState, n_sprites: int, image_size: int) -> Scenery:
    """Draw sprites with evenly spread hues and directions, whose shapes take turns round the hues."""
    order = stream.permutation(n_sprites)
    hues = stream.uniform() + order / n_sprites
    shapes = SHAPES[(stream.randint(len(SHAPES)) + order) % len(SHAPES)]
    angles = np.pi * (stream.uniform() + order / n_sprites)
    turns = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    # Fully saturated red, green and blue of each hue.
    colours = np.clip(abs((6 * hues[:, None] + [0, 4, 2]) % 6 - 3) - 1, 0, 1)
    return Scenery(
        offsets=frozen(SHAPE_RADIUS * image_size * shapes @ turns),
        colours=frozen(SPOT_LIGHT * colours),
        background=frozen(BACKGROUND_LIGHT * _draw_waves(stream, image_size)),
    )


def _draw_waves(stream: np.random.RandomState, image_size: int) -> Array:
    """Return `(image_size, image_size, 3)` values from 0 to 1: one slow plane wave in each channel."""
    position = (np.arange(image_size) + 0.5) / image_size
    down, across, phase = stream.uniform(-1, 1, (3, 3))
    return 0.5 + 0.5 * np.cos(
        2 * np.pi * (position[:, None, None] * down + position[:, None] * across + phase)
    )
