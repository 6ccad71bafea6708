"""The picture of one run on the value track."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.pictures import SEEN, Band, run_figure
from sparse_harness.tracks.track import Fields, Panel
from sparse_harness.tracks.value.trial import CURVE_STRIDE, load_truth, task_domain


def draw_value_run(heading: str, fields: Fields, arrays: Mapping[str, Any]) -> Figure:
    """Draw a scored run from its `fields` and its `arrays`, or raise `KeyError` if one is missing."""
    return run_figure(heading, [Band(3.8, partial(_panels, fields=fields, arrays=arrays))], arrays)


def _panels(place: SubFigure, fields: Fields, arrays: Mapping[str, Any]) -> None:
    """Draw the learning curve, the estimates against the true values, and which features are active."""
    learning, estimates, pattern = place.subplots(1, 3)

    learning.plot(CURVE_STRIDE * np.arange(1, len(fields["curve"]) + 1), fields["curve"])
    learning.set(xlabel="fresh samples", ylabel="MAPVE", title="Learning curve", ylim=(0, None))

    estimates.axline((0, 0), slope=1, color="grey", linewidth=1)
    estimates.scatter(arrays["values"], arrays["predictions"], s=8, alpha=0.6, linewidths=0)
    estimates.set(xlabel="true value", ylabel="estimate", title=f"{len(arrays['values'])} test states")

    draw_pattern(pattern, arrays["active"], f"{fields['n_active']:.1f} active features a state")


def draw_pattern(axes: Axes, codes: Any, title: str) -> None:
    """Mark the non-zero entries of `(n_states, n_features)` codes in black."""
    if codes.size:
        axes.imshow(codes != 0, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set(xlabel="feature", ylabel="state, along the trajectories")
    axes.set_title(title, parse_math=False)


_N_STEPS = 400


def world_panels(task: Task, seeds: Seeds) -> list[Panel]:
    """Return the panels of the world that `seeds` draw, over the first two numbers of its state."""
    steps = task_domain(task).sample(_N_STEPS, np.random.default_rng(seeds.episodes))
    truth = load_truth(task.env)
    across, up = truth.states.T[:2]
    return [
        Panel(
            "What a learner sees",
            f"The policy visits these {len(steps.states):,} states. The first number of a state runs across, "
            "and the second up.",
            lambda axes: axes.plot(*steps.states.T[:2], ".", color=SEEN, markersize=3, rasterized=True),
        ),
        Panel(
            "What is hidden",
            f"The true values of the test states run from {truth.values.min():.0f} in purple to "
            f"{truth.values.max():.0f} in yellow.",
            lambda axes: axes.scatter(across, up, c=truth.values, s=2, rasterized=True),
        ),
    ]
