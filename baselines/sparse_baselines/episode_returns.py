"""Sample returns of the episodes that a learner saw to their end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparse_baselines.state_features import Floats
from sparse_harness import Problem, Unsupported


class Returns(NamedTuple):
    """Steps of whole episodes. Rewards and returns are in units of the returns' deviation.

    Attributes:
        states: `(n_steps, n_obs)`. The others are `(n_steps,)`.
        discounts: the factor on the next row's return, which is 0 where an episode ends.
        episodes: ids that count from 0.
    """

    states: Floats
    rewards: Floats
    returns: Floats
    discounts: Floats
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
