"""The canonical form of a model, in which its entries are counted.

It is one matrix `[M_s | M_a | b]` over features at unit variance about the latents' origin, with small
entries set to zero. Every score uses this pruned form, so nothing that goes uncounted can help.
"""

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics, check_shape
from sparse_harness.numeric import sums_to_one
from sparse_harness.tracks.recovery.scoring.features import Alignment

PRUNED_BELOW = 0.02
# A true edge below this is so near the threshold that even a good model may lose it.
_NEEDED_FROM = 0.025


def place_dynamics(dynamics: Dynamics, features: Array, n_inputs: int, alignment: Alignment) -> Dynamics:
    """Rewrite a learner's own matrices for the placed features, with constant ones folded into the bias."""
    check_shape(dynamics, features.shape[1], n_inputs)
    varies = alignment.varies
    scale = alignment.feature_scale
    origin = alignment.origin
    rows = dynamics.state_matrix[varies]
    bias = (dynamics.bias[varies] + rows[:, ~varies] @ features[0, ~varies]) / scale
    state_matrix = rows[:, varies] * (scale / scale[:, None])
    return Dynamics(
        state_matrix, dynamics.action_matrix[varies] / scale[:, None], bias + state_matrix @ origin - origin
    )


def joined(dynamics: Dynamics, inputs: Array) -> Array:
    """Return `[M_s | M_a | b]`, with the bias moved into `M_a` if the `inputs` always sum to 1."""
    state_matrix, action_matrix, bias = dynamics
    if sums_to_one(inputs):
        return np.hstack([state_matrix, action_matrix + bias[:, None], np.zeros((len(bias), 1))])
    return np.hstack([state_matrix, action_matrix, bias[:, None]])


def split(matrix: Array) -> Dynamics:
    """Return the three parts of `[M_s | M_a | b]`."""
    return Dynamics(matrix[:, : len(matrix)], matrix[:, len(matrix) : -1], matrix[:, -1])


def without_small(matrix: Array) -> Array:
    """Return a matrix with the entries that are too small to count set to zero."""
    return np.where(abs(matrix) < PRUNED_BELOW, 0.0, matrix)


def prune(dynamics: Dynamics, inputs: Array) -> Array:
    """Return the canonical matrix of dynamics over placed features."""
    return without_small(joined(dynamics, inputs))


def true_matrix(a_s: Array, a_a: Array, latent_scale: Array) -> Array:
    """Return the truth in the same form, unpruned."""
    return np.hstack([a_s * latent_scale, a_a, np.zeros((len(a_s), 1))]) / latent_scale[:, None]


def count_missing(matrix: Array, truth: Array) -> int:
    """Return how many of the truth's edges a matrix of the same shape lacks, of those that can be counted."""
    return int(np.count_nonzero((abs(truth) >= _NEEDED_FROM) & (matrix == 0)))


def for_features(truth: Array, alignment: Alignment) -> Array:
    """Return the sizes of the truth's entries in the rows and columns of the matched features."""
    n_features = alignment.features.shape[1]
    features = alignment.matched_features
    latents = alignment.matched_latents
    rest = np.arange(len(truth) - truth.shape[1], 0)
    matrix = np.zeros((n_features, n_features + len(rest)))
    matrix[np.ix_(features, np.r_[features, rest])] = abs(truth[np.ix_(latents, np.r_[latents, rest])])
    return matrix


def align(matrix: Array, alignment: Alignment) -> Array:
    """Put each feature in its latent's place and sign. Spare features follow, and a missing one is zero."""
    n_features = len(matrix)
    n_latents = len(alignment.latent_scale)
    size = max(n_features, n_latents)
    places = np.full(n_features, -1)
    places[alignment.matched_features] = alignment.matched_latents
    signs = np.ones(n_features)
    signs[alignment.matched_features] = alignment.signs
    places[places < 0] = np.arange(n_latents, size)
    aligned = np.zeros((size, size + matrix.shape[1] - n_features))
    aligned[np.ix_(places, places)] = matrix[:, :n_features] * np.outer(signs, signs)
    aligned[places, size:] = matrix[:, n_features:] * signs[:, None]
    return aligned
