"""Chooses the inputs' delays and the number of states, by the error in free run within the given steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cdf2rdf
from scipy.stats import chi2

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import flat_rows, spans
from sparse_harness.logs.simulation import FreeRun, Runs, System, refine
from sparse_harness.tracks.recovery.fitting.subspace import subspace_states

MAX_DELAY = 50
MAX_STATES = 16
MAX_HIDDEN_OBS = 12
# A search reads this many numbers of the outputs, in runs of at most this many steps.
MAX_VALUES = 6000
MAX_RUN_STEPS = 2000
MAX_RUNS = 200
# Without inputs a free run soon forgets its start, so only short ones say anything.
PASSIVE_RUN_STEPS = 24
MAX_WARM_UP = 30
# A system that grows by more than this in one run cannot be simulated.
MAX_GROWTH = 1e5
# A simpler model is as good if its error is within this factor of the best.
AS_GOOD = 1.04
# All errors below this share of the deviation count alike. The price of a first state alone can leave so
# much, and in a log without noise more states would win by making up for that.
NEGLIGIBLE_ERROR = 5e-3
# Where earlier steps do not help to predict the next, hidden states must gain this much, and are not looked
# for if the observations alone leave only this share of their deviation.
CLEARLY_BETTER = 1.3
SMALL_ERROR = 0.1
# The search ends after this many more states have gained nothing.
PATIENCE = 3
# Each system is fitted to the rows as they are, and to each less these shares of the one before it.
MEMORIES = (0.0, 0.7, 0.97)
N_SEARCH_STEPS = 10
N_FINAL_STEPS = 30


class Choice(NamedTuple):
    """Each input's delay in steps, and the system, or None if the observations themselves are its states."""

    delays: IntArray
    system: System | None


def choose(data: Transitions, n_states: int | None, *, finds_delays: bool) -> Choice:
    """Return the simplest model that is as good as any, for steps whose columns are standardised.

    Args:
        n_states: how many the system must have, if that is more than the observations.
    """
    n_obs = data.observations.shape[1]
    none = np.zeros(data.inputs.shape[1], dtype=int)
    plain = _best_delays(data, 1) if finds_delays else none
    if n_states is None and n_obs > MAX_HIDDEN_OBS:
        return Choice(plain, None)
    plain_steps = delayed(data, plain)
    has_memory = _has_memory(plain_steps)
    plain_error = _mean_error([(_least_squares(fit), test) for fit, test in _folds(plain_steps)])
    if n_states is None and not has_memory and plain_error < SMALL_ERROR:
        return Choice(plain, None)
    candidates = [none, _first_effects(data), _best_delays(data, 2)] if finds_delays else [none]
    found = _candidates(data, list(np.unique(candidates, axis=0)), n_states)
    if not found:
        return Choice(plain, None)
    needed = AS_GOOD if has_memory else CLEARLY_BETTER
    if n_states is None and plain_error <= needed * min(each.error for each in found):
        return Choice(plain, None)
    best = _simplest(found)
    return Choice(
        best.delays, _fitted(best.system, runs_of(delayed(data, best.delays)), best.memory, N_FINAL_STEPS)
    )


def delayed(data: Transitions, delays: IntArray) -> Transitions:
    """Return the steps with each input from that many steps before. An episode loses its first ones."""
    if not delays.any():
        return data
    steps = delay_spans(data, delays)
    kept = data[steps[:, -1]]
    inputs = data.inputs[steps[:, -1 - delays], np.arange(len(delays))]
    return Transitions(
        kept.observations,
        inputs,
        kept.next_observations,
        episodes=kept.episodes,
        observation_names=data.observation_names,
        input_names=data.input_names,
    )


def delay_spans(data: Transitions, delays: IntArray) -> IntArray:
    """Return a row for each step that `delayed` keeps: those that hold its inputs, with it last."""
    return spans(data.continues(), int(delays.max(initial=0)) + 1)


def run_edges(data: Transitions) -> IntArray:
    """Return the first step of each unbroken run, and then the number of steps."""
    return np.flatnonzero(np.append(~data.continues(), True))


