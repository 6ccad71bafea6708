"""Looks near the true basis for a rival: another basis in which the model is as sparse."""

import heapq
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_envs.linear.shears import NEGLIGIBLE, cancelling_shears, counts_after

# The scorer's defaults: a model with more loss is not valid, and one with larger shares is the truth.
MAX_LOSS, MIN_SHARE = 0.01, 0.95
# The walk passes through models with at most this many entries more than the truth.
MAX_EXCESS = 4
# Bounds on the work: the bases visited, and their entries in all.
MAX_VISITS, MAX_ENTRIES = 120, 20_000
# With fewer actions than latents, much less pins the basis down, and rivals lie further away.
FEW_ACTIONS_EFFORT = 4
# A basis is examined together with those next in the queue. That saves time, and changes no answer.
N_TOGETHER = 24


class _Stop(NamedTuple):
    """A basis in the queue, which takes the fewest entries first, and of those the first found."""

    n_entries: int
    number: int
    depth: int
    name: bytes
    basis: Array


class _Finding(NamedTuple):
    """Whether a basis is a rival, and the `n_entries`, `name` and `basis` of each one to go on to."""

    rival: bool
    neighbours: list[tuple[int, bytes, Array]]


def has_rival(a_s: Array, a_a: Array, covariance: Array) -> bool:
    """Whether a best-first walk by shears `s_i += c s_j`, each cancelling an entry, meets a rival.

    The arguments have the latents at unit variance.
    """
    n, truth = len(a_s), _Truth(np.hstack([a_s, a_a]), covariance)
    effort = FEW_ACTIONS_EFFORT if a_a.shape[1] < n else 1
    n_visits = effort * min(max(MAX_ENTRIES // truth.model.size, 3), MAX_VISITS)
    queue, numbers = [_Stop(0, 0, 0, _names(np.eye(n)[None])[0], np.eye(n))], itertools.count(1)
    seen, findings, n_seen_before = set[bytes](), dict[int, _Finding](), -N_TOGETHER
    while queue and len(seen) < n_visits:
        if queue[0].number not in findings and queue[0].name not in seen:
            # Where new finds keep jumping the queue, it is no use to look far ahead.
            n_due = min(4 * (len(seen) - n_seen_before), N_TOGETHER, n_visits - len(seen))
            stops = [stop for stop in _due(queue, seen, n_due) if stop.number not in findings]
            findings.update(zip((stop.number for stop in stops), truth.examine(stops), strict=True))
            n_seen_before = len(seen)
        if (stop := heapq.heappop(queue)).name in seen:
            continue
        seen.add(stop.name)
        if findings[stop.number].rival:
            return True
        for n_entries, name, basis in findings.pop(stop.number).neighbours:
            if name not in seen:
                heapq.heappush(queue, _Stop(n_entries, next(numbers), stop.depth + 1, name, basis))
    return False


def _due(queue: list[_Stop], seen: set[bytes], n_stops: int) -> list[_Stop]:
    """Return the next stops that the walk would visit if it found no more, and discard their repeats."""
    due: dict[bytes, _Stop] = {}
    while queue and len(due) < n_stops:
        if (stop := heapq.heappop(queue)).name not in seen:
            due.setdefault(stop.name, stop)
    for stop in due.values():
        heapq.heappush(queue, stop)
    return list(due.values())


def _names(bases: Array) -> list[bytes]:
    """Name each basis by its rows' products with one generic vector, whatever their order and signs."""
    places = np.arange(2.0, bases.shape[1] + 2)
    return [row.tobytes() for row in np.sort(abs(bases @ (np.sqrt(places) * np.log(places + 1)))).round(4)]


@dataclass(frozen=True)
class _Truth:
    model: Array
    covariance: Array

    def examine(self, stops: list[_Stop]) -> list[_Finding]:
        bases, n_true = np.array([stop.basis for stop in stops]), np.count_nonzero(self.model)
        singular = abs(np.linalg.det(bases)) < 1e-9
        bases[singular] = np.eye(len(self.model))
        models, losses = self._pruned(bases)
        valid = (losses <= MAX_LOSS) & ~singular
        mixed = ((bases**2).max(axis=2) < MIN_SHARE * (bases**2).sum(axis=2)).any(axis=1)
        # A longer chain can lead back to the truth, or to collinear latents that hide any model.
        moved = ((models != 0) != (self.model != 0)).any(axis=(1, 2)) & [stop.depth == 1 for stop in stops]
        rivals = ((mixed & valid) | (moved & ~singular)) & (np.count_nonzero(models, axis=(1, 2)) <= n_true)
        findings = [_Finding(rival, []) for rival in rivals.tolist()]
        shears = cancelling_shears(models * valid[:, None, None])
        counts = counts_after(models, shears)
        near = np.flatnonzero(counts <= n_true + MAX_EXCESS)
        belong, i, j, c = shears.pick(near)
        rows, sheared = bases[belong, i] + c[:, None] * bases[belong, j], bases[belong]
        sheared[np.arange(len(c)), i] = rows / np.sqrt(np.vecdot(rows @ self.covariance, rows))[:, None]
        neighbours = zip(counts[near].tolist(), _names(sheared), sheared, strict=True)
        for index, neighbour in zip(belong.tolist(), neighbours, strict=True):
            findings[index].neighbours.append(neighbour)
        return findings

    def _pruned(self, bases: Array) -> tuple[Array, Array]:
        """Return the model in each basis without its negligible entries, and its worst latent's loss."""
        n, inverses = len(self.model), np.linalg.inv(bases)
        models = bases @ self.model
        models[..., :n] = models[..., :n] @ inverses
        models[abs(models) < NEGLIGIBLE] = 0.0
        back = inverses @ models
        on_state, on_action = back[..., :n] @ bases - self.model[:, :n], back[..., n:] - self.model[:, n:]
        losses = np.vecdot(on_state @ self.covariance, on_state) + (on_action**2).mean(axis=2)
        return models, losses.max(axis=1)
