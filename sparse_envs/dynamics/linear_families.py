"""The families of linear dynamics: one function each, from an environment's arguments to its dynamics.

A function's keyword arguments are its environment's own, and its docstring is that environment's. Each
raises a `ValueError` for an argument that is out of range, or if no draw passes the screen. The checks of
the matrices that a user gives are here too.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.action_spaces import DiscreteActions, make_actions
from sparse_envs.arguments import check_count, check_flag
from sparse_envs.arrays import Array, as_array, frozen
from sparse_envs.draws import MAX_HORIZON, Settings, world_stream
from sparse_envs.dynamics.counters import (
    STEPS_PER_COUNTER,
    CombinationLock,
    Increment,
    LockedIncrement,
    draw_combination,
)
from sparse_envs.dynamics.linear import LinearDynamics, state_moments
from sparse_envs.dynamics.rival_bases import has_rival
from sparse_envs.dynamics.screen import canonical, draw_diagonal, draw_screened, is_rigid

MAX_SCREENED_LATENTS = 64
_BANDIT_DEFAULTS = {"horizon": 50, "initial_deviation": 0.3, "process_noise": 0.1}
_DIAGONAL_DEFAULTS = {"horizon": 20, "initial_deviation": 1.0, "process_noise": 0.1}
_GRAPH_DEFAULTS = {"horizon": 50, "initial_deviation": 0.3, "process_noise": 0.3}
_LINEAR_DEFAULTS = {"horizon": 50, "initial_deviation": 0.3, "process_noise": 0.05}

MAX_LATENTS = 512
MAX_ACTIONS = 1024
# Limits of the search for a rival, which keep it within a few seconds. Its cost grows with the pairs of
# entries that share a row of `A_s` or a column of either matrix, since each pair gives a shear.
MAX_SEARCHED_LATENTS = 64
MAX_SEARCHED_PAIRS = 1_000_000


class RivalBasisWarning(UserWarning):
    """A world's own matrices are as sparse in a wrong basis, so sparsity cannot identify its latents."""


def increment(settings: Settings) -> LinearDynamics:
    """Each action adds 1 to its own latent. Raising the smallest latent earns 1, and the largest 0."""
    return _counters(Increment, settings, np.eye(settings.size(MAX_LATENTS)), horizon=20)


