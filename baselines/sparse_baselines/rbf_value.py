"""The control for SCoPE: radial basis features, given the same extra returns and no sparse coding.

SCoPE's features have seen the returns of the learner's 5,000 steps, and tile coding's have not. This learner
spends those returns on one ridge regression, and offers its value estimate beside the features themselves.
"""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.values import RadialBasis, collect_returns
from sparse_harness import Model, Problem

RIDGE = 0.1
# A large feature is cheap under the scorer's ridge, which then shrinks towards the estimate and not to zero.
ESTIMATE_SCALE = 3.0


def learn(problem: Problem, *, n_centres: int = 200, width: float = 0.7) -> Model:
    """Radial basis features, and a value estimate fitted on the learner's own returns."""
    data = collect_returns(problem)
    basis = RadialBasis.covering(data.states, n_centres, width)
    weights = ESTIMATE_SCALE * basis.regress(data.states, data.returns, RIDGE)

    def decode(states: Array) -> Array:
        features = basis(states)
        return np.column_stack([features @ weights, features])

    return Model(decode)
