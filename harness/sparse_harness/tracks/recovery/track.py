"""The recovery track, as the rest of the harness sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from sparse_envs.arrays import Array
from sparse_harness.tasks.recordings import GIVEN_PERCENT, RECORDING
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.metrics import METRICS, REASONS, RecoveryOptions
from sparse_harness.tracks.track import Fields, Panel, Track, Trait
from sparse_harness.tracks.trial import Trial

_DYNAMICS = {
    "VectorIncrement-v0": "The hidden state is a row of counters, and each action raises one of them. So the "
    "effect of an action points straight at one latent, and the task tests whether a learner can use that.",
    "LockedIncrement-v0": "The hidden state is a row of counters, and a counter can be raised only once the "
    "one before it is high. Random play never reaches the last ones, so a learner must choose its actions.",
    "CombinationLock-v0": "The hidden state is a row of counters that go up and down, and a counter moves "
    "only while the one before it is high. The reward does not show the way, and a learner cannot model a "
    "counter that it has never moved. So the task tests deliberate exploring.",
    "SparseBandit-v0": "The world has no memory: each action sets a few latents, and leaves the rest near "
    "zero. A learner must find the one basis in which every action has few effects.",
    "SparsePassive-v0": "There are no actions, and the latents drift under noise. A learner must tell them "
    "apart by how they move over time, or by the shape of their noise.",
    "SparseLinear-v0": "Each latent's next value is a weighted sum of a few latents and a few actions. A "
    "learner must find the basis in which both kinds of influence are sparse.",
    "SparseMechanisms-v0": "Each latent's next value is a curved function of a few latents or actions. The "
    "task tests whether a sparse graph is enough to single out the latents, where no matrix describes how "
    "they move. A model needs a transition of its own to solve it, but its features are scored anyway.",
    "LagLinear-v0": "There are no actions, and each latent is a weighted sum of all those of the last two "
    "steps, plus noise of its own. Nothing is sparse, so only that noise's independence singles them out.",
    "LagNonlinear-v0": "There are no actions, and each latent is a bent function of the last two steps. The "
    "size of its own noise changes with the past, which is what singles the latents out.",
    "HiddenRing-v0": "Three latents pass their values round a ring, and only two of them are seen. The third "
    "shows only in earlier frames, so a decoder needs a memory.",
    "OpenSpiel-v0": "The hidden state is the board of a game, and each move changes only a few squares. Only "
    "some moves are legal at a time, and some are rare.",
    RECORDING: "The latents were measured on a real machine, so they obey no tidy equation. A learner gets "
    f"the first {GIVEN_PERCENT}% of the steps, and is scored on the rest.",
}
_TEMPORAL = ("LagLinear-v0", "LagNonlinear-v0", "HiddenRing-v0")
_MIXINGS = {
    "linear": "A learner never sees the latents. Each of its observations is a weighted sum of all of them.",
    "nonlinear": "A learner sees the latents only through a small neural network, which no matrix undoes.",
    "curved": "A learner sees the latents only on a curved surface, which it must flatten.",
    "mlp": "A learner sees the latents only through a deep neural network, which no matrix undoes.",
    "leaky": "A learner sees the latents only through a small neural network, which no matrix undoes.",
    "sprites": "A learner sees only images of moving shapes. Finding the shapes is not enough, since the "
    "place of each still mixes several latents.",
}
_CLUTTER = {
    "opaque": "The shapes hide each other.",
    "n_colours": "Several shapes share a colour, so only their outlines tell them apart.",
    "n_distractors": "Further shapes dart about, whose places say next to nothing of the latents.",
}


def _sizes(settings: Mapping[str, Any]) -> str | None:
    """Say how large and how dense a task's graph is, as far as its settings tell."""
    n_latents, n_actions, n_parents = map(settings.get, ("n_latents", "n_actions", "n_parents"))
    if not (n_latents and n_actions):
        return None
    sentences = [f"Here there are {n_latents} latents and {n_actions} actions."]
    if n_parents:
        sentences.append(f"A latent's next value depends on {n_parents} of the others, called its parents.")
    if n_actions < n_latents:
        sentences.append("With fewer actions than latents, their effects alone cannot give the basis.")
    return " ".join(sentences)


