"""Three ways to fit SCoPE and give a new state its code."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparse_baselines.episode_returns import Returns
from sparse_baselines.scope.codes import sparse_codes
from sparse_baselines.scope.objective import Factors, Objective
from sparse_baselines.scope.optimiser import descent, random_start
from sparse_baselines.scope.settings import Settings
from sparse_baselines.state_features import Floats, RadialBasis, UnitBox

ENCODER_RIDGE = 0.5


class Fit(NamedTuple):
    """The map from new states to codes, the training factors, and the objective after each round."""

    decode: Callable[[Floats], Floats]
    factors: Factors
    values: list[float]


# A reading of the paper takes the data, the settings, the weight `beta` and a seed. One that codes by lasso
# raises a ValueError under `reconstruct=False`.
Reading = Callable[[Returns, Settings, float, int], Fit]


def on_raw_states(data: Returns, settings: Settings, beta: float, seed: int) -> Fit:
    """Fit to the states in their unit box, and code a new state by lasso. See `Reading`."""
    return _with_lasso(UnitBox.around(data.states), data, settings, beta, seed)


def on_radial_basis(data: Returns, settings: Settings, beta: float, seed: int) -> Fit:
    """Fit to radial basis features of unit length, and code a new state by lasso. See `Reading`."""
    basis = RadialBasis.covering(data.states, settings.n_centres, settings.width)

    def unit_features(states: Floats) -> Floats:
        features = basis(states)
        return features / np.linalg.norm(features, axis=1, keepdims=True)

    return _with_lasso(unit_features, data, settings, beta, seed)


def with_encoder(data: Returns, settings: Settings, beta: float, seed: int) -> Fit:
    """Fit to the states in their unit box, and code a new state by a ridge regression. See `Reading`."""
    basis = RadialBasis.covering(data.states, settings.n_centres, settings.width)
    factors, values = _minimise(basis.box(data.states), data, settings, beta, seed)
    coefficients = basis.regress(data.states, factors.codes, ENCODER_RIDGE)
    return Fit(lambda states: basis(states) @ coefficients, factors, values)


def build_objective(inputs: Floats, data: Returns, settings: Settings, beta: float) -> Objective:
    """Return the objective that `settings` and `beta` ask for, on the `(n_steps, d)` inputs of `data`."""
    targets = {"return": data.returns, "bellman": data.rewards, "none": np.zeros(len(inputs))}[settings.loss]
    return Objective(
        inputs if settings.reconstruct else inputs[:, :0],
        targets,
        beta,
        settings.penalty,
        data.discounts if settings.loss == "bellman" else None,
    )


def _with_lasso(
    to_inputs: Callable[[Floats], Floats], data: Returns, settings: Settings, beta: float, seed: int
) -> Fit:
    if not settings.reconstruct:
        raise ValueError("reconstruct=False leaves no dictionary to code new states with. Use scope-encoder.")
    factors, values = _minimise(to_inputs(data.states), data, settings, beta, seed)
    dictionary = factors.dictionary
    penalty = settings.penalty
    n_steps = settings.n_lasso_steps
    return Fit(lambda states: sparse_codes(to_inputs(states), dictionary, penalty, n_steps), factors, values)


def _minimise(
    inputs: Floats, data: Returns, settings: Settings, beta: float, seed: int
) -> tuple[Factors, list[float]]:
    # Single precision halves the cost of the steps on the codes. The objective is still checked in double.
    objective = build_objective(inputs.astype(np.float32), data, settings, beta)
    factors = random_start(objective, settings.n_atoms, np.random.default_rng(seed))
    values = []
    for latest, value in islice(descent(objective, factors), settings.n_rounds + 1):
        factors = latest
        values.append(value)
    return factors, values
