"""A system with hidden states: its sparse basis, its equations in the user's units, and its test."""

from collections.abc import Callable

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.model import Dynamics, Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.logs import orders
from sparse_harness.logs.equations import N_ERRORS, Equations
from sparse_harness.logs.simulation import FreeRun, Runs, System, refine, weight_deviations
from sparse_harness.tracks.decoding import dense
from sparse_harness.tracks.recovery.fitting.influence import affine_weights, deviations

# Terms are left out below the first of these shares of a state's change that costs little.
FLOORS = (0.1, 0.02, 0.002, 1e-6)
MAX_COST = 1.03
# The fitted inputs may not show all that a term does, so the step responses may move only by this share.
MAX_CHANGE = 0.03
N_RESPONSE_ROWS = 300
MAX_CONDITION = 1e6
N_STEPS = 10
N_ERROR_LAGS = 4


def sparse_system(system: System, runs: Runs, learn: Callable[[Transitions], Model]) -> System:
    """Return the system with the fewest terms: in the observations, in the learner's basis, or in its own.

    Each state is then in the units of the standardised observation that it moves most.
    """
    n = system.n_states
    run = FreeRun(system, runs)
    is_step = runs.present[:, 1:]
    before, after = run.states[:, :-1][is_step], run.states[:, 1:][is_step]
    steps = Transitions(before, runs.inputs[:, :-1, :-1][is_step], after, episodes=np.nonzero(is_step)[0])
    learned = affine_weights(before, dense(learn(steps).decode(before)))
    bases = [each for each in (system.readout[:, :n], learned, np.eye(n)) if _is_basis(each, before)]
    pruned = [_pruned(_scaled(system.in_basis(basis), runs), runs, run.loss) for basis in bases]
    return min(pruned or [system], key=lambda each: sum(np.count_nonzero(part[:, :-1]) for part in each))


def free_entries(system: System) -> System:
    """Mark the terms, the constants and the readout, but for the entry that sets each state's unit."""
    weights, readout = system.weights != 0, system.readout != 0
    weights[:, -1] = readout[:, -1] = True
    readout[abs(system.readout[:, :-1]).argmax(axis=0), np.arange(system.n_states)] = False
    return System(weights, readout)


def _is_basis(rows: Array, states: Array) -> bool:
    if len(rows) != states.shape[1] or not (spreads := (states @ rows.T).std(axis=0)).all():
        return False
    return bool(np.linalg.cond(rows / spreads[:, None]) < MAX_CONDITION)


def _scaled(system: System, runs: Runs) -> System:
    """Standardise the states, and order them by the observation that each moves most."""
    states = FreeRun(system, runs).states[runs.present]
    spreads = np.maximum(states.std(axis=0), 1e-12)
    effects = abs(system.readout[:, :-1]) * spreads
    order = np.lexsort([-effects.max(axis=0), effects.argmax(axis=0), effects.max(axis=0) < 0.02])
    return system.in_basis(np.diag(1 / spreads)[order], -(states.mean(axis=0) / spreads)[order])


def _pruned(system: System, runs: Runs, loss: float) -> System:
    """Leave out as many small terms as cost little once the rest are refitted."""
    n = system.n_states
    changes = np.diff(FreeRun(system, runs).states, axis=1)[runs.present[:, 1:]].std(axis=0).clip(max=1)
    n_rows = min(runs.present.shape[1], N_RESPONSE_ROWS)
    responses = _step_responses(system, n_rows)
    for floor in FLOORS:
        weights, readout = system.weights.copy(), system.readout.copy()
        is_small = abs(weights[:, :-1]) < floor * changes[:, None]
        weights[:, :-1][is_small] = 0
        readout[:, :n][abs(readout[:, :n]) < floor / 5] = 0
        sparse = System(weights, readout)
        if sparse.radius > max(system.radius, 1) + 1e-6:
            continue
        # The refit only repairs. More steps would fit slow disturbances that were left out on purpose.
        for n_steps in (0, 1, N_STEPS):
            repaired = refine(sparse, free_entries(sparse), runs, n_steps)
            change = np.linalg.norm(_step_responses(repaired, n_rows) - responses)
            if FreeRun(repaired, runs).loss <= MAX_COST * loss and change <= MAX_CHANGE * np.linalg.norm(
                responses
            ):
                return repaired
    return system


def _step_responses(system: System, n_rows: int) -> Array:
    n = system.n_states
    states = [system.weights[:, n:-1]]
    for _ in range(n_rows - 1):
        states.append(system.weights[:, :n] @ states[-1] + states[0])
    return system.readout[:, :n] @ np.array(states)


