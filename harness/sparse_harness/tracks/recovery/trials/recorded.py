"""A run of the recovery track on a recording: the learner gets its start, and is scored on its end."""

from dataclasses import replace
from functools import partial

import numpy as np

from sparse_envs.arguments import check_count, check_number
from sparse_envs.arrays import Array, IntArray
from sparse_envs.draws import world_stream
from sparse_envs.encoders.linear import MAX_OBS, draw_matrix
from sparse_harness.contract.ledger import StepArrays, recording_spec
from sparse_harness.contract.model import Model, check_window
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import Windows, spans
from sparse_harness.errors import UsageError, unknown
from sparse_harness.tasks.recordings import GIVEN_PERCENT, RecordedSteps
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.decoding import Rows, dense, on_flat_rows
from sparse_harness.tracks.recovery.metrics import REASONS, RecoveryOptions
from sparse_harness.tracks.recovery.scoring.features import Alignment
from sparse_harness.tracks.recovery.scoring.judge import Rules, judge
from sparse_harness.tracks.recovery.scoring.probes import Probes
from sparse_harness.tracks.trial import ORACLE, Outcome, Trial

CONDITION_NUMBER = 5.0
# The part of the held-out steps that a picture shows.
N_TRACED_STEPS = 300
N_TRACED_LATENTS = 12
_SETTINGS = ("n_obs", "condition_number")


def recorded_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw the mixing of a run, or raise `UsageError` if the task's recording or settings do not suit one."""
    recording = task.recording
    assert recording is not None
    latents = recording.latents
    window = RecoveryOptions.of(task).window
    try:
        _check(recording, task.budget, window)
        before, after = _observe(task, recording, seeds.world)
        # Made anew, so that the learner's copy holds no name and no held-out row.
        given = np.arange(task.budget)
        data = Transitions(
            before[given], latents.inputs[given], after[given], episodes=latents.episodes[given]
        )
        n_latents = None if RecoveryOptions.of(task).hide_n_latents else latents.observations.shape[1]
        spec = recording_spec(data, n_latents=n_latents, discount=1.0, seed=seeds.learner, window=window)
    except ValueError as error:
        raise UsageError(f"The task {task.name!r} cannot be built. {error}") from None
    held_out = latents[recording.held_out]
    judge_on = partial(_judge, task, seeds, held_out)
    trial = Trial(spec, data, partial(judge_on, before[recording.held_out]))
    labels = {"latents": latents.observations[given], "tolerance": RecoveryOptions.of(task).tolerance}
    if window > 1:
        labels["next_latents"] = latents.next_observations[given]
    oracle = partial(judge_on, held_out.observations, Model(np.eye(latents.observations.shape[1])))
    return replace(trial, references={ORACLE: oracle}, labelled=lambda: replace(trial, labels=labels))


def _check(recording: RecordedSteps, budget: int, window: int) -> None:
    states = recording.latents.observations
    held_out = states[recording.held_out]
    n_scored = len(spans(recording.latents[recording.held_out].continues(), window))
    if n_scored < (needed := 2 * states.shape[1] + 4):
        raise ValueError(
            f"Its {len(states)} steps leave {n_scored} to score, and {states.shape[1]} latents need "
            f"{needed}. Use a longer recording, or a smaller every or window."
        )
    if budget > recording.n_given:
        raise ValueError(
            f"Its budget is {budget:,}, but a learner may get only the first {recording.n_given:,} steps."
        )
    parts = {f"first {GIVEN_PERCENT}%": states[: recording.n_given], f"last {100 - GIVEN_PERCENT}%": held_out}
    for part, rows in parts.items():
        if (is_still := np.ptp(rows, axis=0) <= 1e-12 * abs(rows).max(axis=0)).any():
            name = _latent_names(recording.latents)[is_still.argmax()]
            raise ValueError(f"The latent {name!r} never varies in the {part} of the steps. Leave it out.")


def _observe(task: Task, recording: RecordedSteps, world_seed: int) -> tuple[Array, Array]:
    """Return what is seen before and after each step: the sensors, or the standardised latents, mixed."""
    if (sensors := recording.sensors) is not None:
        if task.settings:
            raise ValueError("Its observations are recorded, and not mixed, so it takes no settings.")
        return sensors.observations, sensors.next_observations
    for name in task.settings.keys() - _SETTINGS:
        raise unknown("setting of a recording called", name, _SETTINGS)
    latents = recording.latents
    given = latents.observations[: recording.n_given]
    n_latents = given.shape[1]
    n_obs = check_count("n_obs", task.settings.get("n_obs", n_latents), n_latents, MAX_OBS)
    condition_number = check_number(
        "condition_number", task.settings.get("condition_number", CONDITION_NUMBER), 1
    )
    stream = world_stream(world_seed, "encoder")
    mixing = draw_matrix(stream, n_obs, n_latents, condition_number, "conditioned") / given.std(axis=0)
    centre = given.mean(axis=0)
    return (latents.observations - centre) @ mixing.T, (latents.next_observations - centre) @ mixing.T


def _judge(task: Task, seeds: Seeds, held_out: Transitions, observations: Array, model: Model) -> Outcome:
    """Score a model's features of `observations` against the latents of the `held_out` steps."""
    options = RecoveryOptions.of(task)
    check_window(model, options.window)
    # A step is scored if it and those before it are held out, so the learner has seen no frame of its window.
    steps = spans(held_out.continues(), options.window)
    rng = np.random.default_rng(seeds.probes)
    order = rng.permutation(len(steps))
    rows = steps[order, -1]
    shown: Rows = observations[rows]
    if model.window > 1:
        shown = Windows(observations, held_out.inputs, observations[1:], steps[order, -model.window : -1])
    probes = Probes(
        observations=shown,
        latents=held_out.observations[rows],
        inputs=held_out.inputs[rows],
        next_latents=held_out.next_observations[rows],
        graph=None,
    )
    outcome = judge(model, probes, StepArrays.of(held_out[:0], 1), Rules(options.tolerance, False), rng)
    # Only once it is scored does the decoder see these rows again.
    features = on_flat_rows(model, held_out.inputs.shape[1]).decode(shown[:])
    arrays = _picture_arrays(
        Alignment(dense(features), probes.latents), held_out[steps[:, -1]], np.argsort(order)
    )
    return Outcome(outcome.scores | REASONS["recording"].fields(), arrays)


def _picture_arrays(alignment: Alignment, held_out: Transitions, in_time: IntArray) -> dict[str, Array]:
    """Return `traces` of the first latents and of their matched features, with their `shares` and names."""
    latents = held_out.observations / alignment.latent_scale
    matched = np.zeros(latents.shape)
    features = alignment.features[in_time][:, alignment.matched_features] * alignment.signs
    matched[:, alignment.matched_latents] = features
    shares = np.zeros(latents.shape[1])
    shares[alignment.matched_latents] = alignment.shares
    traces = np.array([latents, matched])
    return {
        "traces": (traces - traces.mean(axis=1, keepdims=True))[:, :N_TRACED_STEPS, :N_TRACED_LATENTS],
        "shares": shares[:N_TRACED_LATENTS],
        "latent_names": np.array(_latent_names(held_out)[:N_TRACED_LATENTS]),
    }


def _latent_names(latents: Transitions) -> list[str]:
    return list(latents.observation_names or (f"s{i}" for i in range(latents.observations.shape[1])))
