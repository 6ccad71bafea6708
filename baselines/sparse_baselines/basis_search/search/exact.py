"""Decides which searches to run on a system with exact zeros, and when the answer is found."""

import numpy as np
from scipy.linalg import cdf2rdf

from sparse_baselines._shared.arrays import Array, unit_rows
from sparse_baselines._shared.sources import independent_rotation
from sparse_baselines._shared.whitening import whiten_moments
from sparse_baselines.basis_search.fit import System, are_alike, is_well_conditioned
from sparse_baselines.basis_search.search.annealing import annealed, schedule, search_frame
from sparse_baselines.basis_search.search.dense_rows import descended_rows
from sparse_baselines.basis_search.search.local import polish, walk
from sparse_baselines.basis_search.search.rows import Effects, action_basis

# For each latent. With fewer, a row that stands out from chance is sparse enough to be guessed.
MIN_ACTIONS_TO_DESCEND = 3
MAX_SHEARED = 256
MAX_ANNEALED = 128
MAX_BATCHES = 12
# Beyond this size a step costs its cube, and the batches get fewer.
FULL_SIZE = 64
GRADUAL_WIDTHS = 4, 4, 4, 2, 2, 1, 0.5
# The annealing ends when this many batches have led to the best basis, or one fewer if that is very sparse.
N_AGREEING_BATCHES = 3
N_PERTURBATIONS = 120
PERTURBATION_SIZE = 0.15

MIN_VARIANCE = 1e-8
# How far from a Gaussian's a source's kurtosis must be, in standard errors.
MIN_SCORE = 8.0


def find_basis(
    system: System, residuals: Array, starts: Array, rng: np.random.Generator, effort: float
) -> Array:
    """Return the basis of independent innovations if only they identify one, or else the sparsest found.

    Args:
        system: of `n` features, for which the basis is `(n, n)`.
        residuals: `(n_steps, n)`, of the system's fit.
        starts: `(n_episodes, n)`, the features at the start of each episode.
        effort: multiplies the bounds on rounds, batches and restarts.
    """
    n = system.size
    effects = Effects.of(system)
    n_moved = len(effects.split()[0])
    if n_moved < n and (basis := independent_basis(residuals, rng)) is not None:
        # Heavily damped, since a sparser basis may lie nearby that is not the innovations' own.
        return polish(system, basis, (2, 2, 1, 1, 0.5, 0.5), damping=100.0)
    best = action_basis(effects, rng, effort)
    has_many_actions = n_moved == n and system.action_matrix.shape[1] >= MIN_ACTIONS_TO_DESCEND * n
    if has_many_actions:
        best = descended_rows(effects, best, rng, effort)
    if system.is_scalar:
        return best
    if n_moved:
        best = improved(system, best)
        if is_found(system, best, n_moved):
            return best
    eigenbasis = unit_rows(np.linalg.pinv(cdf2rdf(*np.linalg.eig(system.state_matrix))[1]))
    best = min(best, improved(system, eigenbasis), key=system.cost)
    if is_found(system, best, n_moved) or n > MAX_ANNEALED:
        return best
    best = _annealed(system, best, search_frame(system, starts), n_moved, rng, effort)
    return best if is_found(system, best, n_moved) else _perturbed(system, best, rng, effort)


def evident_basis(system: System, rng: np.random.Generator, effort: float) -> Array | None:
    """Return the basis that the actions give, if it leaves far too few entries for chance, and else None."""
    effects = Effects.of(system)
    n_moved = len(effects.split()[0])
    if n_moved < system.size:
        return None
    basis = improved(system, action_basis(effects, rng, effort))
    return basis if is_found(system, basis, n_moved) else None


