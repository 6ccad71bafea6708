"""The picture of one run of the recovery track: graphs, matrices, weights and training curves."""

import math
import textwrap
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, SymLogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sparse_envs.arrays import Array
from sparse_envs.linear.screen import PRUNED_BELOW
from sparse_harness.records import Record
from sparse_harness.reporting.formats import printable
from sparse_harness.tracks.recovery.graph import plot_graph
from sparse_harness.tracks.trial import CURVE_PREFIX

_WIDTH, _CURVES_PER_ROW, _MAX_CURVES = 14, 4, 16
_EDGE_KINDS = {"in both": "#c4c4c4", "extra": "#e08214", "missing": "#542788"}
_GRAPHS = {
    "observation_model": ("Before decoding", "o"),
    "learned_model": ("After decoding", "f"),
    "true_model": ("Truth", "s"),
}


def draw_recovery_run(record: Record, arrays: Mapping[str, Array]) -> Figure:
    """Draw what a run left. A failed run, or one on a world that is not linear, has no matrices."""
    bands: list[tuple[float, Callable[[SubFigure], None]]] = []
    if all(name in arrays for name in _GRAPHS):
        learned = arrays["learned_model"]
        height = min(2.6 + 0.11 * max(len(learned), learned.shape[1] - len(learned)), 7.5)
        stacked = learned.shape[1] > 70
        bands += [
            (height, partial(_graphs, arrays=arrays, height=height - 0.7)),
            (
                min(3 + 0.14 * len(learned), 10) if stacked else 3.2,
                partial(_heatmaps, arrays=arrays, stacked=stacked),
            ),
            (2.0, partial(_histograms, arrays=arrays)),
        ]
    curves = {
        name.removeprefix(CURVE_PREFIX): arrays[name] for name in arrays if name.startswith(CURVE_PREFIX)
    }
    if curves:
        n_rows = math.ceil(min(len(curves), _MAX_CURVES) / _CURVES_PER_ROW)
        bands.append((0.3 + 2.0 * n_rows, partial(_curves, curves=curves, n_rows=n_rows)))
    heading, heights = _heading(record), [height for height, _ in bands]
    figure = Figure(figsize=(_WIDTH, 0.5 + 0.22 * heading.count("\n") + sum(heights)), layout="constrained")
    figure.suptitle(heading, parse_math=False)
    if bands:
        places = figure.subfigures(len(bands), height_ratios=heights, squeeze=False)
        for (_, draw), place in zip(bands, places.flat, strict=True):
            draw(place)
    return figure


def _heading(record: Record) -> str:
    title = f"{record.learner} on {record.task}, world {record.world}"
    title += f", repeat {record.repeat}" if record.repeat else ""
    if record.status != "ok":
        lines = [title, f"{record.status}: {record.error or record.reason or 'no model'}"]
    else:
        names = ("recovery", "mcc", "nnz", "reference_nnz", "shd", "rec_loss", "fit_loss", "eval_return")
        values = ((name, record[name]) for name in names if record[name] is not None)
        scores = "   ".join(
            f"{name} {value:{'.3g' if isinstance(value, float) else ''}}" for name, value in values
        )
        lines = [f"{title}: {'solved' if record.solved else f'not solved, {record.reason}'}", scores]
    return "\n".join(textwrap.fill(printable(line), 140, max_lines=4) for line in lines)


def _graphs(place: SubFigure, arrays: Mapping[str, Array], height: float) -> None:
    for axes, (name, (title, prefix)) in zip(place.subplots(1, 3), _GRAPHS.items(), strict=True):
        matrix = arrays[name]
        inputs = [f"u{index}" for index in range(matrix.shape[1] - len(matrix) - 1)]
        matrix, inputs = (matrix, [*inputs, "bias"]) if matrix[:, -1].any() else (matrix[:, :-1], inputs)
        plot_graph(axes, matrix, [f"{prefix}{index}" for index in range(len(matrix))], inputs, height, title)


def _heatmaps(place: SubFigure, arrays: Mapping[str, Array], stacked: bool) -> None:
    learned, true = arrays["learned_model"], arrays["true_model"]
    size, n_latents = len(learned), len(true)
    truth = np.zeros_like(learned)
    truth[:n_latents, :n_latents], truth[:n_latents, size:] = true[:, :n_latents], true[:, n_latents:]
    most = min(max(abs(truth).max(), abs(learned).max(), 1.0), 1e3)
    norm = SymLogNorm(PRUNED_BELOW, linscale=0.5, vmin=-most, vmax=most)
    panels = place.subplots(*((3, 1) if stacked else (1, 3)), sharex=stacked)
    for axes, matrix in zip(panels, (truth, learned), strict=False):
        image = axes.pcolormesh(*_cells(matrix), cmap=colormaps["RdBu_r"], norm=norm, rasterized=True)
    place.colorbar(image, ax=panels[:2], ticks=[-1, -0.1, 0, 0.1, 1], format="%g", pad=0.01, aspect=30)
    kinds = np.select([(truth != 0) & (learned != 0), learned != 0, truth != 0], [1, 2, 3])
    colours = ListedColormap(list(_EDGE_KINDS.values()))
    panels[2].pcolormesh(*_cells(kinds), cmap=colours, vmin=0.5, vmax=3.5, rasterized=True)
    patches = [Patch(color=colour, label=kind) for kind, colour in _EDGE_KINDS.items()]
    panels[2].legend(
        handles=patches, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=0.8
    )
    titles = ("True matrix", "Learned matrix, aligned to it", "Edges")
    for axes, title in zip(panels, titles, strict=True):
        _frame_matrix(axes, size, learned.shape[1], title)


def _cells(matrix: Array) -> tuple[Array, Array, Array]:
    n_rows, n_columns = matrix.shape
    return np.arange(n_columns + 1) - 0.5, np.arange(n_rows + 1) - 0.5, np.ma.masked_equal(matrix, 0)


def _frame_matrix(axes: Axes, size: int, n_columns: int, title: str) -> None:
    blocks = {"state": (0, size), "inputs": (size, n_columns - 1), "b": (n_columns - 1, n_columns)}
    blocks = {name: (start, end) for name, (start, end) in blocks.items() if end > start}
    for start, _ in list(blocks.values())[1:]:
        axes.axvline(start - 0.5, color="0.2", linewidth=0.8)
    axes.set_xticks([(start + end - 1) / 2 for start, end in blocks.values()], list(blocks))
    axes.tick_params(axis="x", length=0)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(title=title, ylim=(size - 0.5, -0.5))


def _histograms(place: SubFigure, arrays: Mapping[str, Array]) -> None:
    sizes = {name: abs(arrays[name][arrays[name] != 0]).clip(PRUNED_BELOW, 1e3) for name in _GRAPHS}
    bins = np.geomspace(PRUNED_BELOW, 1.2 * max(weights.max(initial=1) for weights in sizes.values()), 31)
    for axes, (name, (title, _)) in zip(place.subplots(1, 3, sharex=True), _GRAPHS.items(), strict=True):
        axes.hist(sizes[name], bins, color="0.4")
        n_zeros = arrays[name][:, :-1].size - np.count_nonzero(arrays[name][:, :-1])
        axes.set(
            xscale="log",
            xlabel="size of weight",
            ylabel="count",
            title=f"{title} ({n_zeros:,} zeros left out)",
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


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
