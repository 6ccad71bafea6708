"""Draws a sweep's scores against its first axis."""

import math
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from sparse_harness.errors import UsageError
from sparse_harness.reporting.plots import brief, check_picture, look_of, style_scores
from sparse_harness.reporting.statistics.intervals import Estimate
from sparse_harness.reporting.statistics.standings import mean_estimate, scored_tasks
from sparse_harness.sweeps.best import Scored
from sparse_harness.text import printable, settings_text, value_text
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.pictures import new_figure

MAX_CURVES = 40
_MAX_TICKS = 8
_MAX_LABEL = 90
# Positive values that span this factor get a logarithmic axis.
_LOGARITHMIC_SPAN = 20


def check_plot(out: Path, n_curves: int) -> None:
    """Raise a `UsageError` unless a picture of this name can hold this many curves."""
    check_picture(out)
    _check_count(n_curves)


def curves_figure(points: list[Scored], metrics: list[Metric], tasks: list[str]) -> Figure:
    """Draw a panel for each metric, with a curve for each learner and each value of the later axes.

    Raises:
        UsageError: if that makes over `MAX_CURVES` curves.
    """
    axis, *later = points[0].point
    curves = defaultdict(list)
    for each in points:
        rest = settings_text({name: each.point[name] for name in later})
        curves[f"{each.learner}, {rest}" if rest else each.learner].append(each)
    _check_count(len(curves))
    names = [printable(name)[:_MAX_LABEL] for name in curves]
    width = max(3.6 * len(metrics), 4.8, 0.9 + 0.09 * max(map(len, names)))
    n_keys = max(int(width / (0.8 + 0.09 * max(map(len, names)))), 1)
    figure = new_figure(width, 3.2 + 0.25 * math.ceil(len(names) / n_keys))
    scored = scored_tasks([each.row.result for each in points], tasks)
    for number, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(1, len(metrics), number)
        places = _set_axis(axes, axis, [each.point[axis] for each in points])
        for index, curve in enumerate(curves.values()):
            estimates = [mean_estimate(each.row.result, scored, metric) for each in curve]
            x = [places[value_text(each.point[axis])] for each in curve]
            _draw_curve(axes, x, estimates, look_of(index, curve[0].row.result)._asdict(), index, len(curves))
        axes.set_ylabel(metric.label + (" (lower is better)" if metric.better == "lower" else ""))
        style_scores(axes, metric)
    where = brief(tasks[0]) if len(tasks) == 1 else f"Mean of {len(tasks)} tasks"
    figure.suptitle(f"{where}, with 95% intervals", fontsize="medium", parse_math=False)
    handles: Any = figure.axes[0].containers
    legend = figure.legend(handles, names, loc="outside lower center", ncols=n_keys, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _check_count(n_curves: int) -> None:
    if n_curves > MAX_CURVES:
        raise UsageError(
            f"A picture holds {MAX_CURVES} curves, and this would have {n_curves}. Put the axis with the "
            "most values first, or leave out --plot."
        )


def _set_axis(axes: Axes, name: str, values: list[Any]) -> dict[str, float]:
    """Return each value's place by its text. Numbers stand at their size, and anything else in a row."""
    distinct = {value_text(value): value for value in values}
    are_numbers = all(type(value) in (int, float) for value in distinct.values())
    places: dict[str, Any] = distinct if are_numbers else {text: place for place, text in enumerate(distinct)}
    low = min(places.values())
    high = max(places.values())
    if are_numbers and low > 0 and high >= _LOGARITHMIC_SPAN * low:
        axes.set_xscale("log")
    axes.set_xmargin(0.08)
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    if not are_numbers:
        labels = [textwrap.fill(brief(text), max(40 // len(places), 6)) for text in places]
        axes.set_xticks(list(places.values()), labels, parse_math=False)
        axes.set_xlim(low - 0.5, high + 0.5)
    elif len(places) <= _MAX_TICKS and _are_apart(axes, list(places.values())):
        axes.set_xticks(list(places.values()), [f"{value:,g}" for value in places.values()])
        axes.set_xticks([], minor=True)
    axes.set_xlabel(brief(name), parse_math=False)
    return places


def _are_apart(axes: Axes, values: list[float]) -> bool:
    """Whether there is room for a label at each value."""
    places = np.sort(np.log(values) if axes.get_xscale() == "log" else values)
    return bool((np.diff(places) >= 0.12 * np.ptp(places)).all())


def _draw_curve(
    axes: Axes, x: list[float], estimates: list[Estimate], look: dict[str, Any], index: int, n_curves: int
) -> None:
    mean, low, high = np.transpose(estimates)
    drawn = axes.errorbar(
        x, mean, np.maximum([mean - low, high - mean], 0), **look, linewidth=1.2, markersize=5
    )
    # Curves stand a few points apart, or equal scores and their bars would hide each other.
    shift = min(3.5, 24 / n_curves) * (index - (n_curves - 1) / 2)
    axes.autoscale_view()
    for part in drawn.get_children():
        part.set_transform(offset_copy(axes.transData, axes.get_figure(), shift, units="points"))  # type: ignore[arg-type]
    drawn.lines[2][0].set_alpha(0.5)
