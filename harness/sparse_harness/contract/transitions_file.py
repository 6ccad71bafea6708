"""The npz file in which steps are saved."""

import zipfile
import zlib
from os import PathLike
from typing import Any

import numpy as np

from sparse_harness.contract.images import as_images, as_rows, is_image
from sparse_harness.errors import version_fault
from sparse_harness.writing import replacing

# Version 2 adds images and names. Other steps are still saved as version 1, which every release reads.
FORMAT_VERSION = 2
COLUMNS = (
    "observations",
    "inputs",
    "next_observations",
    "actions",
    "action_masks",
    "rewards",
    "terminated",
    "truncated",
    "episodes",
)
NAMES = ("observation_names", "input_names")
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError)


def write_arrays(path: str | PathLike[str], fields: dict[str, Any], shape: tuple[int, ...]) -> None:
    """Write the `COLUMNS` and the `NAMES` of steps whose observations have this `shape`."""
    names = {name: np.array(fields[name], dtype=str) for name in NAMES if fields[name] is not None}
    arrays: dict[str, Any] = {name: fields[name] for name in COLUMNS} | names
    if is_image(shape):
        for name in ("observations", "next_observations"):
            images = as_images(arrays[name], shape)
            is_exact = np.array_equal(as_rows(images), arrays[name])
            arrays[name] = images if is_exact else arrays[name].reshape(images.shape)
    with replacing(path) as file:
        np.savez_compressed(file, **arrays, format_version=2 if names or is_image(shape) else 1)


def read_arrays(path: str | PathLike[str]) -> tuple[dict[str, Any], bool]:
    """Return a file's arrays by name, and whether `write_arrays` wrote it.

    Raises:
        ValueError: if it is of a later format, or holds other arrays. A damaged file raises one of `DAMAGE`.
    """
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    was_saved = arrays.keys() >= {*COLUMNS, "format_version"}
    version = np.asarray(arrays.pop("format_version", 1)).tolist()
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"Its {version_fault('format_version', version, FORMAT_VERSION)}.")
    if missing := [name for name in COLUMNS[:3] if name not in arrays]:
        raise ValueError(f"It has no array {missing[0]!r}, only {sorted(arrays)}.")
    if extra := sorted(arrays.keys() - {*COLUMNS, *NAMES}):
        raise ValueError(f"Its array {extra[0]!r} is none of {', '.join((*COLUMNS, *NAMES))}.")
    return arrays, was_saved
