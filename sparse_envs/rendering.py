"""Pictures of an observation, as text and as pixels. They show nothing that the agent cannot see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse_envs.arguments import check_choice
from sparse_envs.arrays import Array

RENDER_MODES = ("ansi", "rgb_array")
RENDER_METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 4}
_HALF_BAR = 20
_SHADES = "  .:-=+*#@"
_IMAGE_SIDE = 256
_HEIGHT = 240
_WIDTH = 480
_BACKGROUND = (255, 255, 255)
_AXIS = (60, 60, 60)
_POSITIVE = (0, 114, 178)
_NEGATIVE = (213, 94, 0)


def checked_render_mode(mode: str | None) -> str | None:
    """Return `mode`. Raise a `ValueError` unless it is None or one of `RENDER_MODES`."""
    check_choice("render_mode", mode, (None, *RENDER_MODES))
    return mode


def render(mode: str, observation: NDArray[Any]) -> str | NDArray[np.uint8]:
    """Draw `observation` in one of `RENDER_MODES`.

    A vector becomes bars, with its largest entry at full length. An RGB image is enlarged, or in text
    becomes two characters a pixel, which are denser where it is brighter.
    """
    if observation.ndim == 3:
        return _shades(observation) if mode == "ansi" else _enlarged(observation)
    lengths = observation / (np.abs(observation).max() or 1.0)
    return _text(observation, lengths) if mode == "ansi" else _pixels(lengths)


def _shades(image: NDArray[np.uint8]) -> str:
    levels = image.max(axis=2).astype(int) * len(_SHADES) // 256
    return "".join("".join(2 * _SHADES[level] for level in row) + "\n" for row in levels)


def _enlarged(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    factor = _IMAGE_SIDE // len(image)
    return image.repeat(factor, axis=0).repeat(factor, axis=1)


def _text(observation: Array, lengths: Array) -> str:
    lines = []
    for index, (value, length) in enumerate(zip(observation, lengths, strict=True)):
        bar = "#" * round(abs(length) * _HALF_BAR)
        left, right = (bar, "") if value < 0 else ("", bar)
        lines.append(f"o{index:<3} {value:+9.3f} {left:>{_HALF_BAR}}|{right}\n")
    return "".join(lines)


def _pixels(lengths: Array) -> NDArray[np.uint8]:
    width = max(_WIDTH, 2 * len(lengths))
    position = (np.arange(width) + 0.5) * len(lengths) / width
    heights = np.where(abs(position % 1 - 0.5) < 0.4, lengths[position.astype(int)], 0.0)
    level = np.linspace(1.1, -1.1, _HEIGHT)[:, None]
    image: Any = np.full((_HEIGHT, width, 3), _BACKGROUND, dtype=np.uint8)
    image[(level > 0) & (level <= heights)] = _POSITIVE
    image[(level < 0) & (level >= heights)] = _NEGATIVE
    image[_HEIGHT // 2] = _AXIS
    return image
