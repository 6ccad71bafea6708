"""The value track, as the rest of the harness sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sparse_envs.arrays import Array
from sparse_harness.tracks.track import Fields, Track
from sparse_harness.tracks.value.metrics import METRICS
from sparse_harness.tracks.value.trial import task_domain, value_trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw(heading: str, fields: Fields, arrays: Mapping[str, Array]) -> "Figure":
    from sparse_harness.tracks.value.pictures import draw_value_run  # Only `show` needs matplotlib.

    return draw_value_run(heading, fields, arrays)


VALUE = Track(
    name="value",
    metrics=METRICS,
    ranked_by=METRICS["mapve"],
    beside=[METRICS["rmse"], METRICS["n_active"]],
    exported=[METRICS["rmse"], METRICS["msre"], METRICS["n_active"]],
    fingerprint=METRICS["rmse"],
    open_trial=value_trial,
    check_task=lambda task, seeds: task_domain(task),
    draw=_draw,
)
