"""The step on the codes: accelerated proximal gradient descent, with the dictionary and weights fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array

# Independent rows are solved a block at a time, so that the iterates stay in the processor's cache.
ROWS_PER_BLOCK = 256


@dataclass(frozen=True)
class Penalty:
    """`weight * |code|_1 ** power` on each row, which may also be held at or above zero.

    Raises:
        ValueError: if `power` is not 1 or 2.
    """

    weight: float = 0.1
    power: int = 1
    non_negative: bool = False

    def __post_init__(self) -> None:
        if self.power not in (1, 2):
            raise ValueError(f"power={self.power!r} is not a power of SCoPE's penalty. Use 1 or 2.")

    def total(self, codes: Array) -> float:
        """Return the sum of the penalty over `(n_rows, n_atoms)` codes."""
        return self.weight * float((np.abs(codes).sum(axis=1, dtype=np.float64) ** self.power).sum())

    def shrink(self, points: Array, step: float) -> Array:
        """Overwrite each row `v` with the minimiser of `|z - v|^2 / 2 + step * penalty(z)`."""
        if self.non_negative:
            np.maximum(points, 0, out=points)
        strength = step * self.weight
        threshold = strength if self.power == 1 else _squared_norm_threshold(points, strength)
        points -= points.clip(-threshold, threshold)
        return points


def _squared_norm_threshold(points: Array, strength: float) -> Array:
    """Solve `threshold = 2 strength |soft_threshold(v, threshold)|_1` for each row `v`.

    If the m largest entries survive, it is their sum over `m + 1 / (2 strength)`. The true m maximises that.
    """
    sums = np.sort(np.abs(points), axis=1)[:, ::-1].cumsum(axis=1)
    counts = np.arange(1, points.shape[1] + 1, dtype=points.dtype)
    return (sums / (counts + 0.5 / strength)).max(axis=1, keepdims=True)


def proximal_descent(
    start: Array,
    descend: Callable[[Array], Array],
    penalty: Penalty,
    step: float,
    n_steps: int,
    *,
    accelerate: bool = True,
) -> Array:
    """Return the `(n_rows, n_atoms)` codes after `n_steps` of FISTA from `start`.

    Args:
        descend: returns `z - step * gradient(z)` as a new array.
        accelerate: without it, the steps are ISTA's.
    """
    codes = start.copy()
    ahead = start
    for index in range(n_steps):
        previous = codes
        codes = penalty.shrink(descend(ahead), step)
        ahead = np.subtract(codes, previous, out=previous)
        ahead *= index / (index + 3) if accelerate else 0.0
        ahead += codes
    return codes


def sparse_codes(
    inputs: Array,
    atoms: Array,
    penalty: Penalty,
    n_steps: int,
    *,
    start: Array | None = None,
    lipschitz: float | None = None,
    accelerate: bool = True,
) -> Array:
    """Minimise `|code @ atoms - input|^2 + penalty(code)` for each row of `inputs`.

    The number of steps is fixed, so that a row's code does not depend on the rows beside it.

    Args:
        inputs: `(n_rows, d)`.
        atoms: `(n_atoms, d)`.
        start: `(n_rows, n_atoms)`, the shape of the result. By default, zeros.
        lipschitz: a bound on the loss's curvature. By default, the exact one.
        accelerate: take FISTA's steps, and not ISTA's.
    """
    codes = np.zeros((len(inputs), len(atoms)), inputs.dtype) if start is None else start.copy()
    if not atoms.any():
        return np.zeros_like(codes)
    step = 1 / (lipschitz or 2 * squared_spectral_norm(atoms))
    pull = (2 * step * atoms.T).astype(inputs.dtype)
    keep = (np.eye(len(atoms)) - 2 * step * atoms @ atoms.T).astype(inputs.dtype)

    def solve(block: Array, offset: Array) -> Array:
        def descend(points: Array) -> Array:
            moved = points @ keep
            moved += offset
            return moved

        return proximal_descent(block, descend, penalty, step, n_steps, accelerate=accelerate)

    for first in range(0, len(inputs), ROWS_PER_BLOCK):
        rows = slice(first, first + ROWS_PER_BLOCK)
        codes[rows] = solve(codes[rows], inputs[rows] @ pull)
    return codes


def squared_spectral_norm(matrix: Array) -> float:
    """Return the square of a matrix's largest singular value, or 0 if it is empty."""
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return float(np.linalg.eigvalsh(gram).max(initial=0.0))
