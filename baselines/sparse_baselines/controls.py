"""Learners that unmix nothing. A task on which one of them succeeds measures nothing."""

import numpy as np

from sparse_baselines.observation_model import principal_axes
from sparse_baselines.steps import step_numbers
from sparse_harness import Model, Problem


def raw(problem: Problem) -> Model:
    """Control: the observations as they are."""
    problem.collect()
    return Model(np.eye(problem.n_obs))


def random_rotation(problem: Problem) -> Model:
    """Control: a random orthogonal view of the observations."""
    problem.collect()
    gaussian = np.random.default_rng(problem.seed).standard_normal((problem.n_obs, problem.n_obs))
    q, r = np.linalg.qr(gaussian)
    return Model((q * np.sign(np.diag(r)))[: problem.n_latents])


def pca(problem: Problem) -> Model:
    """Control: the principal components of the observations."""
    return Model(principal_axes(problem.collect(), problem.n_latents))


def step_counter(problem: Problem) -> Model:
    """Control: one feature, the best linear guess of the time step, which correlates with every counter."""
    data = problem.collect()
    time = step_numbers(data.episodes)
    centred = data.observations - data.observations.mean(axis=0)
    return Model(np.linalg.lstsq(centred, time - time.mean(), rcond=1e-10)[0][None])


def no_change(problem: Problem) -> Model:
    """Control: the observations, with the very sparse claim that nothing ever changes."""
    identity = np.eye(problem.n_obs)
    return Model(identity, state_matrix=identity, action_matrix=np.zeros((problem.n_obs, problem.n_inputs)))
