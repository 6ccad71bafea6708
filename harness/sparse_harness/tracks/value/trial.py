"""One world of a value task: the steps that the learner gets, and the judge that keeps the rest."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparse_envs.arrays import Array
from sparse_envs.control import DOMAINS, Domain
from sparse_harness.contract.ledger import recording_spec
from sparse_harness.contract.model import Model, check_window
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.decoding import decode_tests_first, dense
from sparse_harness.tracks.trial import Outcome, Trial
from sparse_harness.tracks.value.ridge import Features, choose_ridge, ridge_path

MIN_BUDGET, MAX_BUDGET = 10, 1_000_000
TRUTH_FOLDER = Path(__file__).parent / "true_values"


class Truth(NamedTuple):
    """On-policy states, with the mean and variance of the return from each."""

    states: Array
    values: Array
    variances: Array


def load_truth(name: str) -> Truth:
    """Read the shipped truth of the domain with this name."""
    with np.load(TRUTH_FOLDER / f"{name}.npz") as arrays:
        return Truth(**arrays)


def value_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw a world's trajectories. The domain and its test states are the same in every world."""
    domain = task_domain(task)
    data = on_policy_transitions(domain, task.budget, np.random.default_rng(seeds.episodes))

    def judge(model: Model) -> Outcome:
        check_window(model, 1)
        check_size(model.decode(data.observations[:1]))
        # The fresh returns are drawn, and the true values read, only once the learner has returned.
        rng = np.random.default_rng(seeds.probes)
        fitting = fresh_samples(domain, rng)
        held_out = fresh_samples(domain, rng)
        return Outcome(*score_features(model, fitting, held_out, load_truth(task.env), rng))

    return Trial(recording_spec(data, n_latents=None, discount=1.0, seed=seeds.learner), data, judge)


def task_domain(task: Task) -> Domain:
    """Return the domain of a value task, or refuse a task that this track cannot run."""
    if task.env not in DOMAINS:
        raise UsageError(f"Task {task.name!r} has env={task.env!r}. Use one of {', '.join(DOMAINS)}.")
    if task.settings:
        raise UsageError(f"Task {task.name!r} has settings, but the value domains take none. Remove them.")
    if not MIN_BUDGET <= task.budget <= MAX_BUDGET:
        raise UsageError(
            f"Task {task.name!r} has budget={task.budget}. Use {MIN_BUDGET} to {MAX_BUDGET:,} steps."
        )
    return DOMAINS[task.env]


def on_policy_transitions(domain: Domain, n_steps: int, rng: np.random.Generator) -> Transitions:
    """Return exactly `n_steps` steps of the domain's policy. An unfinished last episode is truncated."""
    steps = domain.sample(n_steps, rng)
    # Taken by index, since a slice would be a view that still holds the steps past the budget.
    steps = steps.take(np.arange(n_steps))
    return Transitions(
        steps.states,
        np.eye(domain.n_actions)[steps.actions],
        steps.next_states,
        actions=steps.actions,
        rewards=steps.rewards,
        terminated=steps.terminated,
        truncated=(np.arange(n_steps) == n_steps - 1) & ~steps.terminated,
        episodes=steps.episodes,
    )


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
