"""Decodes held-out observations in a way that a decoder cannot learn from."""

import math
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel

N_SINGLES = 32
DISAGREEMENT = 1e-3
# The most often that `refuse_memory` can accuse a decoder that acts row by row.
FALSE_ALARMS = 1e-7


def decode_rowwise(
    model: Model, observations: Array, rng: np.random.Generator, *, shuffled_rows: IntArray | None = None
) -> Any:
    """Return the features of `observations`, or raise `InvalidModel` if they depend on their batch.

    The decoder gets the first `N_SINGLES` of `shuffled_rows` (by default, of all rows) one by one, and only
    then all observations shuffled. One that studies the batch could otherwise unmix a world unexplored.
    """
    if not callable(model.decoder):
        return model.decode(observations)
    pool = rng.permutation(len(observations)) if shuffled_rows is None else shuffled_rows
    rows = pool[:N_SINGLES]
    singles = [dense(model.decode(observations[[row]]))[0] for row in rows]
    order = rng.permutation(len(observations))
    features = model.decode(observations[order])[np.argsort(order)]
    if {len(single) for single in singles} != {features.shape[1]}:
        raise InvalidModel("The decoder's number of features depends on its batch. It must act row by row.")
    together = dense(features[rows])
    with np.errstate(over="ignore", invalid="ignore"):
        allowed = DISAGREEMENT * _deviations(features[pool]) + 1e-13 * abs(together)
        differs = (abs(np.array(singles) - together) > allowed).any(axis=0)
    if differs.any():
        raise InvalidModel(
            f"Feature {differs.argmax()} of an observation changes with the batch that it comes in. The "
            "decoder must act row by row, keep no state, and return no feature that is only rounding noise."
        )
    return features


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


def _deviations(features: Any) -> Array:
    if not isinstance(features, np.ndarray):
        return np.sqrt(np.maximum(features.power(2).mean(axis=0) - features.mean(axis=0) ** 2, 0.0))
    size = np.maximum(abs(features).max(axis=0), 1e-300)  # Squares of huge features would overflow.
    return (features / size).std(axis=0) * size
