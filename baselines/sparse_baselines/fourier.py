"""The Fourier basis of Konidaris, Osentoski and Thomas: cosines over the unit box."""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.values import UnitBox
from sparse_envs import check_count
from sparse_harness import Model, Problem, Unsupported

DEFAULT_FEATURES = 256
MAX_FEATURES = 4_096


def learn(problem: Problem, *, order: int | None = None) -> Model:
    """`cos(pi c . x)` for every vector `c` of integers from 0 to `order`.

    Args:
        order: by default the highest with at most 256 features: 15 in two dimensions, 3 in four.

    Raises:
        ValueError: if `order` is not a whole number from 1 to 4,095.
        Unsupported: if there would be over 4,096 features.
    """
    if order is None:
        order = max(1, int(DEFAULT_FEATURES ** (1 / problem.n_obs) + 1e-9) - 1)
    check_count("order", order, 1, MAX_FEATURES - 1)
    if (order + 1) ** problem.n_obs > MAX_FEATURES:
        raise Unsupported(
            f"Order {order} in {problem.n_obs} dimensions has more than {MAX_FEATURES:,} features. "
            "Use a lower order or fewer dimensions."
        )
    box = UnitBox.around(problem.collect().observations)
    frequencies = np.indices((order + 1,) * problem.n_obs).reshape(problem.n_obs, -1)
    # Smaller features cost more under a ridge penalty, which then prefers smooth values.
    sizes = 1 / np.maximum(np.linalg.norm(frequencies, axis=0), 1.0)

    def decode(states: Array) -> Array:
        return sizes * np.cos(np.pi * box(states) @ frequencies)

    return Model(decode)
