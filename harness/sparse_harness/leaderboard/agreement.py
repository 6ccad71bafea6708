"""Whether reruns agree with an entry: score by score on its own worlds, and statistically on fresh ones."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.records import Record
from sparse_harness.reporting.results import LearnerResult
from sparse_harness.tracks.metric import EQUAL, Metric, Tolerance
from sparse_harness.tracks.registry import TRACKS, track_of

# Which of a metric's two tolerances applies.
Strictness = Literal["close", "wide"]
CLOSE: Strictness = "close"
WIDE: Strictness = "wide"
FALSE_ALARM_RATE = 0.01
N_PERMUTATIONS = 50_000


def differences(
    published: Iterable[Record], rerun: Iterable[Record], strictness: Strictness | None = None
) -> Iterator[str]:
    """Describe how `rerun` fails to repeat the published records of its runs.

    By default the tolerances are `CLOSE` if the two machines round alike, and `WIDE` if not. Records of two
    revisions of the scores are compared only on what both measure alike.
    """
    claims = {record.run: record for record in published}
    # These two statuses depend on the machine, and can only have lowered the published score.
    pairs = [(claims[new.run], new) for new in rerun if claims[new.run].status not in ("timeout", "memory")]
    scored = [(claim, new) for claim, new in pairs if claim.status == new.status == "ok"]
    n_identical = sum(_rounds_alike(claim, new) for claim, new in scored)
    strictness = strictness or (CLOSE if 2 * n_identical > len(scored) else WIDE)
    for claim, new in pairs:
        changes = [
            f"{field} is {_brief(new[field])}, not {_brief(claim[field])}"
            for field, tolerance in _compared(claim, new, strictness).items()
            if tolerance is not None and not _within(tolerance, claim[field], new[field])
        ]
        if changes:
            yield f"{new.task}, world {new.world}, repeat {new.repeat}: {'; '.join(changes)}"
    if scored:
        yield from _steady_gains(scored)


def _rounds_alike(claim: Record, new: Record) -> bool:
    track = TRACKS[new.track]
    if (fingerprint := track.fingerprint) is None:
        return True
    if not _alike([fingerprint], claim, new) or claim[fingerprint.name] != new[fingerprint.name]:
        return False
    # One number often repeats by chance, and then the last digits of the others give the machine away.
    return not any(_only_last_digits_differ(claim[name], new[name]) for name in track.metrics)


def _only_last_digits_differ(one: Any, other: Any) -> bool:
    both_floats = isinstance(one, float) and isinstance(other, float)
    return both_floats and one != other and math.isclose(one, other, rel_tol=1e-12)


def _alike(metrics: Iterable[Metric], one: Record, other: Record) -> list[Metric]:
    return [metric for metric in metrics if metric.alike_in(one.score_revision, other.score_revision)]


def _shared_headline(one: Record, other: Record) -> list[Metric]:
    metrics = _alike(track_of(one.track, one.rank_by).headline, one, other)
    return [metric for metric in metrics if one[metric.name] is not None]


def _compared(claim: Record, new: Record, strictness: Strictness) -> dict[str, Tolerance | None]:
    """Return the fields on which two records of one run must agree, each with its tolerance."""
    if claim.status != new.status:
        return {"status": EQUAL}
    metrics = _alike(TRACKS[new.track].metrics.values(), claim, new)
    scores = {metric.name: getattr(metric, strictness) for metric in metrics}
    return scores | dict.fromkeys(["steps", "explored"] if new.status == "ok" else [], EQUAL)


def _steady_gains(pairs: list[tuple[Record, Record]]) -> Iterator[str]:
    """Describe each headline score that is published as better than its rerun too often for rounding.

    Rounding favours neither side, so by Hoeffding's bound the gains pass this sum once in 250 tries.
    """
    for metric in _shared_headline(*pairs[0]):
        field = metric.name
        gains = np.array([metric.sign * (claim[field] - new[field]) for claim, new in pairs])
        if gains.sum() > max(np.sqrt(2 * np.log(250)) * np.linalg.norm(gains), 1e-3 * len(gains)):
            yield f"the published {field} is better than the rerun's throughout, by {gains.mean():.3f} a run"


def shortfalls(published: LearnerResult, fresh: LearnerResult) -> Iterator[str]:
    """Describe each score that is worse on fresh worlds than chance allows, on one task or over all.

    To an honest learner the public and the fresh worlds are alike, so a one-sided permutation test within
    each task is exact. Bonferroni's rule keeps all the tests together to `FALSE_ALARM_RATE`.
    """
    metrics = _shared_headline(published.records[0], fresh.records[0])
    rng = np.random.default_rng(0)
    level = FALSE_ALARM_RATE / (max(len(metrics), 1) * (len(fresh.tasks) + 1))
    for metric in metrics:
        field = metric.name
        tests = {
            name: _permuted(published.tasks[name].by_world(field), task.by_world(field), rng)
            for name, task in fresh.tasks.items()
        }
        labelled = [(f"on {name}", means) for name, means in tests.items()]
        if len(tests) > 1:
            labelled.append(("over all tasks", np.mean(list(tests.values()), axis=0)))
        for where, means in labelled:
            drops = metric.sign * (means[0] - means[1])
            if (p_value := np.mean(drops >= drops[0] - 1e-9)) < level:
                yield (
                    f"{field} {where} is {means[1, 0]:.3f} on fresh worlds, against {means[0, 0]:.3f} on the "
                    f"public ones (p = {p_value:.1g})"
                )


def _permuted(public: Array, fresh: Array, rng: np.random.Generator) -> Array:
    """Return `(2, N_PERMUTATIONS)` means of the groups: as they are, then with worlds dealt at random."""
    deals = np.tile(np.concatenate([public, fresh]), (N_PERMUTATIONS, 1))
    deals[1:] = rng.permuted(deals[1:], axis=1)
    return np.array([deals[:, : len(public)].mean(axis=1), deals[:, len(public) :].mean(axis=1)])


def _within(tolerance: Tolerance, claimed: Any, found: Any) -> bool:
    if tolerance == EQUAL or claimed is None or found is None or np.shape(claimed) != np.shape(found):
        return bool(claimed == found)
    return bool(np.allclose(claimed, found, atol=tolerance.absolute, rtol=tolerance.relative))


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else f"{value!s:.40}"
