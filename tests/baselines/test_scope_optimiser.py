from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import Lasso

from sparse_baselines.scope.codes import Penalty, sparse_codes
from sparse_baselines.scope.objective import Factors, Objective, descent, random_start

variants = pytest.mark.parametrize(
    ("bellman", "power", "non_negative"),
    [
        (False, 1, False),
        (False, 2, False),
        (True, 1, False),
        (True, 2, False),
        (False, 1, True),
        (True, 2, True),
    ],
)


def small_case(seed, bellman, power, non_negative, n_inputs=3):
    rng = np.random.default_rng(seed)
    discounts = np.array([1, 1, 0, 1, 1, 1, 0.0]) if bellman else None
    penalty = Penalty(0.3, power, non_negative)
    objective = Objective(rng.normal(size=(7, n_inputs)), rng.normal(size=7), 0.05, penalty, discounts)
    return objective, Factors(rng.random((7, 4)), rng.normal(size=(4, n_inputs)), rng.normal(size=4))


def equation_3(objective, codes, dictionary, weights, sizes=None):
    """The paper's objective, one sample at a time."""
    sizes = np.abs(codes) if sizes is None else sizes
    total = 0.0
    for i, code in enumerate(codes):
        continues = objective.discounts is not None and objective.discounts[i] > 0
        later = objective.discounts[i] * codes[i + 1] @ weights if continues else 0.0
        total += (objective.targets[i] + later - code @ weights) ** 2
        total += np.sum((code @ dictionary - objective.inputs[i]) ** 2)
        total += objective.penalty.weight * sizes[i].sum() ** objective.penalty.power
    return total / len(codes) + objective.beta * (np.sum(dictionary**2) + np.sum(weights**2))


@variants
def test_the_objective_is_the_papers(bellman, power, non_negative):
    objective, factors = small_case(0, bellman, power, non_negative)
    assert objective.value(factors) == pytest.approx(equation_3(objective, **vars(factors)))


@variants
def test_proximal_steps_reach_the_minimum_that_lbfgs_finds(bellman, power, non_negative):
    objective, factors = small_case(1, bellman, power, non_negative)

    def split_objective(flat):
        above, below = flat.reshape(2, 7, 4)
        return equation_3(objective, above - below, factors.dictionary, factors.weights, above + below)

    bounds = [(0, None)] * 28 + [(0, 0 if non_negative else None)] * 28
    best = minimize(split_objective, np.zeros(56), bounds=bounds, options={"ftol": 1e-14, "maxfun": 10**5})
    stepped = objective.step_codes(factors, 2_000)
    assert objective.value(stepped) == pytest.approx(best.fun, abs=1e-7)
    np.testing.assert_allclose(stepped.codes, np.subtract(*best.x.reshape(2, 7, 4)), atol=1e-3)


@pytest.mark.parametrize("non_negative", [False, True])
def test_codes_equal_scikit_learns_lasso(non_negative):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(8, 12))
    inputs = rng.normal(size=(300, 12))
    lasso = Lasso(alpha=2.0 / (2 * 12), fit_intercept=False, positive=non_negative, tol=1e-12)
    codes = sparse_codes(inputs, atoms, Penalty(2.0, 1, non_negative), 1_000)
    np.testing.assert_allclose(codes, lasso.fit(atoms.T, inputs.T).coef_, atol=1e-7)
    assert 0.1 < np.mean(codes == 0) < 0.9


def test_the_squared_norms_proximal_step_worked_by_hand():
    # With two survivors, threshold = (3 - threshold) + (2 - threshold).
    shrunk = Penalty(1.0, 2).shrink(np.array([[3.0, -2.0, 1.0]]), 0.5)
    np.testing.assert_allclose(shrunk, [[4 / 3, -1 / 3, 0]])


@pytest.mark.parametrize("bellman", [False, True])
def test_dictionary_and_weights_are_the_minimum_that_bfgs_finds(bellman):
    objective, factors = small_case(2, bellman, 1, False)
    best = minimize(lambda x: equation_3(objective, factors.codes, x[4:].reshape(4, 3), x[:4]), np.zeros(16))
    solved = objective.solve_atoms(factors.codes)
    np.testing.assert_allclose(np.append(solved.weights, solved.dictionary), best.x, atol=1e-3)


def test_rescaling_is_the_best_that_bfgs_finds():
    objective, factors = small_case(3, False, 1, False)
    codes, dictionary, weights = vars(factors).values()
    best = minimize(
        lambda x: equation_3(objective, codes * x, dictionary / x[:, None], weights / x),
        np.ones(4),
        bounds=[(0.01, None)] * 4,
    )
    assert objective.value(objective.rescale(factors)) == pytest.approx(best.fun)


@pytest.mark.parametrize("bellman", [False, True])
def test_the_lipschitz_bound_is_the_papers(bellman):
    objective, _ = small_case(0, bellman, 1, False)
    factors = Factors(np.zeros((7, 2)), np.array([[3.0, 0, 0], [0, 2.0, 0]]), np.array([1.0, 2.0]))
    assert objective.lipschitz_bound(factors) == pytest.approx(2 * (1 + bellman) * 5 + 2 * 9)


@variants
@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), n_inputs=st.integers(0, 5))
def test_no_single_step_raises_the_objective(bellman, power, non_negative, seed, n_inputs):
    objective, factors = small_case(seed, bellman, power, non_negative, n_inputs)
    steps = [
        lambda factors: objective.step_codes(factors, 1, accelerate=False),
        lambda factors: objective.solve_atoms(factors.codes),
        objective.rescale,
    ]
    values = [objective.value(factors)]
    for step in steps * 4:
        factors = step(factors)
        values.append(objective.value(factors))
    assert np.diff(values).max() < 1e-12


@variants
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_the_objective_never_rises_during_a_fit(bellman, power, non_negative, precision):
    objective, _ = small_case(4, bellman, power, non_negative)
    objective = replace(objective, inputs=objective.inputs.astype(precision))
    start = random_start(objective, 5, np.random.default_rng(0))
    values = [equation_3(objective, **vars(factors)) for factors, _ in islice(descent(objective, start), 30)]
    assert np.diff(values).max() < 1e-6
    assert values[-1] < 0.99 * values[0]


def test_a_fit_stops_when_every_code_is_zero():
    objective = Objective(np.ones((5, 2)), np.ones(5), 100.0, Penalty(100.0))
    *_, (factors, value) = descent(objective, random_start(objective, 3, np.random.default_rng(0)))
    assert not factors.codes.any()
    assert value == 3
