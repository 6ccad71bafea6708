"""Backward elimination in one least-squares regression, from the mean products of its columns."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from sparse_envs.arrays import Array, IntArray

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
    if not gram.size:
        return gram
    lower = dpotri(dpotrf(gram, lower=True)[0], lower=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse
