"""Looks near the true basis for a rival: another basis in which the model is as sparse."""

import heapq
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.dynamics.linear.shears import NEGLIGIBLE, cancelling_shears, counts_after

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
        shears = cancelling_shears(models * valid[:, None, None])
        counts = counts_after(models, shears)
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
