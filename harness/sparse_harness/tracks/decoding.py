"""Decodes held-out observations in a way that a decoder cannot learn from."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import scipy

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.contract.windows import ImageRows, Windows, from_flat_rows
from sparse_harness.errors import InvalidModel

N_SINGLES = 32
DISAGREEMENT = 1e-3
# The most often that `refuse_memory` can accuse a decoder that acts row by row.
FALSE_ALARMS = 1e-7
# A decoder gets at most this many numbers in one call, so that images and long histories fit in memory.
MAX_PIECE_VALUES = 2**21
# What a decoder is asked about. Windows come as flat rows, which `on_flat_rows` undoes.
Rows = Array | ImageRows | Windows


def on_flat_rows(model: Model, n_inputs: int) -> Model:
    """Return a model with a window as one without, whose observations are `flat_rows`."""
    if model.window == 1:
        return model
    flat = copy(model)
    flat.window = 1
    flat.decoder = lambda rows: model.decode(*from_flat_rows(rows, model.window, n_inputs))
    return flat


def decode_rowwise(
    model: Model, parts: Sequence[Rows], rng: np.random.Generator, *, shuffled_rows: IntArray | None = None
) -> Any:
    """Return the features of all `parts`, stacked: an array, or a CSR matrix if the decoder's are sparse.

    The decoder gets `N_SINGLES` rows one by one, and only then all the rows, shuffled and in pieces. One that
    studies the batch could otherwise unmix a world unexplored.

    Args:
        parts: `(N, n_obs)` observations each. Rows are numbered through all of them.
        shuffled_rows: the rows whose first ones go singly; by default, all in random order.

    Raises:
        InvalidModel: if features depend on chance, on earlier calls or on their batch.
    """
    n_rows = sum(map(len, parts))
    if not callable(model.decoder):
        return _decode_in_pieces(model, parts, np.arange(n_rows))
    pool = rng.permutation(n_rows) if shuffled_rows is None else shuffled_rows
    rows = pool[:N_SINGLES]
    *singles, repeat = (dense(model.decode(_take(parts, row))) for row in np.append(rows, rows[0])[:, None])
    features = _decode_in_pieces(model, parts, rng.permutation(n_rows))
    _check_width(features, repeat, *singles)
    deviations = _deviations(features[pool])
    if (feature := _first_changed(singles[0], repeat, deviations)) is not None:
        raise InvalidModel(
            f"Feature {feature} changes when one observation is decoded twice. If the decoder samples, "
            "return the posterior mean instead. It must be deterministic, and keep no state."
        )
    _check_same(np.vstack(singles), features[rows], deviations)
    return features


def decode_tests_first(model: Model, tests: Array, others: Sequence[Array], rng: np.random.Generator) -> Any:
    """Return the features of `tests` and those of `others`, which the decoder sees only afterwards.

    Nothing that it learns from the others can then improve its features of the tests. Some tests come again
    among the others, and must get the same answer. The errors are those of `decode_rowwise`.
    """
    first = decode_rowwise(model, [tests], rng)
    repeated = rng.permutation(len(tests))[:N_SINGLES]
    later = decode_rowwise(model, [tests[repeated], *others], rng)
    _check_width(first, later)
    _check_same(first[repeated], later[: len(repeated)], _deviations(first))
    return first, later[len(repeated) :]


def refuse_memory(errors: Array) -> None:
    """Raise `InvalidModel` if the rows that came one by one have the worst `errors`, which list them first.

    A decoder could guess at those rows, study the batch, and repeat its guesses there. For one that keeps no
    state they are a random sample, and `k` of them are in the worst share `q` with chance below C(n, k) q^k.
    """
    singles = np.sort(errors[:N_SINGLES])[::-1]
    for k, error in enumerate(singles, 1):
        if math.comb(len(singles), k) * np.mean(errors >= error) ** k < FALSE_ALARMS / N_SINGLES:
            raise InvalidModel(
                "The decoder does far worse on the observations that it got one by one than on the rest of "
                "the batch. It must act row by row, and keep no state."
            )


def dense(features: Any) -> Array:
    """Return an array or a sparse matrix, such as `Model.decode` gives, as an array."""
    return features if isinstance(features, np.ndarray) else features.toarray()


def _decode_in_pieces(model: Model, parts: Sequence[Rows], order: IntArray) -> Any:
    """Decode the rows in this `order`, and return their features in the rows' own."""
    n_pieces = math.ceil(len(order) / max(MAX_PIECE_VALUES // parts[0][:1].size, 2))
    features = None
    sparse_pieces = []
    for rows in np.array_split(order, n_pieces):
        piece = model.decode(_take(parts, rows))
        if features is None:
            features = piece if scipy.sparse.issparse(piece) else np.empty((len(order), piece.shape[1]))
        _check_width(features, piece)
        if scipy.sparse.issparse(features):
            sparse_pieces.append(scipy.sparse.csr_array(piece))
        else:
            features[rows] = dense(piece)
    return scipy.sparse.vstack(sparse_pieces, format="csr")[np.argsort(order)] if sparse_pieces else features


def _take(parts: Sequence[Rows], rows: IntArray) -> Array:
    """Return `np.vstack(parts)[rows]`, without a copy of all the parts."""
    like = parts[0][:0]
    taken = np.empty((len(rows), like.shape[1]), like.dtype)
    start = 0
    for part in parts:
        inside = (start <= rows) & (rows < start + len(part))
        taken[inside] = part[rows[inside] - start]
        start += len(part)
    return taken


def _check_same(one: Any, other: Any, deviations: Array) -> None:
    if (feature := _first_changed(one, other, deviations)) is not None:
        raise InvalidModel(
            f"Feature {feature} of an observation changes with the batch that it comes in. The decoder must "
            "act row by row, keep no state, and return no feature that is only rounding noise."
        )


def _first_changed(one: Any, other: Any, deviations: Array) -> int | None:
    """Return a feature on which two answers for the same rows differ by more than rounding, if any does."""
    with np.errstate(over="ignore", invalid="ignore"):
        allowed = DISAGREEMENT * deviations + 1e-13 * abs(dense(other))
        differs = (abs(dense(one) - dense(other)) > allowed).any(axis=0)
    return int(differs.argmax()) if differs.any() else None


def _check_width(*answers: Any) -> None:
    if len({answer.shape[1] for answer in answers}) > 1:
        raise InvalidModel("The decoder's number of features depends on its batch. It must act row by row.")


def _deviations(features: Any) -> Array:
    if not isinstance(features, np.ndarray):
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt(np.maximum(features.power(2).mean(axis=0) - features.mean(axis=0) ** 2, 0.0))
    size = np.maximum(abs(features).max(axis=0), 1e-300)  # Squares of huge features would overflow.
    return (features / size).std(axis=0) * size
