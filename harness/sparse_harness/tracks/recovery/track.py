"""The recovery track, as the rest of the harness sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.portrait import Panel
from sparse_harness.tracks.recovery.explanations import explain_task
from sparse_harness.tracks.recovery.metrics import METRICS, RecoveryOptions
from sparse_harness.tracks.recovery.reasons import REASONS
from sparse_harness.tracks.track import Fields, Track, Trait
from sparse_harness.tracks.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXPORTED = (
    "recovery",
    "mcc",
    "rank_recovery",
    "rank_mcc",
    "edge_precision",
    "edge_recall",
    "edge_auroc",
    "rollout_loss",
)


# The trials load SciPy, for which `--help` and `list` should not wait.
def _open_trial(task: Task, seeds: Seeds) -> Trial:
    from sparse_harness.tracks.recovery import recorded_trial, trial

    return recorded_trial.recorded_trial(task, seeds) if task.recording else trial.recovery_trial(task, seeds)


def _check_task(task: Task, seeds: Seeds) -> object:
    from sparse_harness.tracks.recovery.trial import check_world_task

    return _open_trial(task, seeds) if task.recording else check_world_task(task, seeds)


def _make_env(task: Task, seeds: Seeds) -> gym.Env[Any, Any]:
    from sparse_harness.tracks.recovery.trial import task_environment

    return task_environment(task, seeds)


def _is_recording(fields: Fields) -> bool:
    return fields["reason_code"] == "recording"


def _contradiction(fields: Fields, task: Task | None) -> str | None:
    if (fields["solved"] and not fields["sparse"]) or (fields["sparse"] and not fields["valid"]):
        return "a solved run must be sparse, and a sparse one valid"
    if task is None:
        return None
    if task.recording and fields["valid"]:
        return "it is valid, which no run on a recording is"
    losses = fields["rec_loss"], fields["fit_loss"]
    if fields["valid"] and any(loss is None or loss > RecoveryOptions.of(task).tolerance for loss in losses):
        return "it is valid, without both losses in the tolerance"
    if fields["sparse"] and (fields["nnz"] is None or fields["nnz"] > (fields["reference_nnz"] or 0)):
        return "it is sparse, without an nnz of at most reference_nnz"
    return None


def _draw(heading: str, fields: Fields, arrays: Mapping[str, Array]) -> "Figure":
    # Only `show` needs matplotlib.
    from sparse_harness.tracks.recovery.pictures import draw_recovery_run
    from sparse_harness.tracks.recovery.recorded_picture import draw_recorded_run

    if "traces" in arrays:
        return draw_recorded_run(heading, arrays)
    return draw_recovery_run(heading, fields, arrays)


def _draw_world(task: Task, seeds: Seeds) -> list[Panel]:
    from sparse_harness.tracks.recovery.portrait import world_panels

    return world_panels(task, seeds)


RECOVERY = Track(
    name="recovery",
    metrics=METRICS,
    revision=3,  # docs/scores.md lists the revisions.
    options=RecoveryOptions,
    ranked_by=METRICS["solved"],
    beside=[METRICS["recovery"]],
    exported=[METRICS[name] for name in _EXPORTED],
    occasional=[METRICS["eval_return"], METRICS["random_return"]],
    open_trial=_open_trial,
    check_task=_check_task,
    make_env=_make_env,
    contradiction=_contradiction,
    reasons=list(REASONS.values()),
    inapplicable=lambda fields: ("solved", "sparse", "valid", "reason") if _is_recording(fields) else (),
    is_recording=_is_recording,
    recordings_rank_by="recovery",  # No run on a recording is solved.
    draw=_draw,
    explain_task=explain_task,
    draw_world=_draw_world,
    traits=[
        Trait("explores", "the learner chose actions itself", lambda fields: fields["explored"]),
        Trait(
            "own model",
            "it returned its own matrices, where otherwise the harness fits them",
            lambda fields: None if fields["nnz"] is None else not fields["fitted_by_harness"],
            otherwise="The harness fitted and pruned the graphs of",
        ),
    ],
)
