"""If each action moves one latent, the actions' effects are the columns of the encoder."""

import numpy as np

from sparse_baselines._shared.resting_point import about_starts, episode_starts
from sparse_baselines._shared.standard import standardise
from sparse_baselines._shared.steps import fit_observation_model
from sparse_harness import Model, Problem, Unsupported


def learn(problem: Problem) -> Model:
    """The closed form for one latent an action: D = pinv(W_a).

    Raises:
        Unsupported: if the problem has no inputs, or they never vary.
    """
    if not problem.n_inputs:
        raise Unsupported("There are no inputs whose effects could be inverted.")
    observed = problem.collect()
    standard, data = about_starts(*standardise(observed), episode_starts(observed))
    if not data.inputs.size:
        raise Unsupported("The inputs never vary, so they have no effects that could be inverted.")
    effects = fit_observation_model(data.observations, data.inputs, data.next_observations).action_weights
    return Model(standard.decoder(np.linalg.pinv(effects, rcond=1e-8)))
