"""The value track, as the rest of the harness sees it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.metric import Metric, NonNegative, Tolerance, by_name
from sparse_harness.tracks.track import Fields, Panel, Track
from sparse_harness.tracks.trial import Trial

_measure = partial(Metric, type=NonNegative, format=".1f", close=Tolerance(1e-4, 2e-3))

METRICS = by_name(
    _measure(
        name="mapve",
        meaning="The mean absolute percentage value error: how far the value estimates are from the true "
        "values, as a fraction of those. Predicting zero scores 1.",
        better="lower",
        failed=1.0,  # What predicting zero scores.
        heading="MAPVE",
        format=".3f",
        shades=(1, 0.5, 0.25, 0.125, 0.075),
    ),
    _measure(
        name="rmse", meaning="The root mean squared error of the estimates.", better="lower", heading="RMSE"
    ),
    _measure(name="msre", meaning="The mean squared error against single returns.", better="lower"),
    _measure(name="n_active", meaning="The mean number of non-zero features of a state.", heading="active"),
    Metric(
        name="curve",
        meaning="The MAPVE after every 50 fresh samples.",
        type=list[float],
        close=Tolerance(1e-3, 0.01),
    ),
)


if TYPE_CHECKING:
    from matplotlib.figure import Figure


# The trial loads SciPy, for which `--help` and `list` should not wait.
def _open_trial(task: Task, seeds: Seeds) -> Trial:
    from sparse_harness.tracks.value.trial import value_trial

    return value_trial(task, seeds)


def _check_task(task: Task, seeds: Seeds) -> object:
    from sparse_harness.tracks.value.trial import task_domain

    return task_domain(task)


def _draw(heading: str, fields: Fields, arrays: Mapping[str, Array]) -> "Figure":
    from sparse_harness.tracks.value.pictures import draw_value_run  # Only `show` needs matplotlib.

    return draw_value_run(heading, fields, arrays)


def _explain_task(task: Task) -> list[str]:
    return [
        "A fixed policy plays a control problem, and the learner watches its states and rewards. It returns "
        "features of a state. The harness then fits a weighted sum of those features to fresh returns.",
        "The task tests whether the features make the value of a state easy to predict. The score is the "
        "MAPVE of that prediction, so lower is better, and no run counts as solved.",
    ]


def _draw_world(task: Task, seeds: Seeds) -> list[Panel]:
    from sparse_harness.tracks.value.pictures import world_panels

    return world_panels(task, seeds)


VALUE = Track(
    name="value",
    metrics=METRICS,
    revision=2,
    ranked_by=METRICS["mapve"],
    beside=[METRICS["rmse"], METRICS["n_active"]],
    exported=[METRICS["rmse"], METRICS["msre"], METRICS["n_active"]],
    open_trial=_open_trial,
    check_task=_check_task,
    draw=_draw,
    explain_task=_explain_task,
    draw_world=_draw_world,
)
