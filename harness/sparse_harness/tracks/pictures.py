"""The figures that users are handed. They need no pyplot, and so open no window and are never left open."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from sparse_envs.arrays import Array
from sparse_harness.text import printable
from sparse_harness.tracks.track import Curve, Panel
from sparse_harness.tracks.trial import CURVE_PREFIX


class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture. It shows a plain one so only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        png = BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def new_figure(width_inches: float, height_inches: float) -> Figure:
    """Return an empty figure, whose parts are laid out so that none overlap."""
    return NotebookFigure(figsize=(width_inches, height_inches), layout="constrained")


_WIDTH_INCHES = 14
_CURVES_PER_ROW = 4
_MAX_CURVES = 16


class Band(NamedTuple):
    """A strip of the picture, as wide as the whole, and the function that fills it."""

    height_inches: float
    draw: Callable[[SubFigure], None]


def run_figure(heading: str, bands: Sequence[Band], arrays: Mapping[str, Array]) -> Figure:
    """Stack `bands` under `heading`, followed by any training curves among the run's `arrays`."""
    curves = {
        name.removeprefix(CURVE_PREFIX): arrays[name] for name in arrays if name.startswith(CURVE_PREFIX)
    }
    if curves:
        n_rows = math.ceil(min(len(curves), _MAX_CURVES) / _CURVES_PER_ROW)
        bands = [*bands, Band(0.3 + 2.0 * n_rows, partial(_curves, curves=curves, n_rows=n_rows))]
    heights = [band.height_inches for band in bands]
    figure = new_figure(_WIDTH_INCHES, 0.5 + 0.22 * heading.count("\n") + sum(heights))
    figure.suptitle(heading, parse_math=False)
    if bands:
        places = figure.subfigures(len(bands), height_ratios=heights, squeeze=False)
        for band, place in zip(bands, places.flat, strict=True):
            band.draw(place)
    return figure


def _curves(place: SubFigure, curves: Mapping[str, Array], n_rows: int) -> None:
    shown = f" (the first {_MAX_CURVES} of {len(curves)})" if len(curves) > _MAX_CURVES else ""
    place.suptitle(f"Training curves{shown}")
    for number, (name, points) in enumerate(list(curves.items())[:_MAX_CURVES], 1):
        axes = place.add_subplot(n_rows, _CURVES_PER_ROW, number)
        steps, values = points[np.isfinite(points[:, 1])].T
        # A learner that collects first and trains afterwards logs all its points at one step.
        by_step = 2 * len(np.unique(steps)) > len(steps)
        axes.plot(steps if by_step else np.arange(len(steps)), values, marker="." if len(steps) < 30 else "")
        axes.set_title(printable(name)[:40], parse_math=False, fontsize=10)
        axes.set_xlabel("steps" if by_step else "logged point")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if len(values) and 0 < 100 * values.min() < values.max():
            axes.set_yscale("log")


def style_curve(axes: Axes, curve: Curve) -> None:
    """Give a panel the axes of a track's curve."""
    axes.set_xscale("log")
    axes.set_xticks(curve.steps, map(str, curve.steps))
    axes.minorticks_off()
    axes.set(xlabel=curve.steps_label, ylabel=curve.share_label, ylim=(-0.05, 1.05))
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


N_TRACES = 6
HIDDEN = "#2f83c5"
SEEN = "#e8710a"


def traces_panel(title: str, rows: Array, noun: str, colour: str) -> Panel:
    """Show the first columns of `(n_steps, n_columns)` rows against time, one above the other."""
    shown = rows[:, :N_TRACES]
    spans = np.ptp(shown, axis=0)
    stacked = 0.8 * (shown - shown.min(axis=0)) / np.where(spans > 0, spans, 1) - np.arange(shown.shape[1])
    which = f"The first {N_TRACES} of" if rows.shape[1] > N_TRACES else "The"
    caption = f"{which} {rows.shape[1]} {noun} have a line each, over {len(rows)} steps."
    return Panel(title, caption, lambda axes: axes.plot(stacked, color=colour, linewidth=1.1))
