"""Fixed features of low-dimensional states, which the value track's learners share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from sparse_baselines.setting_checks import check_positive
from sparse_envs.arguments import check_count

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class UnitBox:
    """The affine map that takes the bounding box of some states to the unit cube.

    Attributes:
        low, span: `(n_obs,)`, the box's lowest corner and its sides.
    """

    low: Floats
    span: Floats

    @classmethod
    def around(cls, states: Floats) -> "UnitBox":
        """Return the map for `(n_states, n_obs)` states. A constant coordinate gets a side of 1."""
        span = np.ptp(states, axis=0)
        return cls(states.min(axis=0), np.where(span > 0, span, 1.0))

    def __call__(self, states: Floats) -> Floats:
        return (states - self.low) / self.span


@dataclass(frozen=True)
class RadialBasis:
    """Gaussian bumps in the unit box, normalised to sum to 1 at every state.

    It maps `(n_states, n_obs)` states to `(n_states, n_centres)` features.

    Attributes:
        centres: `(n_centres, n_obs)`, in the box's coordinates, as is the bumps' `deviation`.
    """

    box: UnitBox
    centres: Floats
    deviation: float

    @classmethod
    def covering(cls, states: Floats, n_centres: int, width: float) -> "RadialBasis":
        """Put each centre on the state farthest from those before it.

        Args:
            states: `(n_states, n_obs)`.
            n_centres: the most centres, from 1 to 2,000.
            width: the bumps' deviation, as a multiple of the largest gap from a state to a centre.

        Raises:
            ValueError: if `n_centres` is out of range, or `width` is not above 0.
        """
        check_count("n_centres", n_centres, 1, 2_000)
        check_positive("width", width)
        box = UnitBox.around(states)
        points = box(states)
        gaps = np.full(len(points), np.inf)
        chosen: list[int] = []
        while len(chosen) < n_centres and gaps.any():
            chosen.append(int(gaps.argmax()))
            spacing = gaps[chosen[-1]]
            gaps = np.minimum(gaps, cdist(points[chosen[-1:]], points)[0])
        return cls(box, points[chosen], width * min(spacing, 1.0))

    def __call__(self, states: Floats) -> Floats:
        exponents = cdist(self.box(states), self.centres, "sqeuclidean") / (-2 * self.deviation**2)
        # Without the floor, far tails become subnormal numbers, which slow every later product.
        return softmax(np.maximum(exponents, exponents.max(axis=1, keepdims=True) - 30), axis=1)

    def regress(self, states: Floats, targets: Floats, ridge: float) -> Floats:
        """Return the `(n_centres, ...)` ridge weights from the features of `states` to their `targets`."""
        features = self(states)
        return np.linalg.solve(
            features.T @ features + ridge * np.eye(len(self.centres)), features.T @ targets
        )
