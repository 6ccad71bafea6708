"""Saves a figure where a command was asked to."""

from pathlib import Path

from matplotlib.figure import Figure

from sparse_harness.errors import UsageError

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def check_suffix(out: Path) -> None:
    """Raise a `UsageError` unless the name of `out` ends with one of `SUFFIXES`."""
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"Cannot tell the kind of picture from {out}. End its name with {', '.join(SUFFIXES)}."
        )


def save_figure(figure: Figure, out: Path) -> None:
    """Write `figure` in the format that the name of `out` ends with, and make its folder.

    Raises:
        UsageError: for another ending than `SUFFIXES`, or if the file cannot be written.
    """
    check_suffix(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, dpi=120)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
