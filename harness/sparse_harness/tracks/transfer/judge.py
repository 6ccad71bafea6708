"""Scores how a model adapts to changes of its world, and how well it then steers.

A model's process could remember all that it is shown. So the order of the questions matters: it decodes no
step of a changed world before it may adapt on it, and its probes are states of the old world, which say
nothing of any change.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.simulation import SimulatedWorld
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model, adapted_model, check_window
from sparse_harness.contract.spec import as_rows
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import DISAGREEMENT, dense
from sparse_harness.tracks.recovery.scoring.judge import decode_probes
from sparse_harness.tracks.recovery.scoring.probes import draw_probes, unmixed
from sparse_harness.tracks.transfer.adapter import Adapter, Scales, Transition
from sparse_harness.tracks.transfer.metrics import GOOD_ENOUGH, SIZES
from sparse_harness.tracks.transfer.planner import Planner
from sparse_harness.tracks.trial import Outcome

N_CHANGES = 8
N_SCORED_PROBES = 1024
# Of the learner's own steps, the harness decodes no more than this many, or this many numbers.
MAX_OLD_STEPS = 20_000
MAX_OLD_VALUES = 2**23
N_PLANNED_CHANGES = 4
N_STEPS_BEFORE_PLANNING = 16
N_GOALS = 16
N_PLANNED_STEPS = 8
# A prediction beyond this many deviations, or one that is no number, counts as that far.
FAR = 1e6


@dataclass(frozen=True)
class Changing:
    """A world and the source of its changes.

    Attributes:
        draw: gives the changed world of a seed.
        shows_latents: whether the model sees the latents themselves, as the oracle does.
    """

    world: SimulatedWorld
    draw: Callable[[int], SimulatedWorld]
    shows_latents: bool = False

    def observe(self, states: Array, rng: np.random.Generator) -> Array:
        """Return the rows that a decoder gets for `(N, n_latents)` states, with the world's noise."""
        if self.shows_latents:
            return states
        rows = as_rows(self.world.encode(states))
        noise = self.world.observation_noise
        return rng.normal(rows, noise) if noise else rows


def judge(
    model: Model, changing: Changing, steps: StepArrays, rng: np.random.Generator, *, plans: bool = True
) -> Outcome:
    """Score a model on the transfer track.

    Args:
        steps: those that it was learned from.
        plans: whether to measure `goal_error`, for which the decoder must answer about any observation.

    Raises:
        InvalidModel: for a wrong shape, a value that is not finite, or a model that keeps a state.
    """
    check_window(model, 1)
    # Drawn first, since what the examiner draws depends on the model, and all must meet the same changes.
    seeds = rng.integers(2**63, size=N_CHANGES + N_PLANNED_CHANGES).tolist()
    examiner = _Examiner(model, changing, steps, rng)
    shares = np.array([examiner.repair(seed) for seed in seeds[:N_CHANGES]])
    curve = shares.mean(axis=0)
    # Planning shows the model more of a changed world, so it comes last, and has changes of its own.
    distances = [examiner.steer(seed) for seed in seeds[N_CHANGES:] if plans]
    scores = {
        "repaired": float(curve.mean()),
        "steps_to_repair": next(
            (n for n, share in zip(SIZES, curve, strict=True) if share >= GOOD_ENOUGH), None
        ),
        "repair_curve": curve.tolist(),
        "goal_error": float(np.mean(distances)) if plans else None,
        "adapted_by_harness": model.adapt is None,
        "recovery": examiner.alignment.summary.recovery,
    }
    return Outcome(scores, {"repairs": shares})


def goal_error(
    world: SimulatedWorld,
    decode: Callable[[Array], Array],
    plan: Callable[[Array, int], Planner],
    deviations: Array,
    rng: np.random.Generator,
) -> float:
    """Return the final squared distance from goals that uniform play reaches, over their variance.

    Args:
        decode: gives the features of states, as they are observed.
        plan: gives a planner for the features of some goals, and a number of steps.
        deviations: the latents' units.
    """
    dynamics, n_steps = world.dynamics, min(N_PLANNED_STEPS, world.horizon)
    states, noise, _ = dynamics.draw_episodes([rng] * N_GOALS)
    goals = states
    for _ in range(n_steps):
        goals = dynamics.step(goals, dynamics.covering_actions(dynamics.legal(goals), rng), None)[0]
    planner = plan(decode(goals), n_steps)
    for time in range(n_steps):
        states = dynamics.step(
            states, planner.act(decode(states)), None if noise is None else noise[:, time]
        )[0]
    variance = (goals / deviations).var(axis=0).sum()
    return float((((states - goals) / deviations) ** 2).sum(axis=1).mean() / max(variance, 1e-12))