def explain_world(task: Task) -> list[str]:
    """Return paragraphs on how the task's world moves, and how it is seen."""
    paragraphs = [
        _DYNAMICS.get(task.env),
        _MIXINGS.get(str(task.settings.get("mixing", "leaky" if task.env in _TEMPORAL else "linear"))),
    ]
    paragraphs.insert(1, _sizes(task.settings))
    paragraphs += [text for name, text in _CLUTTER.items() if task.settings.get(name)]
    if n_sensors := task.settings.get("n_sensors"):
        paragraphs.append(
            f"That mixing gets only {n_sensors} directions of the state, so no one frame shows it."
        )
    if (window := RecoveryOptions.of(task).window) > 1:
        paragraphs.append(f"A decoder may read the last {window} frames, and the actions between them.")
    if RecoveryOptions.of(task).hide_n_latents:
        paragraphs.append("It is not told how many latents there are.")
    return list(filter(None, paragraphs))


def _goal(task: Task) -> str:
    if task.recording:
        return "A recording has no true graph, so no run is solved. Only the features are scored."
    if task.env in _TEMPORAL:
        return "This world has no sparse graph to find, so no run is solved. Only the features are scored."
    goal = (
        "A run is solved when its model gives and predicts every latent with a squared error of at most "
        f"{RecoveryOptions.of(task).tolerance:g}, and has no more non-zero weights than the truth."
    )
    if RecoveryOptions.of(task).unique_truth:
        return f"{goal} Each of its features must also stand for one true latent, with every true edge."
    return f"{goal} Other bases may be as sparse here, so its features need not be the true latents."


if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXPORTED = (
    "recovery",
    "mcc",
    "rank_recovery",
    "rank_mcc",
    "r2",
    "disentanglement",
    "completeness",
    "edge_precision",
    "edge_recall",
    "edge_auroc",
    "rollout_loss",
)


# `--help` and `list` should not wait for the trials' modules, nor the check of a task for SciPy's.
def _open_trial(task: Task, seeds: Seeds) -> Trial:
    import scipy.optimize  # noqa: F401  A worker loads it now, while the learner's process starts.

    from sparse_harness.tracks.recovery.trials import recorded, simulated

    return recorded.recorded_trial(task, seeds) if task.recording else simulated.recovery_trial(task, seeds)


def _check_task(task: Task, seeds: Seeds) -> object:
    from sparse_harness.tracks.recovery.trials.simulated import check_world_task

    return _open_trial(task, seeds) if task.recording else check_world_task(task, seeds)


def _make_env(task: Task, seeds: Seeds) -> gym.Env[Any, Any]:
    from sparse_harness.tracks.recovery.trials.simulated import task_environment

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
    from sparse_harness.tracks.recovery.pictures.run import draw_recorded_run, draw_recovery_run

    if "traces" in arrays:
        return draw_recorded_run(heading, arrays)
    return draw_recovery_run(heading, fields, arrays)


def _draw_world(task: Task, seeds: Seeds) -> list[Panel]:
    from sparse_harness.tracks.recovery.pictures.world import world_panels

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
    lenient=METRICS["r2"],
    open_trial=_open_trial,
    check_task=_check_task,
    make_env=_make_env,
    contradiction=_contradiction,
    reasons=list(REASONS.values()),
    inapplicable=lambda fields: (
        ("solved", "sparse", "valid", "reason")
        if fields["reason_code"] in ("recording", "features_only")
        else ()
    ),
    is_recording=_is_recording,
    recordings_rank_by="recovery",  # No run on a recording is solved.
    draw=_draw,
    explain_task=lambda task: [*explain_world(task), _goal(task)],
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
