"""Saves a figure where a command was asked to, and replaces only that command's earlier picture."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, write_whole

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def check_picture(out: Path, command: str = "report") -> None:
    """Raise a `UsageError` for a bad ending, or if `out` holds anything but a picture that `command` drew."""
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"Cannot tell the kind of picture from {out}. End its name with {', '.join(SUFFIXES)}."
        )
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Name a file.")
    if holds_anything(out) and _mark(out, command).encode() not in out.read_bytes():
        raise UsageError(
            f"{out} is not a picture that this command drew, and would be lost. Name another file, or "
            "remove it."
        )


def save_figure(figure: Figure, out: Path, command: str = "report") -> None:
    """Write `figure` in the format that the name of `out` ends with, and make its folder.

    Args:
        command: the one that draws it. A sweep's curves are a report's.

    Raises:
        UsageError: as `check_picture` does, or if the file cannot be written.
    """
    mark = _mark(out, command)
    format = out.suffix.lower().removeprefix(".")
    marking: dict[str, Any] = (
        {"pil_kwargs": {"comment": mark}} if format == "jpg" else {"metadata": {"Creator": mark}}
    )
    try:
        check_picture(out, command)
        picture = io.BytesIO()
        figure.savefig(picture, format=format, dpi=120, **marking)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, picture.getvalue())
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None


def _mark(out: Path, command: str) -> str:
    """Return the text in a picture's metadata. With the format, a PDF that embeds a picture is not one."""
    return f"sparse-envs {command}, as {out.suffix.lower()}"
