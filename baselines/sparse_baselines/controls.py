"""Learners that unmix nothing. A task on which one of them succeeds measures nothing."""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.steps import principal_axes, step_numbers
from sparse_baselines._shared.whitening import is_wide, reduce
from sparse_harness import Model, Problem

# The features that a control keeps of wide observations, where nothing else sets their number.
N_KEPT = 64


def raw(problem: Problem) -> Model:
    """Control: the observations as they are."""
    problem.collect()
    return Model(_raw_decoder(problem))


def random_rotation(problem: Problem) -> Model:
    """Control: a random orthogonal view of the observations."""
    problem.collect()
    rng = np.random.default_rng(problem.seed)
    if is_wide(problem.observation_shape):
        return Model(np.linalg.qr(rng.standard_normal((problem.n_obs, problem.n_latents or N_KEPT)))[0].T)
    gaussian = rng.standard_normal((problem.n_obs, problem.n_obs))
    q, r = np.linalg.qr(gaussian)
    return Model((q * np.sign(np.diag(r)))[: problem.n_latents])


def pca(problem: Problem) -> Model:
    """Control: the principal components of the observations."""
    reduction = reduce(problem.collect(), problem.n_latents)
    return Model(reduction.widen(principal_axes(reduction.data, problem.n_latents)))


def step_counter(problem: Problem) -> Model:
    """Control: one feature, the best linear guess of the time step, which correlates with every counter."""
    reduction = reduce(problem.collect())
    data = reduction.data
    time = step_numbers(data.episodes)
    centred = data.observations - data.observations.mean(axis=0)
    return Model(reduction.widen(np.linalg.lstsq(centred, time - time.mean(), rcond=1e-10)[0][None]))


def no_change(problem: Problem) -> Model:
    """Control: the observations, with the very sparse claim that nothing ever changes."""
    decoder = _raw_decoder(problem)
    n_features = len(decoder)
    return Model(
        decoder, state_matrix=np.eye(n_features), action_matrix=np.zeros((n_features, problem.n_inputs))
    )


def _raw_decoder(problem: Problem) -> Array:
    """Return the identity. Wide observations are too many to score, so they get a random few of its rows."""
    if not is_wide(problem.observation_shape):
        return np.eye(problem.n_obs)
    kept = np.random.default_rng(problem.seed).choice(problem.n_obs, N_KEPT, replace=False)
    return (np.sort(kept)[:, None] == np.arange(problem.n_obs)).astype(np.float64)
