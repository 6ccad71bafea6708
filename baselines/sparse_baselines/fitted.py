"""The model of a learner that finds a linear decoder, and leaves the graph to the harness."""

from sparse_baselines.reduction import project
from sparse_envs.arrays import Array
from sparse_harness import Model, Transitions, fit_dynamics


def fitted_model(decoder: Array, data: Transitions) -> Model:
    """Return the `(n_features, n_obs)` decoder with the matrices that `fit_dynamics` finds on `data`.

    They are there for the caller to read. In a score, the harness fits and prunes its own.
    """
    before = project(data.observations, decoder)
    after = project(data.next_observations, decoder)
    return Model(decoder, **fit_dynamics(before, data.inputs, after)._asdict(), refit=True)