def warm_up(n_steps: int) -> int:
    """Return how many rows of a run of that many steps fix its first state."""
    return max(min(MAX_WARM_UP, n_steps // 3), 1)


def longest_run(data: Transitions) -> int:
    """Return the most steps that are run from one first state."""
    return MAX_RUN_STEPS if data.inputs.size else PASSIVE_RUN_STEPS


def pieces(data: Transitions) -> list[Transitions]:
    """Return the episodes, with long ones cut into runs of about equal length."""
    most = longest_run(data)
    edges = run_edges(data)
    cuts = [np.linspace(a, b, math.ceil((b - a) / most) + 1).astype(int) for a, b in pairwise(edges)]
    return [data[first:end] for each in cuts for first, end in pairwise(each)]


def runs_of(data: Transitions) -> Runs:
    """Return as many of the longer `pieces` as a search reads, evenly spaced."""
    parts = pieces(data)
    longest = max(map(len, parts))
    n_kept = min(max(MAX_VALUES // (longest * data.observations.shape[1]), 2), MAX_RUNS, len(parts))
    least = sorted(map(len, parts))[-n_kept]
    parts = [part for part in parts if len(part) >= least]
    return Runs.of([parts[number] for number in np.linspace(0, len(parts) - 1, n_kept).astype(int)])


def _lagged(data: Transitions, n_lags: int, n_input_lags: int) -> tuple[Array, Array, Array]:
    """Return the last observations and a 1, the `(N, n_input_lags, n_inputs)` inputs, and the targets."""
    steps = spans(data.continues(), max(n_lags, n_input_lags))
    steps = steps[:: len(steps) // 10_000 + 1, ::-1]
    past = data.observations[steps[:, :n_lags]].reshape(len(steps), n_lags * data.observations.shape[1])
    past = np.hstack([past, np.ones((len(steps), 1))])
    return past, data.inputs[steps[:, :n_input_lags]], data.next_observations[steps[:, 0]]


def _cost(columns: Array, targets: Array) -> float:
    """Return minus twice the log-likelihood of a regression, up to a constant."""
    gram = columns.T @ columns
    weights = np.linalg.solve(gram + 1e-12 * len(columns) * np.eye(len(gram)), columns.T @ targets)
    variances = ((targets - columns @ weights) ** 2).mean(axis=0)
    return float(len(targets) * np.log(variances + 1e-12).sum())


def _most_delay(data: Transitions) -> int:
    """Return the longest delay that leaves most steps, and many of them."""
    lengths = np.diff(run_edges(data))
    return min(MAX_DELAY, len(data) // 15, int(np.median(np.repeat(lengths, lengths))) // 4)


def _best_delays(data: Transitions, n_lags: int) -> IntArray:
    """Return the delays that predict best, with `n_lags` of the observations and as many of each input."""
    most = _most_delay(data)
    delays = np.zeros(data.inputs.shape[1], dtype=int)
    if not most or not len(delays) or len(delays) > 20:
        return delays
    past, inputs, targets = _lagged(data, n_lags, most + n_lags)
    if len(past) < 3 * (past.shape[1] + n_lags * len(delays)):
        return delays
    for number in range(len(delays)):
        costs = []
        for delays[number] in range(most + 1):
            chosen = inputs[:, delays + np.arange(n_lags)[:, None], np.arange(len(delays))]
            costs.append(_cost(np.hstack([past, chosen.reshape(len(past), -1)]), targets))
        # A delay must gain clearly, as by chance one of many would.
        delays[number] = np.argmin(np.array(costs) + (np.arange(most + 1) > 0) * max(30, 0.03 * len(past)))
    return delays


def _first_effects(data: Transitions) -> IntArray:
    """Return, for each input, the first lag that a long autoregression cannot do without."""
    most, n_inputs = _most_delay(data), data.inputs.shape[1]
    delays = np.zeros(n_inputs, dtype=int)
    past, inputs, targets = _lagged(data, 5, most + 5)
    if not 0 < inputs[0:1].size <= 300 or len(past) < 2 * (past.shape[1] + inputs[0].size):
        return delays
    for number in range(n_inputs):
        others = np.delete(inputs, number, axis=2).reshape(len(past), -1)
        # With the newest lag last, one factor gives what each lag adds to all the older ones.
        columns = np.hstack([past, others, inputs[:, ::-1, number], targets])
        root = np.linalg.cholesky(columns.T @ columns + 1e-9 * len(past) * np.eye(columns.shape[1]))
        n_obs = targets.shape[1]
        added = np.linalg.solve(root[-n_obs:, -n_obs:], root[-n_obs:, -n_obs - most - 1 : -n_obs])[:, ::-1]
        evidence = np.cumsum((added**2).sum(axis=0)) * (len(past) - columns.shape[1])
        delays[number] = np.argmax(evidence > chi2.isf(0.002, n_obs * np.arange(1, most + 2)))
    return delays


def _has_memory(data: Transitions) -> bool:
    """Whether earlier steps help to predict the next, as they do with hidden states or noisy sensors."""
    n_columns = data.observations.shape[1] + data.inputs.shape[1]
    for n_lags in (2, 5, 20):
        past, inputs, targets = _lagged(data, n_lags, n_lags)
        if 3 * n_lags * n_columns < len(past) and n_lags * n_columns <= 200:
            last = np.hstack([past[:, : targets.shape[1]], past[:, -1:], inputs[:, 0]])
            whole = np.hstack([past, inputs.reshape(len(past), -1)])
            gain = (_cost(last, targets) - _cost(whole, targets)) * (1 - whole.shape[1] / len(past))
            if gain > chi2.isf(1e-4, (whole.shape[1] - last.shape[1]) * targets.shape[1]):
                return True
    return False


class _Found(NamedTuple):
    error: float
    system: System
    memory: float
    delays: IntArray


def _folds(data: Transitions) -> list[tuple[Transitions, Runs]]:
    """Return two ways to fit on two thirds and test on the rest, which starts with some rows to warm up."""
    third, lead = len(data) // 3, warm_up(len(data) // 3)
    return [(data[:-third], runs_of(data[-third - lead :])), (data[third:], runs_of(data[: third + lead]))]


def _mean_error(tests: list[tuple[System, Runs]]) -> float:
    """Return the root mean squared error in free run after the warm-up, averaged over some tests."""
    errors = []
    for system, runs in tests:
        known = np.arange(runs.present.shape[1]) < [[warm_up(n - 1)] for n in runs.present.sum(axis=1)]
        rows: Array | float = np.inf
        if system.radius < MAX_GROWTH ** (1 / runs.present.shape[1]):
            rows = FreeRun(system, runs, known).errors[runs.present & ~known]
        errors.append(np.sqrt(np.mean(np.square(rows))))
    return max(float(np.nan_to_num(np.mean(errors), nan=np.inf)), NEGLIGIBLE_ERROR)


def _candidates(data: Transitions, all_delays: list[IntArray], n_states: int | None) -> list[_Found]:
    """Search for systems. With several observations a fit is slow, so rough searches narrow the field."""
    sizes = [n_states] if n_states else range(1, MAX_STATES + 1)
    if data.observations.shape[1] == 1:
        return [
            each for delays in all_delays for each in _search(data, delays, sizes, MEMORIES, N_SEARCH_STEPS)
        ]
    rough = [each for delays in all_delays for each in _search(data, delays, sizes, MEMORIES[:1], 0)]
    if not rough:
        return []
    delays = _simplest(rough).delays
    found = list(_search(data, delays, sizes, MEMORIES[1:2], N_SEARCH_STEPS // 2))
    return [*found, *_search(data, delays, [_simplest(found).system.n_states], MEMORIES, N_SEARCH_STEPS)]


def _simplest(found: list[_Found]) -> _Found:
    good_enough = AS_GOOD * min(each.error for each in found)
    return min(
        (each for each in found if each.error <= good_enough),
        key=lambda each: (each.system.n_states, each.error),
    )


def _search(
    data: Transitions, delays: IntArray, sizes: Sequence[int], memories: Sequence[float], n_steps: int
) -> Iterator[_Found]:
    """Yield the best system of each number of states, until more of them stop gaining."""
    folds = _folds(delayed(data, delays))
    all_runs = [runs_of(fit) for fit, _ in folds]
    caches: list[dict[int, Array | None]] = [{} for _ in folds]
    least, n_idle = np.inf, 0
    for n in sizes:
        starts = []
        for (fit, _), runs, cache in zip(folds, all_runs, caches, strict=True):
            tried = {FreeRun(each, runs).loss: each for each in _subspace_starts(fit, n, cache)}
            starts += [tried[min(tried)]] if tried else []
        if len(starts) < len(folds):
            return
        found = []
        for memory in memories:
            fits = [_fitted(*pair, memory, n_steps) for pair in zip(starts, all_runs, strict=True)]
            error = _mean_error([(fit, test) for fit, (_, test) in zip(fits, folds, strict=True)])
            found.append(_Found(error, fits[0], memory, delays))
        best = min(found, key=lambda each: each.error)
        yield best
        n_idle = 0 if AS_GOOD * best.error < least or n <= data.observations.shape[1] else n_idle + 1
        least = min(least, best.error)
        if n_idle == PATIENCE:
            return


def _fitted(start: System, runs: Runs, memory: float, n_steps: int) -> System:
    """Refine a system. With a `memory`, slow disturbances are filtered out, and its level is set last."""
    start = _modal(start, runs)
    n = start.n_states
    free = System(np.ones(start.weights.shape), np.ones(start.readout.shape))
    free.weights[:, :n] = np.triu(np.tril(free.weights[:, :n], 1), -1)
    if not memory:
        return refine(start, free, runs, n_steps)
    system = refine(start, free, runs.filtered(memory), n_steps)
    level = System(np.zeros(start.weights.shape), np.zeros(start.readout.shape))
    level.weights[:, -1] = level.readout[:, -1] = 1
    return refine(system, level, runs, 2)


def _modal(system: System, runs: Runs) -> System:
    """Return the system with a block for each real pole or pair, in states whose deviation is 1."""
    axes = cdf2rdf(*np.linalg.eig(system.weights[:, : system.n_states]))[1]
    if np.linalg.cond(axes) < 1e8:
        system = system.in_basis(np.linalg.inv(axes))
    states = FreeRun(system, runs).states[runs.present]
    return system.in_basis(np.diag(1 / np.maximum(states.std(axis=0), 1e-6)))


def _subspace_starts(data: Transitions, n_states: int, cache: dict[int, Array | None]) -> Iterator[System]:
    """Yield a stable system from each of a short, a middling and a long window that the steps allow."""
    n_obs, n_columns = data.observations.shape[1], data.observations.shape[1] + data.inputs.shape[1]
    shortest = math.ceil(n_states / n_obs) + 1
    for window in sorted({shortest, max(shortest, 8), max(shortest, 24)}):
        if window not in cache:
            n_windows = len(spans(data.continues(), 2 * window - 2))
            is_enough = n_windows > 3 * window * n_columns and window * n_columns < 400
            cache[window] = subspace_states(data[:10_000], window, window - 1)[0] if is_enough else None
        if (weights := cache[window]) is not None and len(weights) >= n_states:
            frames, inputs = data[:10_000].windows(window + 1)
            before = flat_rows(frames[:, :-1], inputs[:, :-1]) @ weights[:n_states].T
            after = flat_rows(frames[:, 1:], inputs[:, 1:]) @ weights[:n_states].T
            yield _stable(System(_regress(after, before, inputs[:, -1]), _regress(frames[:, -2], before)))


def _least_squares(data: Transitions) -> System:
    n_obs = data.observations.shape[1]
    return System(_regress(data.next_observations, data.observations, data.inputs), np.eye(n_obs, n_obs + 1))


def _regress(targets: Array, *columns: Array) -> Array:
    return np.linalg.lstsq(np.hstack([*columns, np.ones((len(targets), 1))]), targets)[0].T


def _stable(system: System) -> System:
    """Move each pole outside the unit circle to its mirror image within it."""
    n = system.n_states
    poles, axes = np.linalg.eig(system.weights[:, :n])
    if abs(poles).max() < 1:
        return system
    poles = np.where(abs(poles) < 1, poles, 0.999 * poles / np.maximum(abs(poles), 1) ** 2)
    state_matrix = (axes * poles @ np.linalg.pinv(axes)).real
    return system._replace(weights=np.hstack([state_matrix, system.weights[:, n:]]))
