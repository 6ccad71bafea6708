"""The value track, as the rest of the harness sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.portrait import Panel
from sparse_harness.tracks.track import Fields, Track
from sparse_harness.tracks.trial import Trial
from sparse_harness.tracks.value.metrics import METRICS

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
    from sparse_harness.tracks.value.portrait import world_panels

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
