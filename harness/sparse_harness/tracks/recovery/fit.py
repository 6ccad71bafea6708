"""Fits a sparse linear model to features."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics
from sparse_harness.numeric import finite_array, same_length, sums_to_one
from sparse_harness.tracks.recovery.canonical import PRUNED_BELOW
from sparse_harness.tracks.recovery.elimination import supported_columns

MIN_STANDARD_ERRORS = 5.0
# The most that the chance may be of noise passing as an entry, anywhere in one model.
FALSE_EDGE_CHANCE = 1e-4


def fit_dynamics(features: ArrayLike, inputs: ArrayLike, next_features: ArrayLike) -> Dynamics:
    """Fit `f' = M_s f + M_a u + b` by least squares, keeping only the entries that the data supports.

    Each row drops its weakest entry and is refitted, until every entry is over both 0.02 and 5 standard
    errors. A model of over 174 entries needs a little more than 5, so that Gaussian noise passes as an entry
    in at most one model of 10,000. Sizes are taken with features at unit variance and inputs at most 1.
    Where the inputs always sum to 1 the bias is part of `M_a`, and `b` is zero. A model is sparsest about
    the latents' true origin, so do not centre the features first.

    Args:
        features, next_features: `(N, n_features)`, before and after each step.
        inputs: `(N, n_inputs)`.
    """
    f, u = finite_array("features", features, 2), finite_array("inputs", inputs, 2)
    g = finite_array("next_features", next_features, 2)
    same_length(features=f, inputs=u, next_features=g)
    if f.shape != g.shape or not len(f):
        raise ValueError(f"features has shape {f.shape} and next_features {g.shape}. Use one, with rows.")
    n_features, n_inputs = f.shape[1], u.shape[1]
    unit = _or_one(np.maximum(f.std(axis=0), g.std(axis=0)))
    x = np.empty((len(f), n_features + n_inputs + 1), order="F")
    x[:, :n_features], x[:, n_features:-1], x[:, -1] = f, u, not sums_to_one(u)
    x_unit = np.concatenate([unit, _or_one(abs(u).max(axis=0)), [1.0]])
    gram, cross = x.T @ x / len(x), x.T @ g / len(x) / unit
    power = (g**2).mean(axis=0) / unit**2
    norm = _or_one(np.sqrt(np.diag(gram)))
    gram, cross = gram / np.outer(norm, norm), cross / norm[:, None]
    floor = PRUNED_BELOW * norm / x_unit
    weights = np.zeros((n_features, len(gram)))
    n_errors = max(MIN_STANDARD_ERRORS, -NormalDist().inv_cdf(FALSE_EDGE_CHANCE / 2 / (weights.size or 1)))
    supported = supported_columns(gram, cross.T, power, floor, len(x), n_errors)
    for row, target, kept in zip(weights, cross.T, supported, strict=True):
        row[kept] = np.linalg.solve(gram[kept][:, kept], target[kept])
    weights *= unit[:, None] / norm
    return Dynamics(weights[:, :n_features], weights[:, n_features : n_features + n_inputs], weights[:, -1])


def _or_one(scales: Array) -> Array:
    return np.where(scales > 0, scales, 1.0)
