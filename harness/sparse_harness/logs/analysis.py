"""Runs a learner on the start of a log, twice, and tests its equations on the end."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.draws import world_stream
from sparse_envs.encoders.linear import draw_matrix
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.logs.equations import Basis, Equations, find_equations
from sparse_harness.tasks.recordings import GIVEN_PERCENT
from sparse_harness.tracks.recovery.fitting.influence import affine_weights, deviations
from sparse_harness.tracks.recovery.scoring.features import score_features

# Of a longer log, each part is sampled in evenly spaced stretches.
MAX_STEPS = 50_000
N_STRETCHES = 50
# Two bases differ if either recovers less than this of the other.
SAME_RECOVERY = 0.9
# Noise alone moves a count of terms by about this share.
TIE_SHARE = 0.05
SECOND_CONDITION_NUMBER = 3.0


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What was learned from a log.

    Attributes:
        given, held_out: the steps that the learner got, and those on which the errors are measured.
        errors, still_errors: for each observation, the root mean squared error of the predicted change, and
            that of predicting none.
    """

    given: Transitions
    held_out: Transitions
    basis: Basis
    equations: Equations
    errors: Array
    still_errors: Array


def analyse(
    data: Transitions, learn: Callable[[Problem], Model], *, n_latents: int | None, seed: int
) -> Analysis:
    """Return the analysis of a first start, and warn if a second shows that the data does not decide it.

    Raises:
        UsageError: for too few steps, or observations that never change. The learner's errors pass through.
    """
    given, held_out = _split(data)
    basis = Basis(learn(Problem.from_transitions(given, n_latents=n_latents, seed=seed)), given.observations)
    equations = find_equations(basis, given)
    mixed = _mixed(given, seed)
    problem = Problem.from_transitions(mixed, n_latents=n_latents, seed=seed + 1)
    second = Basis(learn(problem), mixed.observations)
    features = basis.decode(given.observations)
    _compare(features, second.decode(mixed.observations), equations, find_equations(second, mixed))
    now = basis.decode(held_out.observations)
    readout = affine_weights(features, given.observations)
    predicted = (equations.model.predict(now, held_out.inputs) - now) @ readout.T
    changes = held_out.next_observations - held_out.observations
    return Analysis(
        given=given,
        held_out=held_out,
        basis=basis,
        equations=equations,
        errors=np.sqrt(((changes - predicted) ** 2).mean(axis=0)),
        still_errors=np.sqrt((changes**2).mean(axis=0)),
    )


def _split(data: Transitions) -> tuple[Transitions, Transitions]:
    n_obs = data.observations.shape[1]
    n_needed = math.ceil(100 * (2 * (n_obs + data.inputs.shape[1]) + 4) / GIVEN_PERCENT)
    if len(data) < n_needed:
        raise UsageError(
            f"The log has {len(data):,} steps, and these columns need at least {n_needed}. Use a longer log, "
            "fewer columns, or a smaller --every."
        )
    n_given = len(data) * GIVEN_PERCENT // 100
    given = _sample(data[:n_given])
    if not deviations(given.observations).any():
        raise UsageError(f"No observation changes in the first {GIVEN_PERCENT}% of the log.")
    return given, _sample(data[n_given:])


def _sample(data: Transitions) -> Transitions:
    if len(data) <= MAX_STEPS:
        return data
    length = MAX_STEPS // N_STRETCHES
    firsts = np.linspace(0, len(data) - length, N_STRETCHES).astype(int)
    part = data[(firsts[:, None] + np.arange(length)).ravel()]
    part.episodes += np.arange(len(part)) // length  # A learner must not take two stretches for one episode.
    return part


def _mixed(data: Transitions, seed: int) -> Transitions:
    """Return the steps in another basis, where even a learner without randomness starts elsewhere."""
    spread = deviations(data.observations)
    n_obs = len(spread)
    mixing = draw_matrix(world_stream(seed, "fit"), n_obs, n_obs, SECOND_CONDITION_NUMBER, "conditioned")
    mixing = mixing / np.where(spread > 0, spread, np.inf)
    before, after = (rows @ mixing.T for rows in (data.observations, data.next_observations))
    return Transitions(before, data.inputs, after, episodes=data.episodes)


def _compare(features: Array, others: Array, first: Equations, second: Equations) -> None:
    if features.shape != others.shape or len(features) < 2 * features.shape[1] + 4:
        return
    recovery = min(score_features(features, others).recovery, score_features(others, features).recovery)
    if recovery >= SAME_RECOVERY:
        return
    found = f"{first.n_terms} and {second.n_terms} terms; they agree to a recovery of {recovery:.2f}"
    if abs(first.n_terms - second.n_terms) <= round(TIE_SHARE * first.n_terms):
        warnings.warn(
            f"Two starts gave different bases that are equally sparse ({found}). The data does not decide "
            "between them, so do not take these features for the system's own. Inputs that vary more, and "
            "apart from each other, would help.",
            stacklevel=1,
        )
    elif second.n_terms < first.n_terms:
        warnings.warn(
            f"A second start found another basis that is sparser than the one shown ({found}). Try another "
            "--seed or --learner.",
            stacklevel=1,
        )
