"""Linear state-space models in free run, and their refinement on that error.

The model is `x' = A x + B u + b` and `y = C x + d`. Each run has its own first state, which is always the
best one, and is never a parameter. The responses are convolutions, so no loop goes over the steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import cho_factor, cho_solve, null_space

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.transitions import Transitions

# A first state is taken to lie within about 3 deviations, where an output's error is a tenth of one.
START_RIDGE = 1e-3
# A refinement ends when a step gains less than this share of the squared error.
MIN_GAIN = 2e-3


class System(NamedTuple):
    """`weights` is `[A | B | b]`, and `readout` is `[C | d]`."""

    weights: Array
    readout: Array

    @property
    def n_states(self) -> int:
        """The length of a state."""
        return len(self.weights)

    @property
    def radius(self) -> float:
        """The largest size of a pole."""
        return float(abs(np.linalg.eigvals(self.weights[:, : self.n_states])).max())

    def in_basis(self, basis: Array, origin: Array | float = 0.0) -> "System":
        """Return the same system in the states `basis @ x + origin`."""
        n = self.n_states
        back = np.eye(self.weights.shape[1])
        back[:n, :n] = np.linalg.inv(basis)
        back[:n, -1] = -back[:n, :n] @ np.broadcast_to(origin, n)
        weights = basis @ self.weights @ back
        weights[:, -1] += origin
        kept = [*range(n), -1]
        return System(weights, self.readout @ back[kept][:, kept])


@dataclass(frozen=True)
class Runs:
    """Unbroken runs, padded to one length.

    Attributes:
        outputs: `(n_runs, n_rows, n_obs)`.
        inputs: `(n_runs, n_rows, n_inputs + 1)`, those that follow each row, and then 1.
        present: `(n_runs, n_rows)`, false in the padding.
    """

    outputs: Array
    inputs: Array
    present: BoolArray

    @classmethod
    def of(cls, episodes: Sequence[Transitions]) -> "Runs":
        """Return the rows of some episodes."""
        shape = len(episodes), max(map(len, episodes)) + 1
        outputs = np.zeros((*shape, episodes[0].observations.shape[1]))
        inputs = np.zeros((*shape, episodes[0].inputs.shape[1] + 1))
        inputs[..., -1] = 1
        for number, each in enumerate(episodes):
            outputs[number, : len(each) + 1] = np.vstack([each.observations[:1], each.next_observations])
            inputs[number, : len(each), :-1] = each.inputs
        return cls(outputs, inputs, np.arange(shape[1]) <= np.array([[len(each)] for each in episodes]))

    def filtered(self, memory: float) -> "Runs":
        """Take from each row `memory` times the one before. The same system then fits the rows."""
        outputs, inputs = (rows[:, 1:] - memory * rows[:, :-1] for rows in (self.outputs, self.inputs))
        inputs[..., -1] = 1
        size = np.sqrt(np.mean(outputs[self.present[:, 1:]] ** 2))
        outputs, inputs[..., :-1] = outputs / size, inputs[..., :-1] / size
        return Runs(outputs, inputs, self.present[:, 1:])


class FreeRun:
    """A system driven by the inputs of some runs, from the first states that fit their `known` rows best.

    Attributes:
        states: `(n_runs, n_rows, n_states)`.
        errors: `(n_runs, n_rows, n_obs)`, of the outputs, and 0 in the padding.
        loss: the sum of the known rows' squared errors, and the price of the first states.
    """

    def __init__(self, system: System, runs: Runs, known: BoolArray | None = None) -> None:
        n, n_rows = system.n_states, runs.present.shape[1]
        self._runs = runs
        self._known = (runs.present if known is None else known)[..., None]
        self._length = next_fast_len(2 * n_rows, real=True)
        powers = _powers(system.weights[:, :n], n_rows)
        self._seen = system.readout[:, :n] @ powers
        pushes = rfft(powers @ system.weights[:, n:], self._length, axis=0)
        forced = self._delayed((pushes @ rfft(runs.inputs, self._length, axis=1)[..., None])[..., 0])
        gaps = (runs.outputs - forced @ system.readout[:, :n].T - system.readout[:, n]) * self._known
        self._of_start = (self._seen * self._known[..., None]).reshape(len(gaps), -1, n)
        self._gram = self._of_start.mT @ self._of_start + START_RIDGE * np.eye(n)
        starts = np.linalg.solve(self._gram, self._of_start.mT @ gaps.reshape(len(gaps), -1, 1))[..., 0]
        self.states: Array = forced + np.moveaxis(powers @ starts.T, 2, 0)
        predicted = self.states @ system.readout[:, :n].T + system.readout[:, n]
        self.errors: Array = (runs.outputs - predicted) * runs.present[..., None]
        self.loss = float(((self.errors * self._known) ** 2).sum() + START_RIDGE * (starts**2).sum())

    def slopes(self, free: System) -> tuple[Array, Array]:
        """Return what the entries that `free` marks do to the loss, as the first states follow them.

        Returns:
            `(n_runs, n_rows, n_free)`, whose sum over the rows is minus half the gradient, and the
            Gauss-Newton estimate of half the Hessian.
        """
        rows, columns = np.nonzero(free.weights)
        causes = rfft(np.concatenate([self.states, self._runs.inputs], axis=2), self._length, axis=1)
        responses = rfft(self._seen, self._length, axis=0)
        by_weights = self._delayed(responses[..., rows] * causes[:, :, None, columns])
        rows, columns = np.nonzero(free.readout)
        read = np.concatenate([self.states, self._runs.inputs[..., -1:]], axis=2)
        by_readout = np.eye(len(free.readout))[:, rows] * read[:, :, None, columns]
        slopes = np.concatenate([by_weights, by_readout], axis=3) * self._known[..., None]
        pulls = (self.errors[:, :, None] @ slopes)[:, :, 0]
        slopes = slopes.reshape(len(slopes), -1, slopes.shape[3])
        moves = np.linalg.solve(self._gram, self._of_start.mT @ slopes)
        slopes -= self._of_start @ moves
        flat, moves = (each.reshape(-1, each.shape[2]) for each in (slopes, moves))
        return pulls, flat.T @ flat + START_RIDGE * moves.T @ moves

    def _delayed(self, spectra: Array) -> Array:
        """Return to time, one step later, since a push shows in the next state."""
        rows = np.roll(irfft(spectra, self._length, axis=1)[:, : self._known.shape[1]], 1, axis=1)
        rows[:, 0] = 0
        return rows


def refine(system: System, free: System, runs: Runs, n_steps: int) -> System:
    """Move the entries that `free` marks by damped Gauss-Newton steps, without making the system unstable."""
    if not n_steps:
        return system
    run, damping = FreeRun(system, runs), 1e-3
    # A time constant that is longer than the log would only fit its drift, unless the start integrates too.
    most_radius = np.exp(-1 / runs.present.sum())
    if system.radius > most_radius:
        most_radius = max(system.radius, 1.0)
    for _ in range(n_steps):
        pulls, gram = run.slopes(free)
        descent = pulls.sum(axis=(0, 1))
        ridge = np.diag(gram.diagonal() + 1e-6 * np.median(gram.diagonal()) + 1e-12)
        loss = run.loss
        for _ in range(8):
            moved = _moved(system, free, cho_solve(cho_factor(gram + damping * ridge), descent))
            if moved.radius <= most_radius and (tried := FreeRun(moved, runs)).loss < loss:
                system, run, damping = moved, tried, max(damping / 8, 1e-9)
                break
            damping *= 6
        if run.loss > (1 - MIN_GAIN) * loss and (run.loss == loss or damping < 1e-3):
            break
    return system


def weight_deviations(system: System, free: System, runs: Runs) -> Array:
    """Return the standard error of each of the `weights`, from 20 stretches that count as independent.

    Errors in free run last for many steps, so single rows would claim far too much.
    """
    run = FreeRun(system, runs)
    pulls, gram = run.slopes(free)
    pulls = pulls[runs.present]
    parts = np.array([part.sum(axis=0) for part in np.array_split(pulls, min(20, len(pulls)))])
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    # A change of basis that keeps the zeros changes no output, so the estimates are taken across those.
    across = null_space(_basis_changes(system, free) * sizes, rcond=1e-9) / sizes[:, None]
    inverse = across @ np.linalg.pinv(across.T @ gram @ across, hermitian=True, rtol=1e-12) @ across.T
    white = inverse.diagonal() * np.mean(run.errors[runs.present] ** 2)
    variances = np.maximum(((parts @ inverse) ** 2).sum(axis=0), white)
    deviations = np.zeros(system.weights.shape)
    deviations[free.weights.astype(bool)] = np.sqrt(variances[: np.count_nonzero(free.weights)])
    return deviations


def _basis_changes(system: System, free: System) -> Array:
    """Return `(n_changes, n_free)`: how free entries move under the changes of basis that move no other."""
    n = system.n_states
    tangents = []
    for change in np.eye(n * (n + 1)).reshape(-1, n, n + 1):
        weights = change[:, :n] @ system.weights
        weights[:, -1] += change[:, n]
        weights[:, [*range(n), -1]] -= system.weights[:, :n] @ change
        tangents.append(np.append(weights, -system.readout[:, :n] @ change))
    is_free = np.append(*free).astype(bool)
    moves = np.array(tangents)
    return null_space(moves[:, ~is_free].T, rcond=1e-9).T @ moves[:, is_free]


def _moved(system: System, free: System, step: Array) -> System:
    moved = System(system.weights.copy(), system.readout.copy())
    for matrix, marks, part in zip(
        moved, free, np.split(step, [np.count_nonzero(free.weights)]), strict=True
    ):
        matrix[marks.astype(bool)] += part
    return moved


def _powers(matrix: Array, count: int) -> Array:
    powers = np.eye(len(matrix))[None]
    while len(powers) < count:
        powers = np.concatenate([powers, (powers @ matrix).clip(-1e30, 1e30)])
        matrix = (matrix @ matrix).clip(-1e30, 1e30)
    return powers[:count]