class Units:
    """The means and deviations of a log's columns. A constant input's is infinite, which takes it out."""

    def __init__(self, data: Transitions) -> None:
        self.means = data.observations.mean(axis=0), data.inputs.mean(axis=0)
        of_obs, of_inputs = deviations(data.observations), deviations(data.inputs)
        self.spreads = np.where(of_obs > 0, of_obs, 1.0), np.where(of_inputs > 0, of_inputs, np.inf)

    def standard(self, data: Transitions) -> Transitions:
        """Return the steps with each column standardised."""
        before, after = (
            (rows - self.means[0]) / self.spreads[0] for rows in (data.observations, data.next_observations)
        )
        return Transitions(
            before, (data.inputs - self.means[1]) / self.spreads[1], after, episodes=data.episodes
        )

    def equations(self, system: System, runs: Runs) -> tuple[Equations, Array]:
        """Return the equations and the readout of a standardised system, in the user's units.

        Each state gets the unit and the level of the observation that it moves most, if it is the first to.
        """
        n = system.n_states
        readout = system.readout * self.spreads[0][:, None]
        readout[:, -1] += self.means[0]
        main = abs(system.readout[:, :n]).argmax(axis=0)
        scales = readout[main, np.arange(n)]
        scales = np.where(scales != 0, scales, self.spreads[0][0])
        is_alone = np.count_nonzero(readout[main, :n], axis=1) == 1
        origin = np.where(is_alone & (readout[main, np.arange(n)] != 0), readout[main, -1], 0.0)
        from_units = np.eye(system.weights.shape[1])
        from_units[n:-1] /= self.spreads[1][:, None]
        from_units[n:-1, -1] = -self.means[1] / self.spreads[1]
        own = System(system.weights @ from_units, readout).in_basis(np.diag(scales), origin)
        own.readout[abs(own.readout[:, -1]) < 1e-9 * self.spreads[0], -1] = 0
        errors = weight_deviations(system, free_entries(system), runs)
        margins = (
            N_ERRORS * abs(scales)[:, None] * errors / np.concatenate([abs(scales), self.spreads[1], [1]])
        )
        # The constant also moves with each weight, by the distance of its column from zero.
        margins[:, -1] = np.hypot(
            margins[:, -1], np.linalg.norm(margins[:, :-1] * np.append(origin, self.means[1]), axis=1)
        )
        dynamics = Dynamics(own.weights[:, :n], own.weights[:, n:-1], own.weights[:, -1])
        signs = np.append(np.sign(scales), np.ones(len(self.means[1])))
        effects = system.weights[:, :-1] * signs * signs[:n, None] * (own.weights[:, :-1] != 0)
        return Equations(Model(np.eye(n), **dynamics._asdict()), effects, False, margins), own.readout


def run_hidden(
    system: System, fitted: Runs, units: Units, lead: Transitions, held_out: Transitions
) -> tuple[Array, Array, Transitions]:
    """Return the next observations in free run and one step ahead, and the steps that have them.

    A run's first state is read from the `lead` steps before it, or else from its own first ones, which are
    then not tested. One step ahead, the last few errors of the free run predict its next.
    """
    carry = _error_weights(FreeRun(system, fitted).errors, fitted.present)
    episodes = held_out.split_episodes() if held_out.inputs.size else orders.pieces(held_out)
    lengths = list(map(len, episodes))
    least = min(system.n_states + 1, max(lengths))
    n_known = [max(orders.warm_up(length), least) for length in lengths]
    lead = lead.split_episodes()[-1]
    if lead.episodes[0] == held_out.episodes[0]:
        columns = ("observations", "inputs", "next_observations")
        episodes[0] = Transitions(
            *(np.vstack([getattr(lead, name), getattr(episodes[0], name)]) for name in columns)
        )
        n_known[0] = len(lead) + 1
    simulated, predicted, is_tested = [], [], []
    for episode, known, n_own in zip(episodes, n_known, lengths, strict=True):
        runs = Runs.of([units.standard(episode)])
        errors = FreeRun(system, runs, np.arange(len(episode) + 1)[None] < known).errors
        simulated.append((runs.outputs - errors)[0, known:])
        predicted.append(simulated[-1] + _last_errors(errors)[0, known:] @ carry)
        is_tested.append(np.arange(n_own) >= n_own - len(simulated[-1]))
    free, ahead = (np.vstack(each) * units.spreads[0] + units.means[0] for each in (simulated, predicted))
    return free, ahead, held_out[np.concatenate(is_tested)]


def _error_weights(errors: Array, present: BoolArray) -> Array:
    """Return the weights of the `_last_errors` in the next one.

    Later errors may drift further than the fitted ones do. So unless that costs much, the weights sum to 1.
    """
    n_obs, is_whole = errors.shape[2], present[:, N_ERROR_LAGS:]
    past, now = (rows[:, N_ERROR_LAGS:][is_whole] for rows in (_last_errors(errors), errors))
    free = np.linalg.lstsq(past, now)[0]
    newest = np.eye(past.shape[1])[:, -n_obs:]
    changes = np.eye(past.shape[1])[:, :-n_obs] - np.tile(newest, N_ERROR_LAGS - 1)
    level = newest + changes @ np.linalg.lstsq(past @ changes, now - past @ newest)[0]
    return level if np.sum((now - past @ level) ** 2) < 1.3 * np.sum((now - past @ free) ** 2) else free


def _last_errors(errors: Array) -> Array:
    padded = np.pad(errors, [(0, 0), (N_ERROR_LAGS, 0), (0, 0)])
    return np.concatenate([padded[:, lag : lag + errors.shape[1]] for lag in range(N_ERROR_LAGS)], axis=2)