class _Examiner:
    """Holds a model's features of the probes, and the way that it adapts."""

    def __init__(self, model: Model, changing: Changing, steps: StepArrays, rng: np.random.Generator) -> None:
        probes = draw_probes(changing.world, rng)
        probes = unmixed(probes) if changing.shows_latents else probes
        n_steps = min(MAX_OLD_STEPS, MAX_OLD_VALUES // probes.observations[:1].size)
        before, inputs, after = (part[:: len(steps.inputs) // n_steps + 1] for part in steps)
        old_rows = [before, after] if model.adapt is None else []
        self.alignment, features, old_features = decode_probes(model, probes, old_rows, rng)
        self._model = model
        self._changing = changing
        self._scales = Scales.of(features)
        self._probes = probes
        self._features = features[:N_SCORED_PROBES]
        self._inputs = probes.inputs[:N_SCORED_PROBES]
        self._adapt: Callable[[Array, Array, Array], Transition] = self._own_adapt
        if model.adapt is None:
            before, after = old_features
            has_dynamics = model.transition is not None or model.claimed_dynamics is not None
            old = self._bounded(model.predict) if has_dynamics else self._fitted(before, inputs, after)
            errors = after - old(before, inputs) if len(inputs) else after
            self._adapt = Adapter(old, features, probes.inputs, errors)

    def repair(self, seed: int) -> list[float]:
        """Return the share of one change that is repaired after each of the `SIZES`."""
        changed, rng = self._changing.draw(seed), np.random.default_rng(seed)
        truth = changed.transition(self._probes.latents[:N_SCORED_PROBES], self._inputs)
        old_errors = (self._probes.next_latents[:N_SCORED_PROBES] - truth) / self.alignment.latent_scale
        before, inputs, after = self._stream(changed, SIZES[-1], rng)
        features = np.empty((2, 0, self._features.shape[1]))
        shares = []
        for size in SIZES:
            new = slice(features.shape[1], size)
            decoded = self._decode(np.vstack([before[new], after[new]]))
            features = np.concatenate([features, np.split(decoded, 2)], axis=1)
            predicted = self._adapt(features[0], inputs[:size], features[1])(self._features, self._inputs)
            error = self.alignment.errors(self.alignment.place(predicted.copy()), truth).mean()
            shares.append(float(np.clip(1 - error / np.mean(old_errors**2), 0, 1)))
        return shares

    def steer(self, seed: int) -> float:
        """Return the `goal_error` in one changed world."""
        changed, rng = self._changing.draw(seed), np.random.default_rng(seed)
        before, inputs, after = self._stream(changed, N_STEPS_BEFORE_PLANNING, rng)
        transition = self._adapt(self._decode(before), inputs, self._decode(after))
        some = slice(256)

        def answers() -> Array:
            decoded = self._decode(self._probes.observations[some])
            return np.vstack([decoded, transition(self._features[some], self._inputs[some])])

        first = answers()
        error = goal_error(
            changed,
            lambda states: self._decode(self._changing.observe(states, rng)),
            partial(
                Planner, transition, self._scales, changed.dynamics.actions, rng=np.random.default_rng(0)
            ),
            self.alignment.latent_scale,
            rng,
        )
        if (abs(answers() - first) > DISAGREEMENT * self._scales.deviation).any():
            raise InvalidModel(
                "The model gives other answers after planning than before. Its decoder and its transitions "
                "must be deterministic, and keep no state."
            )
        return error

    def _stream(self, changed: SimulatedWorld, n_steps: int, rng: np.random.Generator) -> list[Array]:
        """Return the observations, the inputs and the next observations of some steps of uniform play."""
        states, inputs = changed.episodes(math.ceil(n_steps / changed.horizon), rng)
        frames = self._changing.observe(np.concatenate(states[:, : n_steps + 1]), rng)
        frames = frames.reshape(len(states), -1, frames.shape[1])
        return [np.concatenate(part)[:n_steps] for part in (frames[:, :-1], inputs, frames[:, 1:])]

    def _decode(self, rows: Array) -> Array:
        features = dense(self._model.decode(rows))
        if features.shape[1] != self._features.shape[1]:
            raise InvalidModel(
                "The decoder's number of features changes between calls. It must keep no state."
            )
        return self._within_reach(features)

    def _own_adapt(self, features: Array, inputs: Array, next_features: Array) -> Transition:
        return self._bounded(adapted_model(self._model, features, inputs, next_features).predict)

    def _bounded(self, transition: Any) -> Transition:
        return lambda features, inputs: self._within_reach(transition(features, inputs))

    def _within_reach(self, features: Array) -> Array:
        mean, reach = self._scales.mean, FAR * self._scales.deviation
        return np.fmax(np.fmin(features, mean + reach), mean - reach)

    def _fitted(self, before: Array, inputs: Array, after: Array) -> Transition:
        """Return the least-squares dynamics with every entry, which are alike in every basis."""

        def columns(features: Array, inputs: Array) -> Array:
            return np.hstack([self._scales.white(features), inputs, np.ones((len(inputs), 1))])

        mean = self._scales.mean
        x = columns(before, inputs)
        weights = np.linalg.solve(x.T @ x + 1e-6 * np.eye(x.shape[1]), x.T @ (after - mean))
        return lambda features, inputs: columns(features, inputs) @ weights + mean
