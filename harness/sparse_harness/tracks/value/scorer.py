"""Score features by the linear value estimates that they give on fresh returns."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparse_envs.arrays import Array
from sparse_envs.control import Domain
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import decode_tests_first, dense
from sparse_harness.tracks.value.ridge import Features, choose_ridge, ridge_path
from sparse_harness.tracks.value.truth import Truth

N_SAMPLES = 5_000
CURVE_STRIDE = 50
MAX_DENSE_FEATURES = 4_096
MAX_SPARSE_FEATURES = 500_000
MAX_SPARSE_ACTIVE = 512
N_PICTURED_STATES = 500
N_PICTURED_FEATURES = 256


class Samples(NamedTuple):
    """Consecutive on-policy states, and the return that followed each."""

    states: Array
    returns: Array


def fresh_samples(domain: Domain, rng: np.random.Generator) -> Samples:
    """Return `N_SAMPLES` states. The last episode is played to its end, so every return is whole."""
    steps = domain.sample(N_SAMPLES, rng)
    return Samples(steps.states[:N_SAMPLES], steps.returns()[:N_SAMPLES])


def score_features(
    model: Model, fitting: Samples, held_out: Samples, truth: Truth, rng: np.random.Generator
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit value weights on `fitting`, with the ridge weight that suits `held_out`, and test them on `truth`.

    Returns:
        The record's scores, and the arrays for pictures.

    Raises:
        InvalidModel: for too many features, or a decoder that learns from the states that it is given.
    """
    n_fitting = len(fitting.states)
    n_tests = len(truth.states)
    # Fresh states can be chained into episodes, which gives their returns away.
    tests, fresh = decode_tests_first(model, truth.states, [fitting.states, held_out.states], rng)
    is_sparse = sparse.issparse(tests) or sparse.issparse(fresh)
    features = (
        sparse.vstack([*map(sparse.csr_array, (fresh, tests))]) if is_sparse else np.vstack([fresh, tests])
    )
    check_size(features)
    n_active = (features[-n_tests:] != 0).sum() / n_tests
    features = _usable(features, n_fitting)
    predictions = np.zeros((n_tests, n_fitting // CURVE_STRIDE))
    if features.shape[1]:
        seen = features[:n_fitting]
        ridge = choose_ridge(seen, fitting.returns, features[n_fitting:-n_tests], held_out.returns)
        predictions = features[-n_tests:] @ ridge_path(seen, fitting.returns, ridge, CURVE_STRIDE)
    scores = value_errors(predictions, truth) | {"n_active": float(n_active)}
    return scores, _picture_arrays(features[:N_PICTURED_STATES], predictions[:, -1], truth)


def value_errors(predictions: Array, truth: Truth) -> dict[str, Any]:
    """Measure `(n_test_states, n_points)` predictions: MAPVE at every point, the rest at the last."""
    with np.errstate(over="ignore", invalid="ignore"):
        errors = predictions - truth.values[:, None]
        curve = np.abs(errors / truth.values[:, None]).mean(axis=0)
        squared_error = float(np.mean(errors[:, -1] ** 2))
    if not np.isfinite([*curve, squared_error]).all():
        raise InvalidModel("The value estimates overflow on the test states. Keep the features bounded.")
    return {
        "mapve": float(curve[-1]),
        "rmse": squared_error**0.5,
        # A return's expected squared error is that of its mean, plus its variance.
        "msre": squared_error + float(truth.variances.mean()),
        "curve": curve.round(4).tolist(),
    }


def check_size(features: Features) -> None:
    """Raise `InvalidModel` if there are too many features to score."""
    n_features = features.shape[1]
    fits = n_features <= MAX_DENSE_FEATURES or (
        sparse.issparse(features)
        and n_features <= MAX_SPARSE_FEATURES
        and np.diff(features.indptr).max() <= MAX_SPARSE_ACTIVE
    )
    if not fits:
        raise InvalidModel(
            f"The decoder's {n_features:,} features are too many to score. Return at most "
            f"{MAX_DENSE_FEATURES:,}, or a SciPy sparse matrix of at most {MAX_SPARSE_FEATURES:,} columns "
            f"with at most {MAX_SPARSE_ACTIVE} entries a row."
        )


def _usable(features: Features, n_fitting: int) -> Features:
    """Drop the features that the fitting states never use, whose weights are 0, and scale the rest to 1."""
    features = features[:, np.flatnonzero((features[:n_fitting] != 0).sum(axis=0))]
    if sparse.issparse(features) and features.nnz > 0.1 * np.prod(features.shape):
        features = features.toarray()
    return features / abs(features[:n_fitting]).max() if features.shape[1] else features


def _picture_arrays(features: Features, predictions: Array, truth: Truth) -> dict[str, Any]:
    active = features[:, :N_PICTURED_FEATURES] != 0
    # The test states are in random order, so the first ones are a fair sample.
    return {
        "active": dense(active),
        "values": truth.values[:N_PICTURED_STATES].astype(np.float32),
        "predictions": predictions[:N_PICTURED_STATES].clip(-1e30, 1e30).astype(np.float32),
    }
