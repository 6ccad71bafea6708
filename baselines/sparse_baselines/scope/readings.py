"""Three ways to fit SCoPE and give a new state its code, and the cross-validation of its weight `beta`."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.values import RadialBasis, Returns, UnitBox
from sparse_baselines.scope.codes import sparse_codes
from sparse_baselines.scope.objective import Factors, Objective, descent, random_start
from sparse_baselines.scope.settings import Settings
from sparse_harness import Unsupported

ENCODER_RIDGE = 0.5

N_FOLDS = 5
# The paper's grid also holds 0, at which the objective has no minimum.
BETAS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
RELATIVE_RIDGE = 0.1


class Fit(NamedTuple):
    """The map from new states to codes, the training factors, and the objective after each round."""

    decode: Callable[[Array], Array]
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

    def unit_features(states: Array) -> Array:
        features = basis(states)
        return features / np.linalg.norm(features, axis=1, keepdims=True)

    return _with_lasso(unit_features, data, settings, beta, seed)


def with_encoder(data: Returns, settings: Settings, beta: float, seed: int) -> Fit:
    """Fit to the states in their unit box, and code a new state by a ridge regression. See `Reading`."""
    basis = RadialBasis.covering(data.states, settings.n_centres, settings.width)
    factors, values = _minimise(basis.box(data.states), data, settings, beta, seed)
    coefficients = basis.regress(data.states, factors.codes, ENCODER_RIDGE)
    return Fit(lambda states: basis(states) @ coefficients, factors, values)


def build_objective(inputs: Array, data: Returns, settings: Settings, beta: float) -> Objective:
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
    to_inputs: Callable[[Array], Array], data: Returns, settings: Settings, beta: float, seed: int
) -> Fit:
    if not settings.reconstruct:
        raise ValueError("reconstruct=False leaves no dictionary to code new states with. Use scope-encoder.")
    factors, values = _minimise(to_inputs(data.states), data, settings, beta, seed)
    dictionary = factors.dictionary
    penalty = settings.penalty
    n_steps = settings.n_lasso_steps
    return Fit(lambda states: sparse_codes(to_inputs(states), dictionary, penalty, n_steps), factors, values)


def _minimise(
    inputs: Array, data: Returns, settings: Settings, beta: float, seed: int
) -> tuple[Factors, list[float]]:
    # Single precision halves the cost of the steps on the codes. The objective is still checked in double.
    objective = build_objective(inputs.astype(np.float32), data, settings, beta)
    factors = random_start(objective, settings.n_atoms, np.random.default_rng(seed))
    values = []
    for latest, value in islice(descent(objective, factors), settings.n_rounds + 1):
        factors = latest
        values.append(value)
    return factors, values


def choose_beta(reading: Reading, data: Returns, settings: Settings, seed: int) -> float:
    """Return the weight whose features predict the returns of held-out episodes best."""
    return min(BETAS, key=lambda beta: held_out_error(reading, data, settings, beta, seed))


def held_out_error(reading: Reading, data: Returns, settings: Settings, beta: float, seed: int) -> float:
    """Return the mean squared return error over five folds of whole episodes.

    Held-out states are coded as new states are, without their returns. The value weights are refitted on
    such codes too, as they will be in use.

    Raises:
        Unsupported: if `data` has fewer than five episodes.
    """
    n_episodes = data.episodes[-1] + 1
    if n_episodes < N_FOLDS:
        raise Unsupported(
            f"beta='cv' needs {N_FOLDS} whole episodes, not {n_episodes}. Set beta to a number."
        )
    total = 0.0
    for fold in range(N_FOLDS):
        held = data.episodes % N_FOLDS == fold
        features = reading(data.take(~held), settings, beta, seed).decode(data.states)
        seen = features[~held]
        ridge = RELATIVE_RIDGE * np.vdot(seen, seen) / len(seen) or 1.0
        weights = np.linalg.solve(seen.T @ seen + ridge * np.eye(seen.shape[1]), seen.T @ data.returns[~held])
        total += np.sum((features[held] @ weights - data.returns[held]) ** 2)
    return total / len(data.returns)
