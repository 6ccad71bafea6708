"""Langevin descents of many bases at once, on a smooth count of a model's entries."""

from dataclasses import dataclass

import numpy as np

from sparse_baselines.basis_changes import basis_gradient
from sparse_envs.arrays import Array

MOMENTUM = 0.9
RATE = 0.8
MAX_STEP = 0.1
MIN_CURVATURE = 3.0
# Weak pulls on large entries of the state and action matrices, which the count alone would let grow.
SHRINKAGE = 1.2, 0.4
STEPS_PER_STRONGEST = 8
MAX_INVERSE_ERROR = 0.02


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