def locked(settings: Settings) -> LinearDynamics:
    """As `increment`, but each action opens only when the latent before its own has reached 4."""
    n = settings.size(MAX_HORIZON // 5 if settings.horizon is None else MAX_LATENTS)
    # Opening a lock takes four steps, so by default there is time for all, and then some.
    return _counters(LockedIncrement, settings, np.eye(n), horizon=max(40, 5 * n))


def combination_lock(settings: Settings) -> LinearDynamics:
    """Counters with an up and a down action each, which are legal only while the counter before is high.

    The reward is 1 while the last counter is high, and says nothing of the way there.
    """
    n = settings.size(MAX_HORIZON // STEPS_PER_COUNTER if settings.horizon is None else MAX_LATENTS)
    a_a = draw_combination(settings.world_seed, n)
    return _counters(CombinationLock, settings, a_a, horizon=STEPS_PER_COUNTER * n)


def bandit(
    settings: Settings,
    *,
    n_actions: int | None = None,
    n_targets: int = 2,
    actions: str = "discrete",
    keep_dynamics: bool = False,
) -> LinearDynamics:
    """The state has no memory, and each of many actions sets a few latents.

    Args:
        n_actions: more than there are latents; by default 4 a latent.
        n_targets: the latents that each action sets.
        actions, keep_dynamics: as for `linear`.
    """
    n = settings.size(MAX_SCREENED_LATENTS)
    n_actions = check_count("n_actions", 4 * n if n_actions is None else n_actions, 1, MAX_ACTIONS)
    if n_actions <= n:
        raise ValueError(
            f"With n_actions={n_actions} and n_latents={n} no basis is sparser than the actions' own, so "
            f"nothing can be identified. Use several times as many actions, such as n_actions={4 * n}."
        )
    n_targets = check_count("n_targets", n_targets, 1, n)
    blank = partial(_system, np.zeros((n, n)), np.zeros((n, n_actions)), _BANDIT_DEFAULTS, actions)
    return _screened(blank, settings, keep_dynamics, n_parents=None, n_targets=n_targets)


def passive(settings: Settings, *, n_parents: int = 0, keep_dynamics: bool = False) -> LinearDynamics:
    """The one action does nothing. Latents decay at their own rates or, with parents, drive each other.

    Args:
        n_parents: the other latents that drive each latent.
        keep_dynamics: as for `linear`.
    """
    n = settings.size(MAX_SCREENED_LATENTS)
    if check_count("n_parents", n_parents, 0, n - 1) == 0:
        a_s = draw_diagonal(world_stream(settings.world_seed, "dynamics"), n)
        return _system(a_s, np.zeros((n, 1)), _DIAGONAL_DEFAULTS, "discrete", settings)
    return _screened(partial(_blank_graph, n), settings, keep_dynamics, n_parents=n_parents, n_targets=0)


def linear(
    settings: Settings,
    *,
    n_actions: int | None = None,
    n_parents: int | None = None,
    n_targets: int | None = None,
    A_s: ArrayLike | None = None,
    A_a: ArrayLike | None = None,
    actions: str = "discrete",
    keep_dynamics: bool = False,
) -> LinearDynamics:
    """Latents drive themselves and a few others, and each action moves a few; or the user gives both.

    Args:
        n_actions: by default 2 a latent.
        n_parents: the other latents that drive each latent; by default 1.
        n_targets: the latents that each action moves; by default 2.
        A_s: `(n_latents, n_latents)`, in place of a random state matrix.
        A_a: `(n_latents, n_actions)`, given together with `A_s`.
        actions: `"discrete"`, or `"continuous"` for vectors of `n_actions` numbers from -1 to 1.
        keep_dynamics: draw the matrices as at the default `horizon`, `initial_deviation` and
            `process_noise`, so that they stay the same when those change.
    """
    if A_s is None and A_a is None:
        n = settings.size(MAX_SCREENED_LATENTS)
        n_actions = check_count("n_actions", 2 * n if n_actions is None else n_actions, 1, MAX_ACTIONS)
        n_parents = check_count("n_parents", min(1, n - 1) if n_parents is None else n_parents, 0, n - 1)
        n_targets = check_count("n_targets", min(2, n) if n_targets is None else n_targets, 1, n)
        blank = partial(_system, np.zeros((n, n)), np.zeros((n, n_actions)), _LINEAR_DEFAULTS, actions)
        return _screened(blank, settings, keep_dynamics, n_parents=n_parents, n_targets=n_targets)
    if n_parents is not None or n_targets is not None:
        raise ValueError("n_parents and n_targets shape random matrices. Leave them out with A_s and A_a.")
    a_s, a_a = _checked_matrices(A_s, A_a, settings.n_latents, n_actions)
    dynamics = _system(a_s, a_a, _LINEAR_DEFAULTS, actions, settings)
    _check_bounded(dynamics)
    _warn_of_rival(dynamics)
    return dynamics


def _system(
    a_s: Array, a_a: Array, defaults: dict[str, Any], actions: str, settings: Settings
) -> LinearDynamics:
    """Return the dynamics with these matrices and a dense linear reward."""
    n_latents, n_actions = a_a.shape
    return LinearDynamics(
        n_latents=n_latents,
        actions=make_actions(actions, n_actions),
        A_s=frozen(a_s),
        A_a=frozen(a_a),
        reward_weights=settings.reward_weights(n_latents),
        **settings.episode_fields(n_latents, **defaults),
    )


def _counters(kind: type[LinearDynamics], settings: Settings, a_a: Array, horizon: int) -> LinearDynamics:
    """Return dynamics with `A_s = I` that by default start at 0, have no noise and last `horizon` steps."""
    n_latents, n_actions = a_a.shape
    return kind(
        n_latents=n_latents,
        actions=DiscreteActions(n_actions),
        A_s=frozen(np.eye(n_latents)),
        A_a=frozen(a_a),
        **settings.episode_fields(n_latents, horizon=horizon, initial_deviation=0, process_noise=0),
    )


def _blank_graph(n: int, settings: Settings) -> LinearDynamics:
    """Return passive dynamics with independent Laplace innovations, whose `A_s` is still to be drawn."""
    blank = _system(np.zeros((n, n)), np.zeros((n, 1)), _GRAPH_DEFAULTS, "discrete", settings)
    if blank.noise_factor is None:
        raise ValueError("A passive graph is identified by its innovations alone. Use process_noise > 0.")
    deviation = _GRAPH_DEFAULTS["process_noise"] if settings.process_noise is None else settings.process_noise
    return replace(blank, noise_factor=frozen(np.eye(n) * deviation), laplace=True)


def _screened(
    blank: Callable[[Settings], LinearDynamics], settings: Settings, keep_dynamics: bool, **shape: Any
) -> LinearDynamics:
    """Fill `blank(settings)` with matrices of a `shape` that `draw_screened` takes."""
    wanted = blank(settings)
    defaults = Settings(world_seed=settings.world_seed)
    screened = blank(defaults) if check_flag("keep_dynamics", keep_dynamics) else wanted
    drawn = draw_screened(screened, world_stream(settings.world_seed, "dynamics"), **shape)
    return replace(wanted, A_s=drawn.A_s, A_a=drawn.A_a)


def _checked_matrices(
    A_s: Any, A_a: Any, n_latents: int | None, n_actions: int | None
) -> tuple[Array, Array]:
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


def _check_bounded(dynamics: LinearDynamics) -> None:
    """Raise a `ValueError` if the state grows past 1e12 within an episode."""
    with np.errstate(all="ignore"):
        mean, covariance = state_moments(dynamics.recursion())
        bounded = (mean**2 + np.diag(covariance)).max() < 1e24
    if not bounded:
        raise ValueError(
            f"With this A_s the state grows past 1e12 within {dynamics.horizon} steps. "
            "Use a stable A_s or a shorter horizon."
        )


def _warn_of_rival(dynamics: LinearDynamics) -> None:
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
