"""The picture of one run on the value track."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparse_harness.errors import UsageError
from sparse_harness.records import Record
from sparse_harness.tracks.value.scorer import CURVE_STRIDE


def draw_value_run(record: Record, arrays: Mapping[str, Any]) -> Figure:
    """Draw the learning curve, the estimates against the true values, and which features are active."""
    if record.curve is None or not {"values", "predictions", "active"} <= arrays.keys():
        raise UsageError(f"This run, with status {record.status}, left nothing to draw. Pick another world.")
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    title = f"{record.learner:.60} on {record.task:.40}, world {record.world}: MAPVE {record.mapve:.3g}"
    figure.suptitle(title, parse_math=False)
    learning, estimates, pattern = figure.subplots(1, 3)

    learning.plot(CURVE_STRIDE * np.arange(1, len(record.curve) + 1), record.curve)
    learning.set(xlabel="fresh samples", ylabel="MAPVE", title="Learning curve", ylim=(0, None))

    estimates.axline((0, 0), slope=1, color="grey", linewidth=1)
    estimates.scatter(arrays["values"], arrays["predictions"], s=8, alpha=0.6, linewidths=0)
    estimates.set(xlabel="true value", ylabel="estimate", title=f"{len(arrays['values'])} test states")

    draw_pattern(pattern, arrays["active"], f"{record.n_active:.1f} active features a state")
    return figure


def draw_pattern(axes: Axes, codes: Any, title: str) -> None:
    """Mark the non-zero entries of `(n_states, n_features)` codes in black."""
    if codes.size:
        axes.imshow(codes != 0, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set(xlabel="feature", ylabel="state, along the trajectories")
    axes.set_title(title, parse_math=False)
