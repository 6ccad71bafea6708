"""Fits a model to the start of a log, and tests it on the end."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_envs.draws import world_stream
from sparse_envs.encoders.linear import draw_matrix
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.logs import orders
from sparse_harness.logs.equations import Basis, Equations, find_equations
from sparse_harness.logs.hidden_states import Units, run_hidden, sparse_system
from sparse_harness.numeric import sums_to_one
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
# An input is a function of other columns if they leave less than this share of its variance.
LEAST_OWN_SHARE = 1e-4

Learn = Callable[[Problem], Model]


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What was learned from a log.

    Attributes:
        given, held_out: the steps that were fitted and those that are tested, with their inputs delayed.
        delays: of each input, in steps.
        basis: the features, or None where they are hidden states, which no one row gives.
        readout: `(n_obs, n_features + 1)`, `[C | d]`, which gives the observations from the features.
        simulated, predicted: the held-out next observations in free run, and one step ahead.
    """

    given: Transitions
    held_out: Transitions
    delays: IntArray
    basis: Basis | None
    equations: Equations
    readout: Array
    simulated: Array
    predicted: Array


def analyse(
    data: Transitions,
    learn: Learn,
    *,
    n_latents: int | None,
    seed: int,
    finds_delays: bool = True,
    prefers_columns: bool = False,
) -> Analysis:
    """Return the simplest model that runs freely as well as any, in the learner's basis.

    Args:
        prefers_columns: whether the observations are the features, unless the learner's are sparser.

    Raises:
        UsageError: for too few steps, observations that never change, or an input that they decide. The
            learner's errors pass through.
    """
    n_given = _n_given(data)
    given = _sample(data[:n_given])
    _check_inputs(given)
    units = Units(given)
    choice = orders.Choice(np.zeros(data.inputs.shape[1], dtype=int), None)
    if n_latents is None or n_latents > data.observations.shape[1]:
        choice = orders.choose(units.standard(given), n_latents, finds_delays=finds_delays)
    if n_latents and n_latents > data.observations.shape[1] and choice.system is None:
        raise UsageError(f"The log's unbroken runs are too short to find {n_latents} states. Ask for fewer.")
    n_given = len(orders.delay_spans(data[:n_given], choice.delays))
    data = orders.delayed(data, choice.delays)
    if n_given == len(data):
        raise UsageError("The log ends in runs that are shorter than its inputs' delay. Leave them out.")
    given, held_out = _sample(data[:n_given]), _sample(data[n_given:])
    if choice.system is None:
        basis, equations = _measured(given, learn, n_latents, seed, prefers_columns)
        return _tested(given, held_out, choice.delays, basis, equations)
    runs = orders.runs_of(units.standard(given))
    n = choice.system.n_states
    system = sparse_system(
        choice.system, runs, lambda steps: learn(Problem.from_transitions(steps, n_latents=n, seed=seed))
    )
    lead = data[max(n_given - orders.longest_run(data), 0) : n_given]
    simulated, predicted, held_out = run_hidden(system, runs, units, lead, held_out)
    equations, readout = units.equations(system, runs)
    return Analysis(
        given=given,
        held_out=held_out,
        delays=choice.delays,
        basis=None,
        equations=equations,
        readout=readout,
        simulated=simulated,
        predicted=predicted,
    )


def _measured(
    given: Transitions, learn: Learn, n_latents: int | None, seed: int, prefers_columns: bool
) -> tuple[Basis, Equations]:
    """Return the features of a first start, and warn if a second shows that the data does not decide them."""
    basis = Basis(learn(Problem.from_transitions(given, n_latents=n_latents, seed=seed)), given.observations)
    equations = find_equations(basis, given)
    if prefers_columns and n_latents in (None, given.observations.shape[1]):
        columns = Basis(Model(np.eye(given.observations.shape[1])), given.observations)
        own = find_equations(columns, given)
        if own.n_terms <= (1 + 2 * TIE_SHARE) * equations.n_terms * len(columns.weights) / len(basis.weights):
            return columns, own
    mixed = _mixed(given, seed)
    second = Basis(
        learn(Problem.from_transitions(mixed, n_latents=n_latents, seed=seed + 1)), mixed.observations
    )
    features = basis.decode(given.observations)
    _compare(features, second.decode(mixed.observations), equations, find_equations(second, mixed))
    return basis, equations


