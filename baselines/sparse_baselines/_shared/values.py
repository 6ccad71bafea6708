"""What the value track's learners share: sample returns, and fixed features of low-dimensional states."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sparse_baselines._shared.arrays import Array
from sparse_envs import check_count, check_number
from sparse_harness import Problem, Unsupported


class Returns(NamedTuple):
    """Steps of whole episodes. Rewards and returns are in units of the returns' deviation.

    Attributes:
        states: `(n_steps, n_obs)`. The others are `(n_steps,)`.
        discounts: the factor on the next row's return, which is 0 where an episode ends.
        episodes: ids that count from 0.
    """

    states: Array
    rewards: Array
    returns: Array
    discounts: Array
    episodes: NDArray[np.int64]

    def take(self, rows: NDArray[np.bool_]) -> "Returns":
        """Return the steps that the `(n_steps,)` mask `rows` marks."""
        return Returns(*(column[rows] for column in self))  # type: ignore[arg-type]


def collect_returns(problem: Problem) -> Returns:
    """Spend the budget, and keep the episodes that terminated: the others' returns are unknown.

    Raises:
        Unsupported: if no episode terminated.
    """
    data = problem.collect()
    whole = np.isin(data.episodes, data.episodes[data.terminated])
    if not whole.any():
        raise Unsupported("No episode terminated, so there are no returns to learn from.")
    rewards = data.rewards[whole]
    last = data.terminated[whole]
    discounts = problem.discount * ~last
    returns = rewards.astype(np.float64)
    for row in reversed(range(len(returns) - 1)):
        returns[row] += discounts[row] * returns[row + 1]
    unit = returns.std() or 1.0
    return Returns(data.observations[whole], rewards / unit, returns / unit, discounts, last.cumsum() - last)


@dataclass(frozen=True)
class UnitBox:
    """The affine map that takes the bounding box of some states to the unit cube.

    Attributes:
        low, span: `(n_obs,)`, the box's lowest corner and its sides.
    """

    low: Array
    span: Array

    @classmethod
    def around(cls, states: Array) -> "UnitBox":
        """Return the map for `(n_states, n_obs)` states. A constant coordinate gets a side of 1."""
        span = np.ptp(states, axis=0)
        return cls(states.min(axis=0), np.where(span > 0, span, 1.0))

    def __call__(self, states: Array) -> Array:
        return (states - self.low) / self.span


@dataclass(frozen=True)
class RadialBasis:
    """Gaussian bumps in the unit box, normalised to sum to 1 at every state.

    It maps `(n_states, n_obs)` states to `(n_states, n_centres)` features.

    Attributes:
        centres: `(n_centres, n_obs)`, in the box's coordinates, as is the bumps' `deviation`.
    """

    box: UnitBox
    centres: Array
    deviation: float

    @classmethod
    def covering(cls, states: Array, n_centres: int, width: float) -> "RadialBasis":
        """Put each centre on the state farthest from those before it.

        Args:
            states: `(n_states, n_obs)`.
            n_centres: the most centres, from 1 to 2,000.
            width: the bumps' deviation, as a multiple of the largest gap from a state to a centre.

        Raises:
            ValueError: if `n_centres` is out of range, or `width` is not above 0.
        """
        check_count("n_centres", n_centres, 1, 2_000)
        check_number("width", width, 1e-9, 10**9)
        box = UnitBox.around(states)
        points = box(states)
        gaps = np.full(len(points), np.inf)
        chosen: list[int] = []
        while len(chosen) < n_centres and gaps.any():
            chosen.append(int(gaps.argmax()))
            spacing = gaps[chosen[-1]]
            gaps = np.minimum(gaps, cdist(points[chosen[-1:]], points)[0])
        return cls(box, points[chosen], width * min(spacing, 1.0))

    def __call__(self, states: Array) -> Array:
        exponents = cdist(self.box(states), self.centres, "sqeuclidean") / (-2 * self.deviation**2)
        # Without the floor, far tails become subnormal numbers, which slow every later product.
        return softmax(np.maximum(exponents, exponents.max(axis=1, keepdims=True) - 30), axis=1)

    def regress(self, states: Array, targets: Array, ridge: float) -> Array:
        """Return the `(n_centres, ...)` ridge weights from the features of `states` to their `targets`."""
        features = self(states)
        return np.linalg.solve(
            features.T @ features + ridge * np.eye(len(self.centres)), features.T @ targets
        )
