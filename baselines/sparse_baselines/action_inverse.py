"""If each action moves one latent, the actions' effects are the columns of the encoder."""

import numpy as np

from sparse_baselines.observation_model import fit_observation_model
from sparse_baselines.reduction import reduce
from sparse_harness import Model, Problem, Unsupported


def learn(problem: Problem) -> Model:
    """The closed form for one latent an action: D = pinv(W_a).

    Raises:
        Unsupported: if the problem has no inputs.
    """
    if not problem.n_inputs:
        raise Unsupported("There are no inputs whose effects could be inverted.")
    reduction = reduce(problem.collect())
    data = reduction.data
    fitted = fit_observation_model(data.observations, data.inputs, data.next_observations)
    # An action that was never taken has no estimated effect, and gets no feature.
    taken = data.inputs.any(axis=0)
    return Model(reduction.widen(np.linalg.pinv(fitted.action_weights[:, taken], rcond=1e-8)))
