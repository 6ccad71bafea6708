"""Random sparse linear dynamics, redrawn a bounded number of times until they pass the screen.

The screen's conditions are necessary for the truth to be the sparsest model, and not sufficient: a world that
passes is screened, not proved unique.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from sparse_envs.arrays import Array, BoolArray, frozen
from sparse_envs.dynamics.linear import LinearDynamics, state_covariance
from sparse_envs.dynamics.rival_bases import has_rival

MAX_DRAWS = 200
MAX_REPAIRS = 30
SPECTRAL_RADIUS = 0.9

# A margin over 0.1, since the scorer estimates the canonical units from a sample.
MIN_EDGE = 0.11
# Leaving out an action's edge must cost more than the default tolerance of 0.01, or a wrong model could
# spend the saved entry elsewhere. A row with very many entries cannot give each that much.
MIN_EDGE_LOSS = 0.0125
ROW_LOSS = 0.25
MAX_FREEDOMS = 1000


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
        elif n_targets and (fault := _failed_check(dynamics)):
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


def canonical(dynamics: LinearDynamics) -> tuple[Array, Array, Array]:
    """Return `A_s`, `A_a` and the states' covariance, with every latent scaled to unit variance."""
    covariance = state_covariance(dynamics.recursion())
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    a_s = dynamics.A_s * scale / scale[:, None]
    a_a = dynamics.A_a / scale[:, None]
    return a_s, a_a, covariance / np.outer(scale, scale)


def is_controllable(a_s: Array, a_a: Array) -> bool:
    """Whether the controllability Gramian of `n_latents` steps has full rank, with room to spare."""
    reached = a_a
    gramian = np.zeros_like(a_s)
    for _ in a_s:
        gramian += reached @ reached.T
        reached = a_s @ reached
    spectrum = np.linalg.eigvalsh(gramian)
    return bool(spectrum[0] > 1e-4 * spectrum[-1])


def is_rigid(a_s: Array, a_a: Array) -> bool:
    """Whether only a diagonal `X` keeps `X A_s - A_s X` and `X A_a` zero off the true support.

    Raises:
        ValueError: if `X A_a` alone leaves `X` over `MAX_FREEDOMS` free entries.
    """
    n = len(a_s)
    # The condition on `X A_a` binds each row of `X` alone, and leaves few freedoms for the other one.
    freedoms = []
    for i in range(n):
        constraints = np.vstack([a_a[:, a_a[i] == 0].T, np.eye(n)[i]])
        spectrum, vectors = np.linalg.eigh(constraints.T @ constraints)
        freedoms += [(i, row) for row in vectors.T[spectrum < 1e-9 * spectrum[-1]]]
    if len(freedoms) > MAX_FREEDOMS:
        raise ValueError(
            f"With {a_a.shape[1]} actions, a world of {n} latents is too large to screen. "
            "Use more actions or fewer latents."
        )
    if not freedoms:
        return True
    effects = np.zeros((len(freedoms), n, n))
    for effect, (i, row) in zip(effects, freedoms, strict=True):
        effect[i] = row @ a_s
        effect -= np.outer(a_s[:, i], row)
    off_support = effects[:, a_s == 0]
    return bool(np.linalg.eigvalsh(off_support @ off_support.T)[0] > 1e-9)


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
        parents, targets = _weak_edges(dynamics)
        if not parents.any() and not targets.any():
            return dynamics
    return None


def _weak_edges(dynamics: LinearDynamics) -> tuple[BoolArray, BoolArray]:
    """Mark the entries of `A_s` and of `A_a` that are too small to tell from zero."""
    a_s, a_a, _ = canonical(dynamics)
    n_entries = np.maximum(np.count_nonzero(a_a, axis=1, keepdims=True), 1)
    min_loss = np.minimum(MIN_EDGE_LOSS, ROW_LOSS / n_entries)
    floor = np.sqrt(dynamics.n_inputs * min_loss / dynamics.actions.input_power)
    return (a_s != 0) & (abs(a_s) < MIN_EDGE), (a_a != 0) & (abs(a_a) < np.maximum(floor, MIN_EDGE))


def _failed_check(dynamics: LinearDynamics) -> str | None:
    """Say why dynamics that actions drive fail the screen, or return None if they pass.

    Raises:
        ValueError: if they are too large to screen.
    """
    a_s, a_a, covariance = canonical(dynamics)
    if not is_controllable(a_s, a_a):
        return "the actions do not reach every direction of the state"
    if not is_rigid(a_s, a_a):
        return "the basis can be bent without adding an edge"
    if has_rival(a_s, a_a, covariance, dynamics.actions.input_power):
        return "adding latents to one another gives a model as sparse"
    return None
