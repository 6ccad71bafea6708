"""Checks of the matrices that a user gives."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, as_array
from sparse_envs.dynamics.linear.moments import state_moments
from sparse_envs.dynamics.linear.rivals import has_rival
from sparse_envs.dynamics.linear.screen import canonical, is_rigid
from sparse_envs.dynamics.linear.system import LinearDynamics

MAX_LATENTS = 512
MAX_ACTIONS = 1024
# Limits of the search for a rival, which keep it within a few seconds. Its cost grows with the pairs of
# entries that share a row of `A_s` or a column of either matrix, since each pair gives a shear.
MAX_SEARCHED_LATENTS = 64
MAX_SEARCHED_PAIRS = 1_000_000


class RivalBasisWarning(UserWarning):
    """A world's own matrices are as sparse in a wrong basis, so sparsity cannot identify its latents."""


def checked_matrices(A_s: Any, A_a: Any, n_latents: int | None, n_actions: int | None) -> tuple[Array, Array]:
    """Return `A_s` and `A_a` as arrays of shapes `(n_latents, n_latents)` and `(n_latents, n_actions)`.

    Raises:
        ValueError: if one is missing, too large or not finite, or if a shape disagrees with the other or
            with a size that is not None.
    """
    if A_s is None or A_a is None:
        raise ValueError("Give both A_s and A_a, or neither.")
    a_s = _matrix("A_s", A_s)
    a_a = _matrix("A_a", A_a)
    n = check_count("the number of rows of A_s", len(a_s), 1, MAX_LATENTS)
    check_count("the number of columns of A_a", a_a.shape[1], 1, MAX_ACTIONS)
    if a_s.shape != (n, n) or len(a_a) != n:
        raise ValueError(
            f"A_s has shape {a_s.shape} and A_a {a_a.shape}. "
            "Use (n_latents, n_latents) and (n_latents, n_actions)."
        )
    for name, given, actual in (("n_latents", n_latents, n), ("n_actions", n_actions, a_a.shape[1])):
        if given not in (None, actual):
            raise ValueError(f"{name}={given!r}, but the matrices have {actual}. Leave {name} out.")
    return a_s, a_a


def check_bounded(dynamics: LinearDynamics) -> None:
    """Raise a `ValueError` if the state grows past 1e12 within an episode."""
    with np.errstate(all="ignore"):
        mean, covariance = state_moments(dynamics.recursion())
        bounded = (mean**2 + np.diag(covariance)).max() < 1e24
    if not bounded:
        raise ValueError(
            f"With this A_s the state grows past 1e12 within {dynamics.horizon} steps. "
            "Use a stable A_s or a shorter horizon."
        )


def warn_of_rival(dynamics: LinearDynamics) -> None:
    """Give a `RivalBasisWarning` if a bounded search finds a wrong basis in which the model is as sparse.

    Dynamics past the limits of the search, or with a latent that never varies, are not searched.
    """
    if dynamics.n_latents > MAX_SEARCHED_LATENTS:
        return
    # Latents that vary together, or not at all, give NaNs, which are never taken for a rival.
    with np.errstate(all="ignore"):
        how = _rival(dynamics)
    if how is not None:
        warnings.warn(
            f"This A_s and A_a are as sparse in a wrong basis: {how}. Sparsity cannot identify these "
            "latents, so a learner may find a sparsest model and not be solved. Add actions that each move "
            "one latent, or set unique_truth = false in the task.",
            RivalBasisWarning,
            stacklevel=2,
        )


def _rival(dynamics: LinearDynamics) -> str | None:
    """Say how a rival basis arises, or return None if none is found."""
    a_s, a_a, covariance = canonical(dynamics)
    if not np.allclose(np.diag(covariance), 1.0):
        return None
    with suppress(ValueError):  # With too few actions for this check, the next one still applies.
        if not is_rigid(a_s, a_a):
            return "the true one can be bent without adding an edge"
    supports = (a_s != 0, a_s.T != 0, a_a != 0)
    if sum((support.sum(axis=0) ** 2).sum() for support in supports) > MAX_SEARCHED_PAIRS:
        return None
    if has_rival(a_s, a_a, covariance, dynamics.actions.input_power, cautious=False):
        return "adding latents to one another removes as many edges as it adds"
    return None


def _matrix(name: str, values: Any) -> Array:
    try:
        matrix = as_array(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a matrix of real numbers, with rows of equal length.") from None
    if matrix.ndim != 2:
        raise ValueError(f"{name} has shape {matrix.shape}, but must be a matrix: a list of rows.")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} holds a NaN or an infinity. Use finite numbers.")
    return matrix
