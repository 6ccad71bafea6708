"""If each action moves few latents, the encoder is a dictionary in which the actions' effects are sparse."""

import warnings

import numpy as np
from sklearn.decomposition import dict_learning
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.resting_point import at_rest, episode_starts
from sparse_baselines._shared.standard import standardise
from sparse_baselines._shared.steps import Steps, fitted_model
from sparse_baselines._shared.variates import check_components, standardise_to_variates
from sparse_baselines._shared.whitening import whiten, whiten_moments
from sparse_envs import check_count, check_number
from sparse_harness import Model, Problem, Unsupported

# Codes below these sizes, in turn, are taken for zeros. A row of codes has a root mean square of 1.
_THRESHOLDS = np.geomspace(0.6, 0.15, 8)
# The sine of the least angle between a new row of the basis and the span of the others.
_MIN_INDEPENDENT_PART = 0.25


def learn(
    problem: Problem,
    *,
    penalty: float = 0.35,
    n_restarts: int = 5,
    n_iterations: int = 30,
    n_components: int | None = None,
) -> Model:
    """Sparse dictionary learning on the actions' effects, the columns of W_a.

    Args:
        penalty: the l1 weight on the codes of the whitened effects.
        n_restarts: random starts, from all of which the sparsest rows of codes are kept.
        n_iterations: the most alternations from each start.
        n_components: how many principal components the decoder reads, up to 256. It keeps their best
            predicted mixtures. By default it keeps the leading components themselves.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if no action has an effect, or the observations never change or span over 256 dimensions.
    """
    check_number("penalty", penalty, 0)
    check_count("n_restarts", n_restarts, 1)
    check_count("n_iterations", n_iterations, 1)
    check_components(n_components)
    observed = problem.collect()
    if n_components is None:
        standard, data = standardise(observed, problem.n_latents)
    else:
        standard, data = standardise_to_variates(observed, problem.n_latents, n_components)
    if not data.inputs.size:
        raise Unsupported("The inputs never vary, so there are no effects of actions to learn from.")
    standard, data = at_rest(standard, data, episode_starts(observed), problem.n_latents, problem.seed)
    white, steps = whiten(data, problem.n_latents)
    # Not centred: the effects of discrete actions are sparse only about the origin of `data`.
    steps = Steps(data.observations, steps.inputs, data.next_observations).mapped(white.matrix)
    effects = steps.fit().action_weights.T[: data.inputs.shape[1]]
    to_white, missed = whiten_moments(effects)
    if not len(to_white):
        raise Unsupported("No action has any effect.")
    effects = effects @ to_white.T
    rng = np.random.default_rng(problem.seed)
    starts = [_unmix(effects, penalty, n_iterations, rng) for _ in range(n_restarts)]
    # Debiased rows can coincide, and then the rows that they came from complete the basis.
    candidates = np.vstack([*(_debias(rows, effects) for rows in starts), *starts, np.eye(len(to_white))])
    basis = np.vstack([_sparsest_basis(candidates, effects) @ to_white, missed])
    return fitted_model(standard.decoder(basis @ white.matrix), observed)


def _unmix(effects: Array, penalty: float, n_iterations: int, rng: np.random.Generator) -> Array:
    """Return the inverse of a square dictionary, learned from a random orthogonal one."""
    n_atoms = effects.shape[1]
    start = np.linalg.qr(rng.standard_normal((n_atoms, n_atoms)))[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        atoms = dict_learning(
            effects,
            n_atoms,
            alpha=penalty,
            max_iter=n_iterations,
            tol=1e-4,
            method="cd",
            dict_init=start,
            code_init=effects @ start.T,
            random_state=int(rng.integers(2**32)),
        )[1]
    return np.linalg.pinv(atoms.T)


def _debias(rows: Array, effects: Array) -> Array:
    """Undo the shrinkage of the l1 penalty: turn each row until its small codes vanish."""
    rows = normalize(rows)
    for threshold in _THRESHOLDS:
        small = abs(rows @ effects.T) < threshold
        moments = (small[:, None, :] * effects.T) @ effects / len(effects)
        # A step of inverse iteration. The ridge holds a row still in directions that its zeros leave free.
        rows = normalize(np.linalg.solve(moments + 1e-3 * np.eye(rows.shape[1]), rows[..., None])[..., 0])
    return rows


def _sparsest_basis(candidates: Array, effects: Array) -> Array:
    """Take the candidates in order of their codes' density, passing over those in the span so far."""
    candidates = normalize(candidates)
    squares = (candidates @ effects.T) ** 2
    candidates = candidates[np.argsort((squares / (squares + 0.1**2)).sum(axis=1), kind="stable")]
    basis = []
    remainders = candidates.copy()
    for _ in range(effects.shape[1]):
        sizes = np.linalg.norm(remainders, axis=1)
        first = np.argmax(sizes >= min(_MIN_INDEPENDENT_PART, sizes.max()))
        basis.append(candidates[first])
        remainders -= np.outer(remainders @ remainders[first], remainders[first]) / sizes[first] ** 2
    return np.array(basis)
