"""Fits a sparse linear model to features."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Dynamics
from sparse_harness.numeric import finite_array, same_length, sums_to_one
from sparse_harness.tracks.recovery.fitting.canonical import PRUNED_BELOW, split

MIN_STANDARD_ERRORS = 5.0
# The most that the chance may be of noise passing as an entry, anywhere in one model.
FALSE_EDGE_CHANCE = 1e-4
# In no direction is more of the features' variance than this taken for noise, so that some always remains.
_MAX_NOISE_SHARE = 0.95


def fit_dynamics(features: ArrayLike, inputs: ArrayLike, next_features: ArrayLike) -> Dynamics:
    """Fit `f' = M_s f + M_a u + b` by least squares, keeping only the entries that the data supports.

    Each row drops its weakest entry and is refitted, until every entry is over both 0.02 and 5 standard
    errors. A model of over 174 entries needs a little more than 5, so that Gaussian noise passes as an entry
    in at most one model of 10,000. Sizes are taken with features at unit variance and inputs at most 1.
    Where the inputs always sum to 1 the bias is part of `M_a`, and `b` is zero. A model is sparsest about
    the latents' true origin, so do not centre the features first.

    Args:
        features, next_features: `(N, n_features)`, before and after each step.
        inputs: `(N, n_inputs)`.

    Raises:
        ValueError: for arrays that are empty, not finite, or of unlike shapes.
    """
    f = finite_array("features", features, 2)
    u = finite_array("inputs", inputs, 2)
    g = finite_array("next_features", next_features, 2)
    same_length(features=f, inputs=u, next_features=g)
    if f.shape != g.shape or not len(f):
        raise ValueError(f"features has shape {f.shape} and next_features {g.shape}. Use one, with rows.")
    return Moments.of(f, u, g).sparse_fit()


@dataclass(frozen=True, kw_only=True)
class Moments:
    """All that least squares needs of some steps: the mean products of `x = [f, u, 1]` and of `f'`.

    Attributes:
        gram: `(n_columns, n_columns)`, of `x` with itself.
        cross: `(n_features, n_columns)`, of `f'` with `x`.
        power: `(n_features,)`, of each `f'` with itself.
        units: `(n_columns,)`, the deviation of each feature, and the largest size of each input.
    """

    gram: Array
    cross: Array
    power: Array
    units: Array
    n_rows: int

    @classmethod
    def of(cls, features: Array, inputs: Array, next_features: Array) -> "Moments":
        """Summarise at least one step, given as for `fit_dynamics`."""
        n_rows = len(features)
        blocks = features, inputs, np.full((n_rows, 1), float(not sums_to_one(inputs)))
        deviations = np.maximum(_deviations(features), _deviations(next_features))
        units = np.concatenate([deviations, abs(inputs).max(axis=0), [1.0]])
        return cls(
            gram=np.block([[one.T @ other for other in blocks] for one in blocks]) / n_rows,
            cross=np.hstack([next_features.T @ block for block in blocks]) / n_rows,
            power=np.einsum("ij,ij->j", next_features, next_features) / n_rows,
            units=np.where(units > 0, units, 1.0),
            n_rows=n_rows,
        )

    def without_noise(self, covariance: Array) -> "Moments":
        """Take out of `f` an error with this `covariance`, which would shrink and blur the state matrix."""
        n = len(covariance)
        gram, sizes = unit_gram(self.gram)
        scale = np.outer(sizes[:n], sizes[:n])
        # Measured against the part of the features that the inputs and the bias do not explain.
        root = np.linalg.cholesky(gram[::-1, ::-1])[::-1, ::-1][:n, :n]
        shares, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariance / scale).T))
        directions = root @ axes
        corrected = self.gram.copy()
        corrected[:n, :n] -= directions * shares.clip(0, _MAX_NOISE_SHARE) @ directions.T * scale
        return replace(self, gram=corrected)

    def full_fit(self) -> Dynamics:
        """Return the least-squares model with every entry."""
        gram, sizes = unit_gram(self.gram)
        return split(np.linalg.solve(gram, (self.cross / sizes).T).T / sizes)

    def sparse_fit(self, n_errors: float | None = None) -> Dynamics:
        """Return the model of `fit_dynamics`, or one whose entries need only `n_errors` standard errors."""
        if n_errors is None:
            chance = FALSE_EDGE_CHANCE / 2 / (self.cross.size or 1)
            n_errors = max(MIN_STANDARD_ERRORS, -NormalDist().inv_cdf(chance))
        gram, sizes = unit_gram(self.gram)
        unit = self.units[: len(self.power)]
        targets = self.cross / sizes / unit[:, None]
        floor = PRUNED_BELOW * sizes / self.units
        inverse = invert(gram)
        weights = np.zeros(targets.shape)
        for row, target, power in zip(weights, targets, self.power / unit**2, strict=True):
            fit = Regression(gram, target, np.arange(len(gram)), inverse)
            kept = supported_columns(fit, power, floor, self.n_rows, n_errors)
            unridged = self.gram[kept][:, kept] / np.outer(sizes[kept], sizes[kept])
            try:
                row[kept] = np.linalg.solve(unridged, target[kept])
            except np.linalg.LinAlgError:  # Collinear columns all stay if their weights are huge.
                row[kept] = np.linalg.lstsq(unridged, target[kept])[0]
        return split(weights * unit[:, None] / sizes)


def _deviations(features: Array) -> Array:
    """Return each column's deviation, 16 at a time, since `std` copies what it is given."""
    blocks = np.split(features, range(16, features.shape[1], 16), axis=1)
    return np.concatenate([block.std(axis=0) for block in blocks])


