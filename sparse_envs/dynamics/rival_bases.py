"""Walks by shears from the true basis to look for a rival: another basis in which the model is as sparse."""

import heapq
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray

# The scorer's defaults: a model with more loss is not valid, and one with larger shares is the truth.
MAX_LOSS = 0.01
MIN_SHARE = 0.95
# The walk passes through models with at most this many entries more than the truth.
MAX_EXCESS = 4
# Bounds on the work: the bases visited, and their entries in all.
MAX_VISITS = 120
MAX_ENTRIES = 20_000
# With fewer actions than latents, much less pins the basis down, and rivals lie further away.
FEW_ACTIONS_EFFORT = 4
# A basis is examined together with those next in the queue. That saves time, and changes no answer.
N_TOGETHER = 24

# Twice what the scorer prunes, since a rival can bend its basis to shrink an entry further.
NEGLIGIBLE = 0.04
# A model's shears are thinned evenly, until the rows that they change hold about this many entries.
MAX_SHEARED_ENTRIES = 2**18


class _Shears(NamedTuple):
    """Shears `s_i += c s_j`, an entry each, in the order of the models that they apply to."""

    model_index: IntArray
    i: IntArray
    j: IntArray
    c: Array

    def pick(self, indices: IntArray) -> "_Shears":
        """Return the shears at `indices`."""
        return _Shears(self.model_index[indices], self.i[indices], self.j[indices], self.c[indices])


class _Candidate(NamedTuple):
    """A basis in the queue, which takes the fewest entries first, and of those the first found."""

    n_entries: int
    number: int
    depth: int
    fingerprint: bytes
    basis: Array


class _Finding(NamedTuple):
    """Whether a basis is a rival, and the `n_entries`, `fingerprint` and `basis` of each one to go on to."""

    rival: bool
    neighbours: list[tuple[int, bytes, Array]]


