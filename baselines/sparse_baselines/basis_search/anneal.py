"""Descends a smooth count of the entries from many random bases at once, for systems with few actions.

The count alone has countless minima nearly as deep as the sparsest. Two priors thin them out: the latents are
not far from uncorrelated in the noise and the initial state, and each latent is moved by one action.
"""

from typing import NamedTuple

import numpy as np

from sparse_baselines.basis_changes import basis_gradient
from sparse_baselines.basis_search.system import System, unit_rows
from sparse_envs.arrays import Array, IntArray

MAX_BASES = 128
ENTRIES_PER_BATCH = 12_800
N_FINALISTS = 12
MOMENTUM = 0.8
RATE = 0.5
MAX_STEP = 0.1


class Schedule(NamedTuple):
    """One descent of `sum(2 - 2 (1 + (entry / width)^2)^(-1/4)) - volume_weight * log |det basis|`.

    The width, and the size of the noise in each step, each run from the first value to the second.
    """

    n_steps: int
    widths: tuple[float, float]
    noise: tuple[float, float]
    volume_weight: float


ROUGH = Schedule(400, (0.1, 0.03), (0.9, 0.4), 10.0)
FINE = Schedule(200, (0.03, 0.01), (0.2, 0.0), 0.5)


def annealed_bases(
    system: System, covariances: list[Array], rng: np.random.Generator, *, tied: bool
) -> Array:
    """Return `(n_finalists, n, n)`, the best few bases of one batch, best first.

    Args:
        covariances: each `(n, n)`, under which the latents are thought to be roughly uncorrelated.
        tied: tie each row to one action. The actions must be independent, and fewer than the rows.
    """
    n = system.size
    frame = _mean_whitening(covariances)
    state = frame @ system.state_matrix @ np.linalg.inv(frame)
    effects = frame @ system.action_matrix
    effects = effects / max(np.linalg.norm(effects, axis=0).mean(), 1e-9)
    model = np.hstack([state, effects]).astype(np.float32)
    bases = rng.standard_normal((min(MAX_BASES, ENTRIES_PER_BATCH // n**2), n, n))
    tied_actions = None
    if tied:
        m = effects.shape[1]
        tied_actions = np.resize(rng.permutation(m), n)
        bases = (
            unit_rows(np.linalg.pinv(effects))[tied_actions]
            + 0.4 * bases[..., m:] @ np.linalg.svd(effects)[0].T[m:]
        )
    else:
        bases = np.linalg.qr(bases)[0]
    finalists = _descend(model, unit_rows(bases).astype(np.float32), tied_actions, ROUGH, rng)[:N_FINALISTS]
    return unit_rows(_descend(model, finalists, tied_actions, FINE, rng) @ frame)


def _mean_whitening(covariances: list[Array]) -> Array:
    """Return the matrix that whitens the geometric mean of covariances. One that is zero counts as white."""
    n = len(covariances[0])
    frame = np.eye(n)
    full = [c + (1e-3 * np.trace(c) / n + 1e-9) * np.eye(n) for c in covariances]
    for _ in range(5):
        spectra = [np.linalg.eigh(frame @ c @ frame.T) for c in full]
        values, axes = np.linalg.eigh(np.mean([v * np.log(w) @ v.T for w, v in spectra], axis=0))
        frame = (axes * np.exp(-values / 2)).T @ frame
    return frame


def _descend(
    model: Array, bases: Array, tied_actions: IntArray | None, plan: Schedule, rng: np.random.Generator
) -> Array:
    """Take noisy, diagonally scaled steps `basis += X basis`, and return the bases by their final loss."""
    n = len(model)
    velocity = np.float32(0)
    identity = np.eye(n, dtype=np.float32)
    # A latent's edge to itself is free, or companion forms, which have none, would attract every start.
    counted = 1 - np.eye(*model.shape, dtype=np.float32)
    widths = np.geomspace(*plan.widths, plan.n_steps)
    noises = np.linspace(*plan.noise, plan.n_steps)
    for step, (width, noise) in enumerate(zip(widths.tolist(), noises.tolist(), strict=True)):
        if step % 5 == 0:
            inverses = np.linalg.inv(bases)
        matrix = bases @ model
        matrix[..., :n] = matrix[..., :n] @ inverses
        nearness = width**2 / (matrix**2 + width**2)
        weights = counted / width**2 * nearness * np.sqrt(np.sqrt(nearness))
        gradient = basis_gradient(matrix, weights * matrix) - plan.volume_weight * identity
        # Rows keep unit length. Without the copy BLAS rounds differently, and the published runs change.
        gradient -= np.einsum("kii->ki", gradient)[..., None] * (bases @ bases.mT.copy())
        squares = matrix.mT**2
        curvature = weights @ squares + squares[:, :n] @ weights[..., :n] + 3
        moves = identity if tied_actions is None else _tied_moves(matrix[..., n:], tied_actions)
        gradient = gradient @ moves
        curvature = curvature @ moves**2
        jitter = (rng.random(gradient.shape, dtype=np.float32) - 0.5) * noise / np.sqrt(curvature)
        velocity = np.clip(MOMENTUM * velocity - RATE * gradient / curvature + jitter, -MAX_STEP, MAX_STEP)
        change = velocity @ moves.mT
        bases = bases + change @ bases
        lengths = np.sqrt(np.einsum("kij,kij->ki", bases, bases))
        bases /= lengths[..., None]
        inverses = (inverses - inverses @ change) * lengths[:, None]
        inverses = inverses @ (2 * identity - bases @ inverses)  # A Newton step, far cheaper than inverting.
    losses = (
        -2 * (counted * nearness**0.25).sum(axis=(1, 2)) - plan.volume_weight * np.linalg.slogdet(bases)[1]
    )
    return bases[np.argsort(losses)]


def _tied_moves(effects: Array, tied_actions: IntArray) -> Array:
    """Return, as columns, the mixtures of two rows with the same action in which that action cancels."""
    n_bases, n, m = effects.shape
    sizes = effects[:, np.arange(n), tied_actions]
    each = np.arange(n - m)
    lengths = np.hypot(sizes[:, m:], sizes[:, :-m])
    moves = np.zeros((n_bases, n, n - m), np.float32)
    moves[:, each, each] = sizes[:, m:] / lengths
    moves[:, each + m, each] = -sizes[:, :-m] / lengths
    return moves