def _annealed(
    system: System, best: Array, frame: Array, n_moved: int, rng: np.random.Generator, effort: float
) -> Array:
    """Anneal ever longer batches, until several have agreed on a best basis with exact zeros."""
    n = system.size
    n_agreeing = 0
    for batch in range(int(np.ceil(effort * MAX_BATCHES * min(1, (FULL_SIZE / n) ** 2)))):
        bases = annealed(system, frame, schedule(n, batch), rng)[0]
        polished = [
            polish(system, basis, GRADUAL_WIDTHS, damping=1.0)
            for basis in bases
            if is_well_conditioned(basis)
        ]
        found = improved(system, min(polished, key=system.cost, default=best))
        same = are_alike(found, best)
        if system.cost(found) < system.cost(best):
            best = found
            n_agreeing = n_agreeing + 1 if same else 1
        else:
            n_agreeing += same
        if n_agreeing + is_found(system, best, n_moved) >= N_AGREEING_BATCHES and _has_exact_zeros(
            system, best
        ):
            break
    return best


def _perturbed(system: System, best: Array, rng: np.random.Generator, effort: float) -> Array:
    """Polish from random bases near the best, which corrects a row that is stuck close to its true value."""
    lowest = system.cost(best)
    for _ in range(int(np.ceil(effort * N_PERTURBATIONS * min(1, 100 / best.size)))):
        basis = unit_rows(best + rng.normal(0, PERTURBATION_SIZE, best.shape) @ best)
        if not is_well_conditioned(basis):
            continue
        basis = polish(system, basis, (8, *GRADUAL_WIDTHS), 1.0)
        if system.cost(basis) < lowest - 0.3:
            best = walk(system, basis)
            lowest = system.cost(best)
    return best


def improved(system: System, basis: Array) -> Array:
    """Return the cheapest basis that polishing and shears reach from an `(n, n)` one."""
    if not is_well_conditioned(basis):
        return basis
    basis = polish(system, basis)
    return walk(system, basis) if system.size <= MAX_SHEARED else basis


def _has_exact_zeros(system: System, basis: Array) -> bool:
    """Whether the entries that count as zero lie well inside their limits. Zeros by chance fill them."""
    if not is_well_conditioned(basis):
        return False
    matrix, limits = system.in_basis(basis)
    sizes = abs(matrix) / limits
    return bool(np.count_nonzero((sizes > 0.5) & (sizes < 2)) <= 0.02 * sizes.size)


def is_found(system: System, basis: Array, n_moved: int) -> bool:
    """Whether a model has far fewer entries than a change of basis can leave to any system."""
    n, n_inputs = system.action_matrix.shape
    # A basis has n (n - 1) freedoms, and each can cancel an entry. Without actions, 2 x 2 blocks remain.
    if not n_moved:
        return system.cost(basis) < 2 * n + 1
    # With no more actions than latents, any system has a basis with one entry for each action.
    return system.cost(basis) < n * (n_inputs + 1) / (2 if n_inputs > n else 4)


def independent_basis(residuals: Array, rng: np.random.Generator) -> Array | None:
    """Return the `(n, n)` basis in which `(n_steps, n)` residuals are independent, or None if unclear."""
    n_rows, n = residuals.shape
    to_white = whiten_moments(residuals)[0]
    if n < 2 or len(to_white) < n or np.vecdot(to_white, to_white).max() > 1 / MIN_VARIANCE:
        return None
    white = residuals @ to_white.T
    # Mardia's kurtosis is cheap, and spares Gaussian residuals a search that cannot converge.
    if abs(np.mean((white**2).sum(axis=1) ** 2) - n * (n + 2)) < 4 * np.sqrt(8 * n * (n + 2) / n_rows):
        return None
    rotation = independent_rotation(white, int(rng.integers(2**31)))
    scores = abs(np.mean((white @ rotation.T) ** 4, axis=0) - 3) / np.sqrt(24 / n_rows)
    # One Gaussian source is allowed: it is whatever the others leave.
    return unit_rows(rotation @ to_white) if np.sort(scores)[1] > MIN_SCORE else None
