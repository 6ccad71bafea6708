"""`mixing="sprites"`: an image of soft sprites, each placed by a pair of entries of `E s`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from sparse_envs.arguments import check_count, check_flag
from sparse_envs.arrays import Array, ReadOnlyArrays, frozen
from sparse_envs.draws import world_stream
from sparse_envs.dynamics.base import WorldDynamics, scale
from sparse_envs.encoders.linear import Encoder, draw_matrix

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
# An opaque sprite hides all that lies behind it where its spots add up to this much.
OPAQUE_FROM = 0.6
# The radians by which a distractor swings on for each deviation of the state. Its place is then as good as
# uncorrelated with every latent.
DISTRACTOR_FREQUENCY = 6.0

MIN_IMAGE_SIZE = 16
MAX_IMAGE_SIZE = 128
MAX_SPRITES = 16
# The part of the image's side, at each edge, that no sprite's centre enters.
MARGIN = 0.11
# This many deviations from its mean, a coordinate has gone three quarters of the way to the margin.
SQUASH_DEVIATIONS = 2.0
# No coordinate owes more of its squared weights to one latent, so that none passes for that latent.
MAX_SHARE = 0.75
MAX_DRAWS = 1000
# Frames are painted in groups of about this many values, which bounds the memory beside the result.
VALUES_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenery(ReadOnlyArrays):
    """Sprites on a background.

    Attributes:
        offsets: `(n_sprites, n_spots, 2)`, the rows and columns of a sprite's spots from its centre.
        colours: `(n_sprites, 3)`, the light at the middle of each of a sprite's spots.
        background: `(image_size, image_size, 3)`, the light without any sprite.
        opaque: whether each sprite hides the later ones. Otherwise their light adds up.
    """

    offsets: Array
    colours: Array
    background: Array
    opaque: bool = False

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
        light = self._covered(curves) if self.opaque else self._added(curves)
        # This never saturates, so sprites whose light adds up still show both their colours.
        return 255.0 * light / (1.0 + light)

    def _added(self, curves: Array) -> Array:
        """Return the light of the `(n_frames, n_sprites * n_spots, 2, image_size)` curves of the spots."""
        colours = self.colours.repeat(self.offsets.shape[1], axis=0)
        along_columns = np.stack([curves[:, :, 1] * channel[:, None] for channel in colours.T], axis=-1)
        light = curves[:, :, 0].mT @ along_columns.reshape(len(curves), len(colours), -1)
        return light.reshape(len(curves), *self.background.shape) + self.background

    def _covered(self, curves: Array) -> Array:
        """Do as `_added` does, but give each sprite only the part of a pixel that those in front leave."""
        curves = curves.reshape(len(curves), *self.offsets.shape, -1)
        covers = np.minimum(curves[:, :, :, 0].mT @ curves[:, :, :, 1] / OPAQUE_FROM, 1.0)
        left = np.cumprod(1.0 - covers, axis=1)
        covers[:, 1:] *= left[:, :-1]
        return np.moveaxis(covers, 1, -1) @ (2 * self.colours) + left[:, -1, ..., None] * self.background


@dataclass(frozen=True, eq=False, kw_only=True)
class SpriteEncoder(Encoder):
    """Paints `n_latents / 2` sprites on a background, in `uint8` RGB.

    Attributes:
        E: `(n_latents, n_latents)`. Rows `2k` and `2k + 1` of `E (s - centre)` place sprite `k`.
        centre: `(n_latents,)`, the mean state.
        scenery: what the sprites, then any distractors, and the background look like.
        swings: `(2 * n_distractors, n_latents + 1)`. A distractor's row and column are sines, whose angles
            are these mixtures of `[s - centre, 1]`.
    """

    invertible = False

    centre: Array
    scenery: Scenery
    swings: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """`(image_size, image_size, 3)`."""
        return self.scenery.background.shape

    def space(self) -> spaces.Space[Any]:
        """Return a new Gymnasium space of the images."""
        return spaces.Box(0, 255, self.shape, np.uint8)

    def places(self, states: ArrayLike) -> Array:
        """Return the `(..., n_sprites, 2)` centres of the sprites for `(..., n_latents)` states.

        A centre is a row and a column, in pixels: that of the top left pixel is `(0, 0)`.
        """
        coordinates = (np.asarray(states) - self.centre) @ self.E.T
        return self._in_pixels(np.tanh(coordinates / SQUASH_DEVIATIONS))

    def _in_pixels(self, coordinates: Array) -> Array:
        """Turn `(..., 2 * n)` coordinates from -1 to 1 into `(..., n, 2)` rows and columns."""
        pixels = (0.5 + (0.5 - MARGIN) * coordinates) * self.shape[0] - 0.5
        return pixels.reshape(*pixels.shape[:-1], pixels.shape[-1] // 2, 2)

    def encode(self, states: Array) -> NDArray[np.uint8]:
        """Map `(..., n_latents)` states to `(..., image_size, image_size, 3)` images."""
        places = self.places(states).reshape(-1, len(self.E) // 2, 2)
        if len(self.swings):
            angles = (states - self.centre).reshape(len(places), len(self.E)) @ self.swings[:, :-1].T
            places = np.hstack([places, self._in_pixels(np.sin(angles + self.swings[:, -1]))])
        images = np.empty((len(places), *self.shape), dtype=np.uint8)
        n_at_once = max(VALUES_AT_ONCE // self.scenery.background.size, 1)
        for first in range(0, len(places), n_at_once):
            images[first : first + n_at_once] = self.scenery.paint(places[first : first + n_at_once])
        return images.reshape(*states.shape[:-1], *self.shape)

    def decode(self, observations: NDArray[Any]) -> Array:
        """Raise a `ValueError`, since no formula undoes the painting."""
        raise ValueError(
            "mixing='sprites' has no inverse, so its images cannot be decoded. Take the true states from "
            "world.probes or from a batch's latents, or choose them with reset(options={'state': s})."
        )


def draw_sprites(
    world_seed: int,
    dynamics: WorldDynamics,
    *,
    image_size: int = 32,
    opaque: bool = False,
    n_colours: int | None = None,
    n_distractors: int = 0,
    condition_number: float = 2.0,
    encoder: str = "conditioned",
) -> SpriteEncoder:
    """Draw the sprites, the background and `E` for the states of `dynamics`.

    Args:
        image_size: the side of the image in pixels, from 16 to 128.
        opaque: whether sprites hide each other.
        n_colours: how many hues the sprites share. By default each has its own.
        n_distractors: further sprites, up to 16, which dart about and place no latent.
        condition_number, encoder: as for `draw_matrix`, of the mixture of the standardised latents.

    Raises:
        ValueError: for an argument that is out of range, or unless there are 2, 4, ... or 32 latents.
    """
    n_latents = dynamics.n_latents
    if n_latents % 2 or n_latents > 2 * MAX_SPRITES:
        raise ValueError(
            f"n_latents={n_latents} does not suit mixing='sprites', where two latents place each sprite. "
            f"Use an even n_latents from 2 to {2 * MAX_SPRITES}."
        )
    image_size = check_count("image_size", image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
    n_distractors = check_count("n_distractors", n_distractors, 0, MAX_SPRITES)
    n_sprites = n_latents // 2 + n_distractors
    n_colours = check_count("n_colours", n_sprites if n_colours is None else n_colours, 1, n_sprites)
    scenery = _draw_scenery(world_stream(world_seed, "scenery"), n_sprites, n_colours, image_size)
    stream = world_stream(world_seed, "encoder")
    states = dynamics.sample_states(world_seed)
    mixture = _draw_mixture(stream, n_latents, condition_number, encoder) / scale(states.std(axis=0))
    # Correlated latents can add up or cancel, so each coordinate is scaled by its own spread.
    spread = scale((states @ mixture.T).std(axis=0))
    return SpriteEncoder(
        E=frozen(mixture / spread[:, None]),
        centre=frozen(states.mean(axis=0)),
        scenery=replace(scenery, opaque=check_flag("opaque", opaque)),
        swings=frozen(_draw_swings(world_stream(world_seed, "distractors"), states, n_distractors)),
    )


def _draw_swings(stream: np.random.RandomState, states: Array, n_distractors: int) -> Array:
    """Return the `swings` of an encoder, given a sample of its states."""
    directions = stream.standard_normal((2 * n_distractors, states.shape[1])) / scale(states.std(axis=0))
    directions *= DISTRACTOR_FREQUENCY / scale((states @ directions.T).std(axis=0))[:, None]
    return np.hstack([directions, stream.uniform(0, 2 * np.pi, (2 * n_distractors, 1))])


def _draw_scenery(stream: np.random.RandomState, n_sprites: int, n_colours: int, image_size: int) -> Scenery:
    """Draw sprites with evenly spread hues and directions, whose shapes take turns round the hues."""
    order = stream.permutation(n_sprites)
    hues = stream.uniform() + order % n_colours / n_colours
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


def _draw_mixture(
    stream: np.random.RandomState, n_latents: int, condition_number: float, encoder: str
) -> Array:
    """Draw a square matrix in each of whose rows no entry has over `MAX_SHARE` of the sum of squares."""
    for _ in range(MAX_DRAWS):
        mixture = draw_matrix(stream, n_latents, n_latents, condition_number, encoder)
        if ((mixture**2).max(axis=1) <= MAX_SHARE * (mixture**2).sum(axis=1)).all():
            return mixture
    raise ValueError(f"None of {MAX_DRAWS:,} draws mixed the latents well. Use another world_seed.")
