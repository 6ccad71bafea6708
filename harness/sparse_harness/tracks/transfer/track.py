"""The transfer track, as the rest of the harness sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.track import RECOVERY, explain_world
from sparse_harness.tracks.track import Curve, Fields, Panel, Track, Trait
from sparse_harness.tracks.transfer.metrics import METRICS, SIZES
from sparse_harness.tracks.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

CURVE = Curve("repair_curve", SIZES, "steps of adapting", "share repaired")


# The trial loads SciPy, for which `--help` and `list` should not wait.
def _open_trial(task: Task, seeds: Seeds) -> Trial:
    from sparse_harness.tracks.transfer.trial import transfer_trial

    return transfer_trial(task, seeds)


def _check_task(task: Task, seeds: Seeds) -> object:
    from sparse_harness.tracks.transfer.trial import task_changes

    return task_changes(task, seeds).draw(0)


def _make_env(task: Task, seeds: Seeds) -> gym.Env[Any, Any]:
    from sparse_harness.tracks.transfer.trial import parent_environment

    return parent_environment(task, seeds)


def _draw_world(task: Task, seeds: Seeds) -> list[Panel]:
    from sparse_harness.tracks.transfer.trial import parent_task

    return RECOVERY.draw_world(parent_task(task), seeds)


def _contradiction(fields: Fields, task: Task | None) -> str | None:
    curve = fields["repair_curve"]
    if curve is not None and (
        len(curve) != len(SIZES) or abs(sum(curve) / len(SIZES) - fields["repaired"]) > 1e-6
    ):
        return f"repaired is not the mean of a repair_curve of {len(SIZES)} shares"
    return None


def _draw(heading: str, fields: Fields, arrays: Mapping[str, Array]) -> "Figure":
    from sparse_harness.tracks.pictures import HIDDEN, Band, run_figure, style_curve

    def draw(place: "SubFigure") -> None:
        axes = place.add_subplot()
        axes.plot(SIZES, arrays["repairs"].T, color=HIDDEN, alpha=0.3, linewidth=1)
        axes.plot(SIZES, fields["repair_curve"], color=HIDDEN, marker="o", linewidth=2.5)
        axes.set_title("Each change of the world, and their mean")
        style_curve(axes, CURVE)

    return run_figure(heading, [Band(4.5, draw)], arrays)


def _explain_task(task: Task) -> list[str]:
    n_changed = task.settings.get("n_changed", 1)
    which = "one latent gets a new mechanism" if n_changed == 1 else f"{n_changed} latents get new mechanisms"
    return [
        *explain_world(task),
        f"After the learning, {which}{', with other parents' if task.settings.get('rewire') else ''}. The "
        "model is not told which, and adapts on a few steps. The score is the share of the change that it "
        "repairs, and no run counts as solved.",
    ]


TRANSFER = Track(
    name="transfer",
    metrics=METRICS,
    ranked_by=METRICS["repaired"],
    beside=[METRICS["goal_error"], METRICS["recovery"]],
    exported=[METRICS["goal_error"], METRICS["recovery"]],
    curve=CURVE,
    open_trial=_open_trial,
    check_task=_check_task,
    make_env=_make_env,
    contradiction=_contradiction,
    draw=_draw,
    explain_task=_explain_task,
    draw_world=_draw_world,
    traits=[
        Trait(
            "own adapt",
            "the model adapts by its own method, where otherwise the harness adapts it",
            lambda fields: not fields["adapted_by_harness"],
        )
    ],
)
