"""Compares a model's graph with the true one, edge by edge."""

from typing import Any

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.tracks.recovery.ranks import auroc


def edge_scores(pruned: Array, unpruned: Array, truth: Array) -> dict[str, Any]:
    """Return `nnz`, `reference_nnz`, `shd`, `edge_precision`, `edge_recall` and `edge_auroc`.

    Args:
        pruned, unpruned: the model's canonical matrix and the same before any pruning, both aligned.
        truth: `(n_latents, n_latents + n_inputs + 1)`, whose last column, the bias, is zero.
    """
    is_edge = truth[:, :-1] != 0
    nnz = int(np.count_nonzero(pruned))
    reference_nnz = int(is_edge.sum())
    n_shared = int(np.count_nonzero(possible_edges(pruned, len(truth))[is_edge]))
    strengths = np.nan_to_num(abs(possible_edges(unpruned, len(truth))))
    # Rounding error must not order entries that are equal.
    strengths = (strengths / (strengths.max() or 1.0)).round(10)
    return {
        "nnz": nnz,
        "reference_nnz": reference_nnz,
        "shd": nnz + reference_nnz - 2 * n_shared,
        "edge_precision": n_shared / nnz if nnz else float(not reference_nnz),
        "edge_recall": n_shared / reference_nnz if reference_nnz else 1.0,
        "edge_auroc": auroc(is_edge.ravel(), strengths.ravel()),
    }


def possible_edges(aligned: Array, n_latents: int) -> Array:
    """Return an aligned model's entries that the truth could have: none of a spare feature, and no bias."""
    return np.hstack([aligned[:n_latents, :n_latents], aligned[:n_latents, len(aligned) : -1]])
