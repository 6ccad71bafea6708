"""Turns matplotlib's figures into SVG. Equal figures give equal bytes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

CREATOR = "sparse-envs"
# By this a later build knows the pictures that it may remove.
MARK = f"<dc:title>{CREATOR}</dc:title>".encode()
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")


@contextmanager
def site_style(ink: str = "black", *, keep_text: bool = False) -> Iterator[None]:
    """Draw within this, so that the builder's own matplotlibrc does not change the site.

    Args:
        ink: the colour of text and axes.
        keep_text: leave text to the browser, which has more glyphs, and do not draw its outlines.
    """
    style: dict[Any, str] = {"svg.hashsalt": CREATOR}  # It fixes the ids, which are otherwise random.
    style |= dict.fromkeys(_INKED, ink) | {"svg.fonttype": "none" if keep_text else "path"}
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(style)
        yield


def svg_bytes(figure: Figure) -> bytes:
    """Return the figure without a background."""
    picture = io.BytesIO()
    figure.savefig(
        picture, format="svg", dpi=150, transparent=True, metadata={"Creator": CREATOR, "Date": None}
    )
    return picture.getvalue()