def has_rival(
    a_s: Array, a_a: Array, covariance: Array, input_power: float = 1.0, *, cautious: bool = True
) -> bool:
    """Whether a best-first walk by shears `s_i += c s_j`, each cancelling an entry, meets a rival.

    Args:
        a_s, a_a: the true matrices, with every latent at unit variance.
        covariance: `(n_latents, n_latents)`, of the states in those units.
        input_power: the mean of `u @ u`, which is 1 for one-hot inputs.
        cautious: also count any single shear that moves an entry and adds none, even if the scorer would
            refuse its model or take it for the truth.
    """
    n = len(a_s)
    truth = _Truth(np.hstack([a_s, a_a]), covariance, input_power, cautious)
    effort = FEW_ACTIONS_EFFORT if a_a.shape[1] < n else 1
    n_visits = effort * min(max(MAX_ENTRIES // truth.model.size, 3), MAX_VISITS)
    queue = [_Candidate(0, 0, 0, _fingerprints(np.eye(n)[None])[0], np.eye(n))]
    numbers = itertools.count(1)
    seen: set[bytes] = set()
    findings: dict[int, _Finding] = {}
    n_seen_before = -N_TOGETHER
    while queue and len(seen) < n_visits:
        if queue[0].number not in findings and queue[0].fingerprint not in seen:
            # Where new finds keep jumping the queue, it is no use to look far ahead.
            n_due = min(4 * (len(seen) - n_seen_before), N_TOGETHER, n_visits - len(seen))
            due = [each for each in _next_candidates(queue, seen, n_due) if each.number not in findings]
            findings.update(zip((each.number for each in due), truth.examine(due), strict=True))
            n_seen_before = len(seen)
        if (candidate := heapq.heappop(queue)).fingerprint in seen:
            continue
        seen.add(candidate.fingerprint)
        if findings[candidate.number].rival:
            return True
        for n_entries, fingerprint, basis in findings.pop(candidate.number).neighbours:
            if fingerprint not in seen:
                heapq.heappush(
                    queue, _Candidate(n_entries, next(numbers), candidate.depth + 1, fingerprint, basis)
                )
    return False


@dataclass(frozen=True)
class _Truth:
    model: Array
    covariance: Array
    input_power: float
    cautious: bool

    def examine(self, candidates: list[_Candidate]) -> list[_Finding]:
        bases = np.array([candidate.basis for candidate in candidates])
        n_true = np.count_nonzero(self.model)
        singular = abs(np.linalg.det(bases)) < 1e-9
        bases[singular] = np.eye(len(self.model))
        models, losses = self._pruned(bases)
        valid = (losses <= MAX_LOSS) & ~singular
        mixed = ((bases**2).max(axis=2) < MIN_SHARE * (bases**2).sum(axis=2)).any(axis=1)
        # A longer chain can lead back to the truth, or to collinear latents that hide any model.
        single = [self.cautious and candidate.depth == 1 for candidate in candidates]
        moved = ((models != 0) != (self.model != 0)).any(axis=(1, 2)) & single
        rivals = ((mixed & valid) | (moved & ~singular)) & (np.count_nonzero(models, axis=(1, 2)) <= n_true)
        findings = [_Finding(rival, []) for rival in rivals.tolist()]
        shears = _cancelling_shears(models * valid[:, None, None])
        counts = _counts_after(models, shears)
        near = np.flatnonzero(counts <= n_true + MAX_EXCESS)
        model_index, i, j, c = shears.pick(near)
        rows = bases[model_index, i] + c[:, None] * bases[model_index, j]
        sheared = bases[model_index]
        sheared[np.arange(len(c)), i] = rows / np.sqrt(np.vecdot(rows @ self.covariance, rows))[:, None]
        neighbours = zip(counts[near].tolist(), _fingerprints(sheared), sheared, strict=True)
        for index, neighbour in zip(model_index.tolist(), neighbours, strict=True):
            findings[index].neighbours.append(neighbour)
        return findings

    def _pruned(self, bases: Array) -> tuple[Array, Array]:
        """Return the model in each basis without its negligible entries, and its worst latent's loss."""
        n = len(self.model)
        inverses = np.linalg.inv(bases)
        models = bases @ self.model
        models[..., :n] = models[..., :n] @ inverses
        models[abs(models) < NEGLIGIBLE] = 0.0
        back = inverses @ models
        on_state = back[..., :n] @ bases - self.model[:, :n]
        on_action = back[..., n:] - self.model[:, n:]
        losses = np.vecdot(on_state @ self.covariance, on_state)
        losses += self.input_power * (on_action**2).mean(axis=2)
        return models, losses.max(axis=1)


def _next_candidates(queue: list[_Candidate], seen: set[bytes], n_candidates: int) -> list[_Candidate]:
    """Return the next candidates that the walk would visit if it found no more, and discard their repeats."""
    due: dict[bytes, _Candidate] = {}
    while queue and len(due) < n_candidates:
        if (candidate := heapq.heappop(queue)).fingerprint not in seen:
            due.setdefault(candidate.fingerprint, candidate)
    for candidate in due.values():
        heapq.heappush(queue, candidate)
    return list(due.values())


def _fingerprints(bases: Array) -> list[bytes]:
    """Identify each basis by its rows' products with one generic vector, whatever their order and signs."""
    places = np.arange(2.0, bases.shape[1] + 2)
    return [row.tobytes() for row in np.sort(abs(bases @ (np.sqrt(places) * np.log(places + 1)))).round(4)]


def _cancelling_shears(models: Array) -> _Shears:
    """Return each shear that cancels an entry of row `i`, of column `j`, or where they cross.

    Args:
        models: `(n_models, n_latents, n_latents + n_inputs)`.
    """
    n = models.shape[1]
    a_s = models[..., :n]
    apart = ~np.eye(n, dtype=bool)
    b, i, j, q = _overlaps(models != 0, apart)
    by_row = b, i, j, -models[b, i, q] / models[b, j, q]
    b, i, j, p = _overlaps(a_s.mT != 0, apart)
    by_column = b, i, j, a_s[b, p, j] / a_s[b, p, i]
    # The crossing becomes A_ij + c (A_jj - A_ii) - c^2 A_ji.
    diagonals = np.linalg.diagonal(a_s)
    gap = diagonals[:, None] - diagonals[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        half = (gap + np.copysign(np.sqrt(gap**2 + 4 * a_s * a_s.mT), gap)) / 2
        roots = np.array([half / a_s.mT, -a_s / half])
    usable = (abs(roots) > 1e-6) & (abs(roots) < 1e3) & apart
    by_crossing = *np.nonzero(usable)[1:], roots[usable]
    shears = _Shears._make(map(np.concatenate, zip(by_row, by_column, by_crossing, strict=True)))
    order = np.argsort(shears.model_index, kind="stable")
    sizes = np.bincount(shears.model_index)
    ranks = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    strides = np.repeat(sizes * models.shape[2] // MAX_SHEARED_ENTRIES + 1, sizes)
    return shears.pick(order[ranks % strides == 0])


def _counts_after(models: Array, shears: _Shears) -> IntArray:
    """Return the number of entries after each shear, taking its two latents as uncorrelated."""
    b, i, j, c = shears
    n = models.shape[1]
    each = np.arange(len(c))
    support = models != 0
    # The shears lie along the last axis, since NumPy is slow over many short rows.
    rows = np.hstack(list(models.mT))
    columns = np.hstack(list(models[..., :n]))
    row = rows.take(b * n + j, axis=1) * c + rows.take(b * n + i, axis=1)
    row[j, each] -= c * row[i, each]
    column = columns.take(b * n + i, axis=1) * -c + columns.take(b * n + j, axis=1)
    column[i, each] = models[b, i, j]
    kept = np.vstack([abs(row) >= NEGLIGIBLE * np.sqrt(1 + c**2), abs(column) >= NEGLIGIBLE])
    untouched = support.sum(axis=(1, 2))[b] - support.sum(axis=2)[b, i] - support.sum(axis=1)[b, j]
    return untouched + kept.sum(axis=0, dtype=np.int16)


def _overlaps(supports: BoolArray, apart: BoolArray) -> tuple[IntArray, ...]:
    """Return each `(b, i, j, k)` for which two rows `i` and `j` of support `b` both have the entry `k`."""
    return np.nonzero(supports[:, :, None] & supports[:, None] & apart[..., None])
