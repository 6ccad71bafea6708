"""SCoPE: supervised sparse coding for policy evaluation.

From Le, Kumaraswamy and White, "Learning Sparse Representations in Reinforcement Learning with Sparse
Coding". The paper does not say how a new state gets its code; each learner here is one reading. All three
take the fields of `Settings` as keyword arguments.
"""

from typing import Any

from sparse_baselines._shared.values import collect_returns
from sparse_baselines.scope.readings import Reading, choose_beta, on_radial_basis, on_raw_states, with_encoder
from sparse_baselines.scope.settings import Settings
from sparse_harness import Model, Problem

__all__ = ["Settings", "learn", "learn_encoder", "learn_literal"]


def learn(problem: Problem, **settings: Any) -> Model:
    """SCoPE on radial basis features; a new state is coded by lasso against the dictionary."""
    settings.setdefault("width", 1.0)
    return _learn(problem, on_radial_basis, Settings(**settings))


def learn_encoder(problem: Problem, **settings: Any) -> Model:
    """SCoPE on raw states; a new state is coded by a regression from radial basis features to the codes."""
    return _learn(problem, with_encoder, Settings(**settings))


def learn_literal(problem: Problem, **settings: Any) -> Model:
    """SCoPE on raw states; a new state is coded by lasso against the dictionary."""
    return _learn(problem, on_raw_states, Settings(**settings))


def _learn(problem: Problem, reading: Reading, settings: Settings) -> Model:
    data = collect_returns(problem)
    beta = choose_beta(reading, data, settings, problem.seed) if settings.beta == "cv" else settings.beta
    fit = reading(data, settings, beta, problem.seed)
    for value in fit.values:
        problem.log(objective=value, beta=beta)
    return Model(fit.decode)
