"""Fits the linear model of white features, with its standard errors, and shows it in other bases."""

from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array, IntArray, invertible_gram, refit_on_support, regress
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_covariance

# At unit variance, an entry below this size explains under a thousandth of a feature, and counts as zero.
MIN_ENTRY = 0.03
MIN_EIGENVALUE = 1e-4

# A residual variance that is only rounding, for features of unit variance.
EXACT = 1e-10


@dataclass(frozen=True)
class System:
    """`z' = state_matrix z + action_matrix u + noise`, where the covariance of `z` is the identity.

    A basis is an `(n, n)` array of unit rows, so that its features `basis @ z` have unit variance.

    Attributes:
        state_matrix, action_matrix: `(n, n)` and `(n, n_inputs)`.
        noise: `(n, n)` covariance of the residuals.
        gram: `(n + n_inputs, n + n_inputs)` second moments of `[z, u]`.
        spread: of that shape, the covariance of a row's estimates for each unit of its noise's variance.
        min_entry: the size below which an entry counts as zero however well it is measured.
    """

    state_matrix: Array
    action_matrix: Array
    noise: Array
    gram: Array
    spread: Array
    min_entry: float

    @property
    def size(self) -> int:
        """The number of features, `n`."""
        return len(self.state_matrix)

    @property
    def is_scalar(self) -> bool:
        """Whether the state matrix is a multiple of the identity, and so the same in every basis."""
        n = self.size
        matrix, limits = self.in_basis(np.eye(n))
        return bool((abs(matrix[:, :n] - np.trace(matrix) / n * np.eye(n)) < limits[:, :n]).all())

    def in_basis(self, basis: Array) -> tuple[Array, Array]:
        """Return `[M_s | M_a]` in a basis, and for each entry the size below which it counts as zero.

        Both have the shape `(n, n + n_inputs)`.
        """
        n = self.size
        inverse = np.linalg.inv(basis)
        matrix = basis @ np.hstack([self.state_matrix @ inverse, self.action_matrix])
        spreads = np.append((self.spread[:n, :n] @ inverse * inverse).sum(axis=0), self.spread.diagonal()[n:])
        return matrix, zero_limits(basis, self.noise, spreads, self.min_entry)

    def refit(self, basis: Array) -> tuple[Array, float]:
        """Return `[M_s | M_a]` in a basis, refitted on its support, and the squared error added in `z`."""
        matrix, limits = self.in_basis(basis)
        n = self.size
        gram = self.gram.copy()
        gram[:n] = basis @ gram[:n]
        gram[:, :n] = gram[:, :n] @ basis.T
        sparse = refit_on_support(gram, matrix @ gram, abs(matrix) >= limits)
        error = np.linalg.solve(basis, matrix - sparse)
        return sparse, float((error @ gram * error).sum())

    def cost(self, basis: Array) -> float:
        """Return the number of entries in a basis, plus a price for what the dropped ones predicted.

        That price is paid in `z`. Nearly collinear features could otherwise hide any model in small entries.
        The cost of an ill-conditioned basis is infinite.
        """
        if not is_well_conditioned(basis):
            return np.inf
        sparse, error = self.refit(basis)
        return np.count_nonzero(sparse) + error / self.min_entry**2


def zero_limits(rows: Array, noise: Array, spreads: Array, min_entry: float) -> Array:
    """Return the `(n_rows, n_columns)` sizes below which an entry counts as zero.

    Args:
        rows: `(n_rows, n)` of unit length.
        noise: `(n, n)` covariance of the residuals.
        spreads: `(n_columns,)` variance of each column's estimates, for each unit of the noise's variance.
        min_entry: the least limit.
    """
    variances = np.outer((rows @ noise * rows).sum(axis=1), spreads)
    return np.maximum(chance_limit(len(noise) * len(spreads)) * np.sqrt(abs(variances)), min_entry)


def chance_limit(n_estimates: int) -> float:
    """Return the standard errors that noise seldom reaches in any of this many estimates.

    The largest of them lies near `sqrt(2 log n_estimates)`, and the rest is a margin for the search's choice.

    >>> round(chance_limit(8), 1), round(chance_limit(7500), 1)
    (3.5, 5.7)
    """
    return float(np.sqrt(2 * np.log(max(n_estimates, 1))) + 1.5)


def is_well_conditioned(basis: Array) -> bool:
    """Whether an `(n, n)` basis is finite, and far enough from singular for small entries to mean much."""
    return bool(np.isfinite(basis).all() and np.linalg.eigvalsh(basis @ basis.T)[0] > MIN_EIGENVALUE)


def are_alike(basis: Array, other: Array) -> bool:
    """Whether two `(n, n)` bases have nearly the same rows, apart from their order and signs."""
    return bool(abs(basis @ other.T).max(axis=1).min() > 0.99)


def count_latents(white: Steps) -> int:
    """Return how many principal axes to keep: up to the last that the step before predicts, or else all.

    Args:
        white: steps in whitened principal components, the strongest first.
    """
    x = np.hstack([white.before, white.inputs, np.ones((len(white.inputs), 1))])
    n_rows, n_columns = x.shape
    explained = white.after.var(axis=0) - regress(x, white.after)[1].var(axis=0)
    chance = (n_columns + 6 * np.sqrt(2 * n_columns) + 10) / n_rows
    return int(len(explained) - (explained > chance)[::-1].argmax())


def fit_system(steps: Steps, min_entry: float) -> tuple[System, Array]:
    """Return the linear system of `steps`, and its `(n_steps, n)` residuals.

    Args:
        steps: in white features.
        min_entry: the size below which an entry counts as zero, however well it is measured.
    """
    n = steps.before.shape[1]
    inputs = steps.inputs
    change = steps.after - steps.before
    effects, residuals = regress(inputs, change)
    x = np.hstack([steps.before, inputs])
    if np.mean(residuals**2) < EXACT:  # Tried first, since play can make inputs and features collinear.
        return _system(np.vstack([np.eye(n), effects]), x, residuals, min_entry), residuals
    weights, residuals = regress(x, steps.after)
    if not _is_autocorrelated(residuals, steps.continued):
        return _system(weights, x, residuals, min_entry), residuals
    # The step before predicts the features, and is independent of the noise in observing them.
    rows = steps.continued
    noise = regress(np.hstack([x[rows - 1], x[rows, n:]]), steps.before[rows])[1]
    predicted = np.hstack([steps.before[rows] - noise, x[rows, n:]])
    weights = regress(predicted, steps.after[rows])[0]
    residuals = steps.after - x @ weights
    return _system(weights, predicted, residuals, min_entry), residuals


def _system(weights: Array, x: Array, residuals: Array, min_entry: float) -> System:
    n = weights.shape[1]
    gram = invertible_gram(x)
    noise = residuals.T @ residuals / len(residuals)
    return System(weights[:n].T, weights[n:].T, noise, gram / len(x), np.linalg.inv(gram), min_entry)


def _is_autocorrelated(residuals: Array, continued: IntArray) -> bool:
    """Whether a residual predicts the next one, as it does when noise in an observation enters both."""
    n = residuals.shape[1]
    n_pairs = len(continued)
    if n_pairs < 20 * n:
        return False
    white = residuals @ whiten_covariance(residuals.T @ residuals / len(residuals) + EXACT * np.eye(n)).T
    correlations = white[continued].T @ white[continued - 1] / n_pairs
    return bool(np.linalg.norm(correlations, 2) > (2 * np.sqrt(n) + 3) / np.sqrt(n_pairs))