def _tested(
    given: Transitions, held_out: Transitions, delays: IntArray, basis: Basis, equations: Equations
) -> Analysis:
    """Test measured features. In free run, each held-out episode starts from its first row."""
    features = basis.decode(given.observations)
    weights = affine_weights(features, given.observations)
    weights[abs(weights) * features.std(axis=0) < 1e-9 * deviations(given.observations)[:, None]] = 0
    readout = np.column_stack([weights, given.observations.mean(axis=0) - weights @ features.mean(axis=0)])
    now = basis.decode(held_out.observations)
    changes = (equations.model.predict(now, held_out.inputs) - now) @ weights.T
    later = free_run(equations.model, now[~held_out.continues()], held_out)
    return Analysis(
        given=given,
        held_out=held_out,
        delays=delays,
        basis=basis,
        equations=equations,
        readout=readout,
        simulated=later @ weights.T + readout[:, -1],
        predicted=held_out.observations + changes,
    )


def free_run(model: Model, starts: Array, data: Transitions) -> Array:
    """Return the features after each step, from the `starts` of the unbroken runs and the inputs alone."""
    edges = orders.run_edges(data)
    firsts, lengths = edges[:-1], np.diff(edges)
    later = np.empty((len(data), starts.shape[1]))
    predict = (model.dynamics or model).predict
    for time in range(lengths.max()):
        if time in lengths:
            goes_on = lengths > time
            firsts, starts, lengths = firsts[goes_on], starts[goes_on], lengths[goes_on]
        later[firsts + time] = starts = np.nan_to_num(predict(starts, data.inputs[firsts + time])).clip(
            -1e100, 1e100
        )
    return later


def _n_given(data: Transitions) -> int:
    n_needed = math.ceil(100 * (2 * (data.observations.shape[1] + data.inputs.shape[1]) + 4) / GIVEN_PERCENT)
    if len(data) < n_needed:
        raise UsageError(
            f"The log has {len(data):,} steps, and these columns need at least {n_needed}. Use a longer log, "
            "fewer columns, or a smaller --every."
        )
    n_given = len(data) * GIVEN_PERCENT // 100
    if not deviations(data.observations[:n_given]).any():
        raise UsageError(f"No observation changes in the first {GIVEN_PERCENT}% of the log.")
    return n_given


def _check_inputs(data: Transitions) -> None:
    """Refuse an input that the observations decide, and warn of one that the other inputs do."""
    columns = np.hstack([data.observations, data.inputs])
    spreads = deviations(columns)
    standard = (columns - columns.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)
    gram, n_obs = standard.T @ standard / len(standard), data.observations.shape[1]

    def own_share(column: int, others: IntArray) -> float:
        return float(
            1
            - gram[column, others]
            @ np.linalg.lstsq(gram[others][:, others], gram[others, column], rcond=1e-10)[0]
        )

    for column, name in enumerate(data.input_names or (), n_obs):
        others = np.delete(np.arange(len(gram)), column)
        if not spreads[column]:
            warnings.warn(
                f"The input {name!r:.60} is constant in the fitted steps, so its effect is unknown.",
                stacklevel=2,
            )
        elif (beside_inputs := own_share(column, others[n_obs:])) < LEAST_OWN_SHARE:
            if not sums_to_one(data.inputs):
                warnings.warn(
                    f"The input {name!r:.60} is a function of the other inputs, so the data cannot tell "
                    "their weights apart.",
                    stacklevel=2,
                )
        elif own_share(column, others) < LEAST_OWN_SHARE * beside_inputs:
            raise UsageError(
                f"The input {name!r:.60} is a function of the observations, as under a controller, so the "
                "data cannot tell their weights apart. Leave it out to fit the closed loop, give the "
                "controller's target in its place, or log a run in which it also varies by itself."
            )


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
