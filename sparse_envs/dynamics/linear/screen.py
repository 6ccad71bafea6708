"""Conditions that a random world must meet for its truth to be the sparsest model.

They are necessary, not sufficient: a world that passes is screened, not proved unique.
"""

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.dynamics.linear.moments import state_covariance
from sparse_envs.dynamics.linear.rivals import has_rival
from sparse_envs.dynamics.linear.system import LinearDynamics

# A margin over 0.1, since the scorer estimates the canonical units from a sample.
MIN_EDGE = 0.11
# Leaving out an action's edge must cost more than the default tolerance of 0.01, or a wrong model could
# spend the saved entry elsewhere. A row with very many entries cannot give each that much.
MIN_EDGE_LOSS = 0.0125
ROW_LOSS = 0.25
MAX_FREEDOMS = 1000


def canonical(dynamics: LinearDynamics) -> tuple[Array, Array, Array]:
    """Return `A_s`, `A_a` and the states' covariance, with every latent scaled to unit variance."""
    covariance = state_covariance(dynamics.recursion())
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    a_s = dynamics.A_s * scale / scale[:, None]
    a_a = dynamics.A_a / scale[:, None]
    return a_s, a_a, covariance / np.outer(scale, scale)


def weak_edges(dynamics: LinearDynamics) -> tuple[BoolArray, BoolArray]:
    """Mark the entries of `A_s` and of `A_a` that are too small to tell from zero."""
    a_s, a_a, _ = canonical(dynamics)
    n_entries = np.maximum(np.count_nonzero(a_a, axis=1, keepdims=True), 1)
    min_loss = np.minimum(MIN_EDGE_LOSS, ROW_LOSS / n_entries)
    floor = np.sqrt(dynamics.n_inputs * min_loss / dynamics.actions.input_power)
    return (a_s != 0) & (abs(a_s) < MIN_EDGE), (a_a != 0) & (abs(a_a) < np.maximum(floor, MIN_EDGE))


def failed_check(dynamics: LinearDynamics) -> str | None:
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
