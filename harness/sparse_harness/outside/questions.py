"""The observations that a judge asks a decoder about, and a decoder that looks its answers up in a table.

Both work through the judge alone, so any track's tasks can be exported.
"""

import hashlib
from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model
from sparse_harness.contract.windows import flat_rows
from sparse_harness.errors import UsageError
from sparse_harness.tracks.decoding import DISAGREEMENT
from sparse_harness.tracks.trial import Outcome, Trial

# This many rows stand twice, at places that differ from world to world.
N_TWINS = 256
# Twins' features differ by 0 for a decoder, and by about 1 for the features of any other rows.
MAX_TWIN_DIFFERENCE = 0.5
# However coarse the rounding, this many twins may fall on both sides of one of its steps by chance.
_N_STRADDLING = 2
_N_DIRECTIONS = 4
# In deviations. Another machine may round an observation otherwise, and an image's pixel by a whole step.
_MAX_DISTANCE = 0.05


def questions(trial: Trial, rng: np.random.Generator) -> Array:
    """Return `(N, n_obs)` rows in random order: each that the judge decodes, and `N_TWINS` of them again.

    Where the task has a window, they are whole windows, as `flat_rows`.
    """
    rows: dict[bytes, Array] = {}

    def note(observations: Array) -> Array:
        for row in observations:
            if (name := _name(row)) not in rows:
                rows[name] = row.copy()
        return np.zeros((len(observations), 1))

    judge_rows(trial, note)
    distinct = list(rows.values())
    twins = rng.choice(len(distinct), min(N_TWINS, len(distinct)), replace=False)
    order = rng.permutation(np.append(np.arange(len(distinct)), twins))
    return np.array([distinct[index] for index in order])


def judge_rows(trial: Trial, decoder: Callable[[Array], Array]) -> Outcome:
    """Score a decoder that reads the rows that `questions` gives, and knows no others."""
    window = trial.spec.window
    model = Model(decoder if window == 1 else lambda *parts: decoder(flat_rows(*parts)), window=window)
    return (trial.judge_table or trial.judge)(model)


def first_places(rows: Array) -> IntArray:
    """Return, for each row, the first place at which an equal row stands."""
    places: dict[bytes, int] = {}
    return np.array([places.setdefault(_name(row), place) for place, row in enumerate(rows)])


def twin_difference(features: Array, firsts: IntArray) -> float:
    """Return the squared difference between the features of equal rows, over that between any two of them."""
    twins = np.flatnonzero(firsts != np.arange(len(firsts)))
    pairs = np.array([features[twins], features[firsts[twins]]])
    pairs = pairs[:, :, np.ptp(pairs, axis=(0, 1)) > 0]
    if not pairs.size:
        return 0.0
    pairs /= abs(pairs).max(axis=(0, 1))  # Squares of huge features would overflow.
    return float(np.mean((pairs[0] - pairs[1]) ** 2 / pairs.var(axis=(0, 1))) / 2)


def unsteady_feature(features: Array, firsts: IntArray) -> int | None:
    """Return a feature that differs between equal rows by more than a run allows, if any does.

    A file's rounding can part two values that all but agree. They are then neighbours among the feature's
    values, and that is so rare that their mean difference stays what it was before the rounding.
    """
    twins = np.flatnonzero(firsts != np.arange(len(firsts)))
    for feature in np.flatnonzero((features[twins] != features[firsts[twins]]).any(axis=0)):
        values = features[:, feature] / abs(features[:, feature]).max()  # Huge squares would overflow.
        pairs = np.array([values[twins], values[firsts[twins]]])
        gaps = np.ptp(pairs, axis=0)
        allowed = DISAGREEMENT * values.std() + 1e-13
        parted = pairs[:, gaps > allowed]
        are_neighbours = (np.ptp(np.searchsorted(np.unique(values), parted), axis=0) == 1).all()
        is_rare = parted.shape[1] <= _N_STRADDLING or gaps.mean() <= allowed / 2
        if not (are_neighbours and is_rare):
            return int(feature)
    return None


def table_decoder(rows: Array, features: Array, stale: UsageError) -> Callable[[Array], Array]:
    """Return a decoder that gives each of `rows` its `features`, and raises `stale` for any other row."""
    deviations = rows.std(axis=0, dtype=float)
    scale = np.maximum(deviations, 1e-6 * deviations.max() or 1) * np.sqrt(rows.shape[1])
    directions = np.random.default_rng(0).normal(size=(rows.shape[1], _N_DIRECTIONS)) / scale[:, None]
    pieces = np.array_split(rows, 1 + rows.size // 2**22)  # A product copies its rows in double precision.
    tree = KDTree(np.vstack([piece @ directions for piece in pieces]))

    def decode(observations: Array) -> Array:
        if observations.shape[1] != rows.shape[1]:
            raise stale
        distances, places = tree.query(observations @ directions)
        if distances.max() > _MAX_DISTANCE:
            raise stale
        return features[places]

    return decode


def _name(row: Array) -> bytes:
    return hashlib.sha1(row.tobytes(), usedforsecurity=False).digest()
