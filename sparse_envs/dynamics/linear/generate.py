"""Random sparse dynamics, redrawn a bounded number of times until they pass the screen."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sparse_envs.arrays import Array, BoolArray, frozen
from sparse_envs.dynamics.linear.screen import failed_check, weak_edges
from sparse_envs.dynamics.linear.system import LinearDynamics

MAX_DRAWS = 200
MAX_REPAIRS = 30
SPECTRAL_RADIUS = 0.9


def draw_screened(
    blank: LinearDynamics, stream: np.random.RandomState, *, n_parents: int | None, n_targets: int
) -> LinearDynamics:
    """Fill in the matrices of `blank`, whose noise and horizon set the units of the screen.

    Args:
        n_parents: other latents that drive each latent, beside itself; None for `A_s = 0`.
        n_targets: latents that each action moves; 0 for `A_a = 0`.

    Raises:
        ValueError: if no draw passes, with the check that failed most.
    """
    n = blank.n_latents
    faults: Counter[str] = Counter()
    # Large worlds cost more to screen, and get fewer tries, so that a refusal comes quickly.
    for _ in range(min(MAX_DRAWS, 2000 // n)):
        parents = np.zeros((n, n), dtype=bool) if n_parents is None else _parents(stream, n, n_parents)
        dynamics = _draw_weights(blank, stream, parents, _targets(stream, n, blank.n_inputs, n_targets))
        if dynamics is None:
            faults["an edge is too weak to detect"] += 1
        elif n_targets and (fault := failed_check(dynamics)):
            faults[fault] += 1
        else:
            return dynamics
    raise ValueError(
        f"No world with n_latents={n}, n_actions={blank.n_inputs}, n_parents={n_parents or 0} and "
        f"n_targets={n_targets} passed the screen in {faults.total()} draws, mostly because "
        f"{faults.most_common(1)[0][0]}. Use more actions, fewer parents or targets, or less noise."
    )


def draw_diagonal(stream: np.random.RandomState, n_latents: int) -> Array:
    """Return a diagonal `A_s` whose eigenvalues lie near an even grid from 0.9 to 0.2, in alternating signs.

    No two have the same size: the sum and the difference of latents with opposite eigenvalues swap at
    each step, which is a model as sparse as the truth.
    """
    grid = np.linspace(0.9, 0.2, n_latents) * (-1.0) ** np.arange(n_latents)
    jitter = 0.1 / max(n_latents - 1, 4)
    return np.diag(stream.permutation(grid + stream.uniform(-jitter, jitter, n_latents)))


def _parents(stream: np.random.RandomState, n_latents: int, n_parents: int) -> BoolArray:
    support = np.eye(n_latents, dtype=bool)
    for row in support:
        row[stream.permutation(np.flatnonzero(~row))[:n_parents]] = True
    return support


def _targets(stream: np.random.RandomState, n_latents: int, n_actions: int, n_targets: int) -> BoolArray:
    """Give each action the latents that have had the fewest so far, so that none is left out."""
    support = np.zeros((n_latents, n_actions), dtype=bool)
    load = np.zeros(n_latents)
    for action in stream.permutation(n_actions):
        chosen = np.argsort(load + stream.uniform(0, 1, n_latents), kind="stable")[:n_targets]
        support[chosen, action] = True
        load[chosen] += 1
    return support


def _draw_weights(
    blank: LinearDynamics, stream: np.random.RandomState, parents: BoolArray, targets: BoolArray
) -> LinearDynamics | None:
    """Draw weights on the supports, and again for the weak ones. Return None if some stay weak."""
    a_s = np.zeros(parents.shape)
    a_a = np.zeros(targets.shape)
    for _ in range(MAX_REPAIRS):
        for matrix, redraw in ((a_s, parents), (a_a, targets)):
            count = np.count_nonzero(redraw)
            matrix[redraw] = stream.uniform(0.3, 1.0, count) * stream.choice([-1.0, 1.0], count)
        # Rounded, so that the last bits of an eigenvalue solver do not reach the world.
        radius = round(float(abs(np.linalg.eigvals(a_s)).max()), 4)
        stable = a_s * (SPECTRAL_RADIUS / max(radius, SPECTRAL_RADIUS))
        dynamics = replace(blank, A_s=frozen(stable), A_a=frozen(a_a))
        parents, targets = weak_edges(dynamics)
        if not parents.any() and not targets.any():
            return dynamics
    return None
