"""Says which observations a feature is made of, where there is no truth to compare it with."""

from collections.abc import Sequence

import numpy as np

from sparse_envs.arrays import Array

# A feature goes by one observation's name if that has this share of its squared weights.
MAIN_SHARE = 0.9


def deviations(columns: Array) -> Array:
    """Return the deviation of each column, or 0 where it varies only by rounding."""
    return np.where(np.ptp(columns, axis=0) > 1e-12 * abs(columns).max(axis=0), columns.std(axis=0), 0.0)


def affine_weights(sources: Array, targets: Array) -> Array:
    """Return the `(n_targets, n_sources)` weights of least squares with a constant, whatever the units."""
    scale = deviations(sources)
    scale[scale == 0] = np.inf
    centred = targets - targets.mean(axis=0)
    return np.linalg.lstsq((sources - sources.mean(axis=0)) / scale, centred, rcond=1e-10)[0].T / scale


def feature_labels(effects: Array, names: Sequence[str]) -> list[str]:
    """Label each feature with the one or two observations that weigh most in it, such as "f0: level".

    Args:
        effects: `(n_features, n_obs)` weights, each times the deviation of its observation.

    >>> feature_labels(np.array([[0.1, -1.0, 0.0], [1.0, 0.0, 2.0]]), ["a", "b", "c"])
    ['f0: b', 'f1: c, a']
    """
    labels = []
    for index, squares in enumerate(effects**2):
        order = np.argsort(-squares, kind="stable")
        n_named = 1 if squares.max() >= MAIN_SHARE * squares.sum() else 2
        made_of = ", ".join(names[column] for column in order[:n_named] if squares[column])
        labels.append(f"f{index}: {made_of}" if made_of else f"f{index}")
    return labels
