"""The picture of one run of the recovery track: sample images, graphs, matrices and weights."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, SymLogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sparse_envs.arrays import Array
from sparse_harness.text import printable
from sparse_harness.tracks.pictures import Band, run_figure
from sparse_harness.tracks.recovery.fitting.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.pictures.plots import frame_grid, input_order, plot_curves, plot_graph
from sparse_harness.tracks.recovery.scoring.judge import possible_edges
from sparse_harness.tracks.track import Fields

_EDGE_KINDS = {"in both": "#c4c4c4", "extra": "#e08214", "missing": "#542788"}
_GRAPHS = {
    "observation_model": ("Before decoding", "o"),
    "learned_model": ("After decoding", "f"),
    "true_model": ("Truth", "s"),
}


def draw_recovery_run(heading: str, fields: Fields, arrays: Mapping[str, Array]) -> Figure:
    """Draw a scored run from its `fields` and its `arrays`, or raise `KeyError` if one is missing."""
    if fields["nnz"] is None:  # Only its features were scored.
        return run_figure(heading, [], arrays)
    n_features, n_columns = arrays["learned_model"].shape
    height = min(2.6 + 0.11 * max(n_features, n_columns - n_features), 7.5)
    stacked = n_columns > 70
    heatmaps_height = min(3 + 0.14 * n_features, 10) if stacked else 3.2
    bands = [
        Band(height, partial(_graphs, arrays=arrays, height=height - 0.7)),
        Band(heatmaps_height, partial(_heatmaps, arrays=arrays, stacked=stacked)),
        Band(2.0, partial(_histograms, arrays=arrays)),
    ]
    if "true_curves" in arrays:
        height = min(1.2 + 0.55 * len(arrays["true_curves"]), 9)
        bands.insert(1, Band(height, partial(_mechanisms, arrays=arrays)))
    if "frames" in arrays:
        bands.insert(0, Band(3.4, partial(_frames, arrays=arrays)))
    return run_figure(heading, bands, arrays)


def _frames(place: SubFigure, arrays: Mapping[str, Array]) -> None:
    """Draw sample images, each above its latents and the features that the learner reads from it."""
    frames = arrays["frames"]
    latents, features = arrays["samples"]
    panels = place.subplots(2, len(frames), sharey="row", squeeze=False)
    numbers = np.arange(latents.shape[1])
    for (above, below), frame, true, found in zip(panels.T, frames, latents, features, strict=True):
        above.imshow(frame, interpolation="nearest")
        above.set_axis_off()
        below.bar(numbers, true, color="0.75", label="latent")
        below.plot(numbers, found, "o", color=_EDGE_KINDS["missing"], markersize=4, label="matched feature")
        below.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[1, 0].set_ylabel("deviations from the mean")
    panels[1, -1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=0.8)


def _mechanisms(place: SubFigure, arrays: Mapping[str, Array]) -> None:
    """Draw each edge's curve in the truth and in the model, one over the other."""
    true = arrays["true_curves"]
    learned = arrays["learned_curves"]
    n_latents, n_parents = true.shape[:2]
    axes = place.subplots()
    inputs = [f"u{index}" for index in range(n_parents - n_latents)]
    frame_grid(axes, [f"s{index}" for index in range(n_latents)], inputs)
    scales = np.maximum(abs(true), abs(learned)).max(axis=(1, 2, 3))
    plot_curves(axes, true, arrays["true_model"][:, :-1] != 0, scales, _EDGE_KINDS["in both"], 3)
    edges = possible_edges(arrays["learned_model"], n_latents) != 0
    plot_curves(axes, learned, edges, scales, _EDGE_KINDS["missing"], 0.9)
    axes.set_title(
        "Mechanisms: the truth in grey, and the model over it, with the other parents as in 3 probes"
    )


def _pictured(arrays: Mapping[str, Array]) -> dict[str, tuple[str, str]]:
    """Return the models to draw. Pixels have no graph that could be read."""
    return {name: labels for name, labels in _GRAPHS.items() if name in arrays}


def _graphs(place: SubFigure, arrays: Mapping[str, Array], height: float) -> None:
    """Draw the graphs side by side, with the inputs of all in the order that suits the truth."""
    graphs = _pictured(arrays)
    true_order = input_order(arrays["true_model"][:, :-1])
    for axes, (name, (title, prefix)) in zip(place.subplots(1, len(graphs)), graphs.items(), strict=True):
        matrix = arrays[name]
        inputs = [f"u{index}" for index in range(matrix.shape[1] - len(matrix) - 1)]
        matrix, inputs = (matrix, [*inputs, "bias"]) if matrix[:, -1].any() else (matrix[:, :-1], inputs)
        features = [f"{prefix}{index}" for index in range(len(matrix))]
        signed = name == "observation_model" or "true_curves" not in arrays
        order = np.append(true_order, len(true_order))[: len(inputs)]  # Any bias comes last.
        plot_graph(axes, matrix, features, inputs, height, title, signed=signed, order=order)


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
    graphs = _pictured(arrays)
    sizes = {name: abs(arrays[name][arrays[name] != 0]).clip(PRUNED_BELOW, 1e3) for name in graphs}
    bins = np.geomspace(PRUNED_BELOW, 1.2 * max(weights.max(initial=1) for weights in sizes.values()), 31)
    for axes, (name, (title, _)) in zip(
        place.subplots(1, len(graphs), sharex=True), graphs.items(), strict=True
    ):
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


def draw_recorded_run(heading: str, arrays: Mapping[str, Array]) -> Figure:
    """Draw a scored run from its `arrays`, or raise `KeyError` if one is missing."""
    height = 0.8 + 1.1 * len(arrays["shares"])
    return run_figure(heading, [Band(height, partial(_traces, arrays=arrays))], arrays)


def _traces(place: SubFigure, arrays: Mapping[str, Array]) -> None:
    latents, features = arrays["traces"]
    panels = place.subplots(latents.shape[1], sharex=True, squeeze=False)[:, 0]
    for index, axes in enumerate(panels):
        axes.plot(latents[:, index], color="0.75", linewidth=3, label="measured latent")
        axes.plot(features[:, index], color="#542788", linewidth=0.9, label="matched feature")
        name = printable(str(arrays["latent_names"][index]))[:60]
        title = f"{name}: {arrays['shares'][index]:.0%} of its feature"
        axes.set_title(title, loc="left", fontsize=9, parse_math=False)
        axes.margins(x=0)
    panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panels[-1].set_xlabel("held-out step")
    place.supylabel("deviations from the mean", fontsize=10)
