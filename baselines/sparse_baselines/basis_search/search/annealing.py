"""Cools noisy descents on a smooth count of the entries, for systems whose actions do not give the basis.

The count has countless shallow minima. A descent that is cooled slowly enough leaves them, as rows settle one
after another. It starts among bases whose features are uncorrelated in the noise and the initial state.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparse_baselines._shared.arrays import Array, unit_rows
from sparse_baselines._shared.basis_changes import basis_gradient
from sparse_baselines.basis_search.fit import System, are_alike, is_well_conditioned

MOMENTUM = 0.9
RATE = 0.8
MAX_STEP = 0.1
MIN_CURVATURE = 3.0
# Weak pulls on large entries of the state and action matrices, which the count alone would let grow.
SHRINKAGE = 1.2, 0.4
STEPS_PER_STRONGEST = 8
MAX_INVERSE_ERROR = 0.02

# Successive batches vary the count, since a false basis that wins under one seldom wins under all.
WIDTHS = 0.08, 0.065, 0.1
VOLUME_WEIGHTS = 1.1, 1.0, 0.8
NOISE = 0.92, 0.48
# Of the first batch, for each entry of the basis. Each later batch takes as many more, up to the bound.
STEPS_PER_ENTRY = 3
MIN_STEPS = 100
MAX_STEPS = 12_000
# Small systems need many starts, and large ones slow cooling.
ENTRIES_PER_BATCH = 2400
N_KEPT = 3


@dataclass(frozen=True)
class Schedule:
    """One descent of `-sum((1 + entry^2 / (2 width^2))^-2) - volume_weight * n * log |det basis|`.

    Attributes:
        widths, noise: the width, and the size of the noise in each step, run from the first to the second.
        spares_strongest: leave out each feature's strongest action, and count its other actions twice. With
            few actions, false bases gain most by features that no action moves, and this takes that away.
        origin_pull: the price of a squared shift.
    """

    n_steps: int
    widths: tuple[float, float]
    noise: tuple[float, float]
    volume_weight: float
    spares_strongest: bool
    origin_pull: float = 0.0


# The determinant keeps the rows apart while they search, but it also bends them, so it fades at the end.
FINE = Schedule(n_steps=200, widths=(0.08, 0.02), noise=(0.3, 0.0), volume_weight=0.1, spares_strongest=False)


@dataclass(frozen=True)
class Chains:
    """Several descents.

    Attributes:
        bases: `(n_chains, n, n)` unit rows.
        shifts: `(n_chains, n, 1)`, added to all the effects on a feature. None keeps the origin in place.
    """

    bases: Array
    shifts: Array | None


def descend(model: Array, chains: Chains, plan: Schedule, rng: np.random.Generator) -> Chains:
    """Take noisy, diagonally scaled steps `basis += X basis`, and return the chains by their final loss.

    Args:
        model: `(n, n + n_inputs)`, the matrices `[M_s | M_a]` in single precision.
    """
    n = len(model)
    bases = chains.bases
    shifts = chains.shifts
    inverses = np.linalg.inv(bases)
    velocity = np.zeros_like(bases)
    shift_velocity = np.zeros_like(bases[..., :1])
    identity = np.eye(n, dtype=np.float32)
    # A latent's edge to itself is free, or companion forms, which have none, would attract every start.
    counted = np.tile(1 - np.eye(*model.shape, dtype=np.float32), (len(bases), 1, 1))
    shrinkage = counted[0] * np.repeat(np.array(SHRINKAGE, np.float32), [n, model.shape[1] - n])
    widths = np.geomspace(*plan.widths, plan.n_steps).tolist()
    noises = np.linspace(*plan.noise, plan.n_steps).tolist()
    for step, (width, noise) in enumerate(zip(widths, noises, strict=True)):
        matrix = bases @ model
        matrix[..., :n] = matrix[..., :n] @ inverses
        if shifts is not None:
            matrix[..., n:] += shifts
        squares = matrix * matrix
        if plan.spares_strongest and step % STEPS_PER_STRONGEST == 0:
            counted[..., n:] = 2 * (squares[..., n:] < squares[..., n:].max(axis=2, keepdims=True, initial=0))
        nearness = 2 * width**2 / (squares + 2 * width**2)
        weights = counted * (2 / width**2) * nearness * nearness * nearness + shrinkage
        slopes = weights * matrix
        gradient = basis_gradient(matrix, slopes) - plan.volume_weight * n * identity
        # Rows keep unit length. The copy lets BLAS take its faster path.
        gradient -= np.einsum("kii->ki", gradient)[..., None] * (bases @ bases.mT.copy())
        curvature = weights @ squares.mT + squares.mT[:, :n] @ weights[..., :n] + plan.volume_weight * n
        velocity = _accelerated(velocity, gradient, curvature, noise, rng)
        bases = bases + velocity @ bases
        lengths = np.sqrt(np.vecdot(bases, bases))[..., None]
        bases /= lengths
        inverses = _refined_inverses(bases, (inverses - inverses @ velocity) * lengths.mT)
        if shifts is not None:
            slope, stiffness = (part[..., n:].sum(axis=2, keepdims=True) for part in (slopes, weights))
            slope += plan.origin_pull * shifts
            shift_velocity = _accelerated(shift_velocity, slope, stiffness + plan.origin_pull, noise, rng)
            shifts = (shifts + velocity @ shifts + shift_velocity) / lengths
    n_zeros = (counted * nearness**2).sum(axis=(1, 2))
    order = np.argsort(-n_zeros - plan.volume_weight * n * np.linalg.slogdet(bases)[1])
    return Chains(bases[order], None if shifts is None else shifts[order])


def _accelerated(
    velocity: Array, gradient: Array, curvature: Array, noise: float, rng: np.random.Generator
) -> Array:
    """Return the velocity after a Langevin step, in which each entry is scaled by its own curvature."""
    curvature = curvature + MIN_CURVATURE
    jitter = (rng.random(gradient.shape, dtype=np.float32) - 0.5) * noise / np.sqrt(curvature)
    return np.clip(MOMENTUM * velocity - RATE * gradient / curvature + jitter, -MAX_STEP, MAX_STEP)


def _refined_inverses(bases: Array, guesses: Array) -> Array:
    """Return the inverses by a Newton step, which is far cheaper than inverting, unless a guess is poor."""
    errors = np.eye(bases.shape[1], dtype=bases.dtype) - bases @ guesses
    if np.vecdot(errors, errors).max() > MAX_INVERSE_ERROR:
        return np.linalg.inv(bases)
    return guesses + guesses @ errors


def schedule(n: int, batch: int) -> Schedule:
    """Return the cooling of a batch, counted from 0, for a system of size `n`."""
    return Schedule(
        n_steps=min((batch + 1) * max(STEPS_PER_ENTRY * n**2, MIN_STEPS), MAX_STEPS),
        widths=(WIDTHS[batch % 3],) * 2,
        noise=NOISE,
        volume_weight=VOLUME_WEIGHTS[batch % 3],
        spares_strongest=batch % 4 != 3,
    )


def search_frame(system: System, starts: Array) -> Array:
    """Return the basis that best whitens the noise, and the `(n_episodes, n)` initial states if enough."""
    if len(starts) < 3 * system.size:
        return _mean_whitening([system.noise])
    return _mean_whitening([system.noise, np.atleast_2d(np.cov(starts.T))])


def annealed(
    system: System,
    frame: Array,
    plan: Schedule,
    rng: np.random.Generator,
    *,
    origin_pull: float | None = None,
) -> tuple[Array, Array]:
    """Return the `(n_kept, n, n)` best few bases of one batch that differ, and their `(n_kept, n)` drifts.

    Args:
        frame: `(n, n)`, a basis in which the latents are thought to be roughly orthogonal.
        origin_pull: if given, a drift to take from every action's effect is searched for too, with this price
            on its square. Otherwise the drifts are zero.
    """
    n = system.size
    effects = frame @ system.action_matrix
    scale = max(np.linalg.norm(effects) / np.sqrt(max(effects.shape[1], 1)), 1e-9)
    state = frame @ system.state_matrix @ np.linalg.inv(frame)
    model = np.hstack([state, effects / scale]).astype(np.float32)
    n_chains = max(ENTRIES_PER_BATCH // max(n, 4) ** 2, 1)
    bases = np.linalg.qr(rng.standard_normal((n_chains, n, n), dtype=np.float32))[0]
    chains = Chains(bases, None if origin_pull is None else np.zeros((n_chains, n, 1), np.float32))
    try:
        chains = descend(model, chains, replace(plan, origin_pull=origin_pull or 0.0), rng)
        chains = descend(model, chains, FINE, rng)
    except np.linalg.LinAlgError:  # Huge entries can drive two rows together. The batch then finds nothing.
        return np.zeros((0, n, n)), np.zeros((0, n))
    kept = _distinct(chains.bases)
    bases = chains.bases[kept] @ frame
    shifts = np.zeros((len(kept), n, 1)) if chains.shifts is None else chains.shifts[kept]
    return unit_rows(bases), -scale * np.linalg.solve(bases, shifts)[..., 0]


def _distinct(bases: Array) -> list[int]:
    """Return the first few of `(n_bases, n, n)` that are well conditioned, and unlike those before them."""
    kept: list[int] = []
    for index, basis in enumerate(bases):
        if is_well_conditioned(basis) and not any(are_alike(basis, bases[other]) for other in kept):
            kept.append(index)
        if len(kept) == N_KEPT:
            break
    return kept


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