# The ridge lets collinear columns be inverted. The least worth of a column then removes all of them but one.
RIDGE = 1e-10
_MIN_WORTH = 1e-8
# With more columns than this, many go at once. One by one would take the fourth power of a model's size.
MAX_ONE_BY_ONE = 48


def unit_gram(gram: Array) -> tuple[Array, Array]:
    """Return a Gram matrix with its columns at unit size and the ridge added, and the sizes taken out."""
    sizes = np.sqrt(np.diag(gram))
    sizes = np.where(sizes > 0, sizes, 1.0)
    return gram / np.outer(sizes, sizes) + RIDGE * np.eye(len(gram)), sizes


class Regression:
    """A least-squares fit on a shrinking set of columns.

    Args:
        gram: `(n_columns, n_columns)`, from `unit_gram`.
        target: `(n_columns,)` mean products of the response with the columns.
        columns: the indices of the columns to start from.
        inverse: `invert` of their part of `gram`, where many regressions share it.

    Attributes:
        columns, weights: the columns that are left, and their weights.
        explained: the part of the response's mean square that they account for.
    """

    def __init__(self, gram: Array, target: Array, columns: IntArray, inverse: Array | None = None) -> None:
        self.gram = gram
        self.target = target
        self.columns = columns
        self._inverse = invert(gram[columns][:, columns]) if inverse is None else inverse
        self.weights = self._inverse @ target[columns]
        self.explained = float(self.weights @ target[columns])

    @property
    def variances(self) -> Array:
        """The variance of each weight, for one row of data with a residual variance of 1."""
        return abs(self._inverse.diagonal())

    @property
    def costs(self) -> Array:
        """The mean squared error that dropping each column alone would add."""
        return self.weights**2 / self.variances

    def without(self, places: IntArray) -> "Regression":
        """Return a new fit without the columns at these `places` in `columns`."""
        return Regression(self.gram, self.target, np.delete(self.columns, places))

    def drop(self, place: int) -> None:
        """Take out the column at one place in `columns`, and refit by an update of rank one."""
        others = np.arange(len(self.columns)) != place
        row = self._inverse[place, others]
        pivot = self._inverse[place, place]
        self.explained -= self.weights[place] ** 2 / pivot
        self.weights = self.weights[others] - row * (self.weights[place] / pivot)
        self._inverse = self._inverse[others][:, others] - row[:, None] * row / pivot
        self.columns = self.columns[others]


def supported_columns(fit: Regression, power: float, floor: Array, n_rows: int, n_errors: float) -> IntArray:
    """Drop the weakest column until every weight passes its floor and `n_errors` standard errors.

    Args:
        power: the response's mean square.
        floor: `(n_columns,)`, the least size of each column's weight.
        n_rows: the rows of data behind the fit.
    """
    while len(fit.columns):
        freedom = max(n_rows - len(fit.columns), 1)
        noise = max(n_errors**2 * (power - fit.explained) / freedom, _MIN_WORTH)
        needed = np.maximum(floor[fit.columns] ** 2, noise * fit.variances)
        strength = fit.weights**2 / needed
        if strength.min() >= 1:
            break
        if len(fit.columns) <= MAX_ONE_BY_ONE:
            fit.drop(int(strength.argmin()))
        else:
            weakest = np.argsort(strength)[
                : min(np.count_nonzero(strength < 1), len(strength) - MAX_ONE_BY_ONE)
            ]
            fit = _without_many(fit, weakest, noise)
    return fit.columns


def dropping_order(fit: Regression) -> tuple[IntArray, Array]:
    """Return the columns in the order in which they cost least to drop, and the error that each adds."""
    columns: list[int] = []
    costs: list[float] = []
    while len(fit.columns):
        cost = fit.costs
        n_dropped = 1 if len(cost) <= MAX_ONE_BY_ONE else len(cost) // 2
        places = np.argsort(cost)[:n_dropped]
        columns.extend(fit.columns[places])
        costs.extend(cost[places])
        if n_dropped == 1:
            fit.drop(places[0])
        else:
            fit = fit.without(places)
    return np.array(columns, dtype=np.int64), np.array(costs)


def _without_many(fit: Regression, places: IntArray, noise: float) -> Regression:
    """Drop the first of `places`, as many as cost about the same together as alone, give or take `noise`.

    Each of two collinear columns is worthless beside the other, but they must not both go.
    """
    costs = fit.costs[places]
    n_dropped = len(places)
    while True:
        smaller = fit.without(places[:n_dropped])
        if n_dropped == 1 or fit.explained - smaller.explained <= 2 * costs[:n_dropped].sum() + noise:
            return smaller
        n_dropped //= 2


def invert(gram: Array) -> Array:
    """Invert by Cholesky's factor, which unlike `inv` stays symmetric where columns are collinear."""
    from scipy.linalg.lapack import dpotrf, dpotri  # A learner that fits nothing loads no SciPy.

    if not gram.size:
        return gram
    lower = dpotri(dpotrf(gram, lower=True)[0], lower=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse
