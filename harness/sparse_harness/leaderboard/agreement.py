"""Whether reruns agree with an entry: run by run on its own worlds, and statistically on fresh ones.

Some learners amplify rounding until another processor finds another answer, so no fixed tolerance tells
their honest records from edited ones. A task that does not repeat is therefore rerun with other roundings,
which show how far its runs really move. docs/submitting.md gives the rules.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.records.record import Record
from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.tracks.metric import EQUAL, Metric, Tolerance
from sparse_harness.tracks.registry import TRACKS, track_of

FALSE_ALARM_RATE = 0.01
N_PERMUTATIONS = 50_000
# These two statuses depend on the machine's speed and size, and can only lower a score.
_OUT_OF_RESOURCES = ("timeout", "memory")
# The part of the false alarms that the tests of the headline scores may spend.
_HEADLINE_SHARE = 0.8
# Fewer runs than this all fall on one side by chance more often than once in 250 tries.
_FEWEST_TO_TEST = 8


@dataclass(frozen=True, eq=False)
class _Run:
    """A published record, and the reruns of its run: first the plain one, then those with other roundings."""

    claim: Record
    reruns: list[Record]

    @cached_property
    def repeats(self) -> bool:
        return any(not _changes(self.claim, new) for new in self.reruns)

    @cached_property
    def moves(self) -> bool:
        return any(_changes(self.reruns[0], new) for new in self.reruns[1:])

    def gain(self, metric: Metric) -> float:
        """Return how much better the published score is than the plain rerun's, or 0 if they agree."""
        return 0.0 if self.repeats else _gain(metric, self.claim[metric.name], self.reruns[0][metric.name])


class _Finding(NamedTuple):
    """A disagreement, and the tasks on which another rounding might still explain it."""

    text: str
    open_tasks: Sequence[str] = ()


def mismatches(published: Iterable[Record], rerun: Iterable[Record]) -> Iterator[str]:
    """Describe each run of `rerun` that is outside the tolerances of its published record."""
    for runs in _by_task(published, [rerun]).values():
        yield from (_describe(run.claim, run.reruns[0]) for run in runs if not run.repeats)


def differences(published: Iterable[Record], *reruns: Iterable[Record]) -> list[str]:
    """Describe what rounding does not explain of the differences between published records and their reruns.

    Args:
        reruns: a plain rerun, and then reruns of some of its tasks, each with another rounding.
    """
    return list(dict.fromkeys(each.text for each in _findings(_by_task(published, reruns), is_final=True)))


def disputed_tasks(published: Iterable[Record], *reruns: Iterable[Record]) -> list[str]:
    """Return the tasks to rerun with one more rounding, before `differences` is asked for its verdict."""
    findings = list(_findings(_by_task(published, reruns), is_final=False))
    if not all(finding.open_tasks for finding in findings):
        return []
    return list(dict.fromkeys(task for finding in findings for task in finding.open_tasks))


def _by_task(published: Iterable[Record], reruns: Sequence[Iterable[Record]]) -> dict[str, list[_Run]]:
    claims = {record.run: record for record in published if record.status not in _OUT_OF_RESOURCES}
    runs = {new.run: _Run(claims[new.run], [new]) for new in reruns[0] if new.run in claims}
    for rerun in map(list, reruns[1:]):
        # An older processor's instructions are slower, and running out of time is no move.
        cut_short = {new.task for new in rerun if new.run in runs and new.status in _OUT_OF_RESOURCES}
        for new in rerun:
            if new.run in runs and new.task not in cut_short:
                runs[new.run].reruns.append(new)
    tasks = defaultdict(list)
    for run in runs.values():
        tasks[run.claim.task].append(run)
    return tasks


def _findings(tasks: dict[str, list[_Run]], *, is_final: bool) -> Iterator[_Finding]:
    unsettled: list[_Run] = []
    unexplained: list[_Run] = []
    rounds_one_way = all(
        _identical(run.reruns[0], new) for runs in tasks.values() for run in runs for new in run.reruns
    )
    for name, runs in tasks.items():
        if pairs := _rounded_alike(runs):
            yield from (_Finding(_describe(*pair)) for pair in pairs if _changes(*pair))
            continue
        unsettled += runs
        yield from (_Finding(text, [name]) for text in _out_of_reach(runs))
        still = [run for run in runs if not (run.repeats or run.moves)]
        if is_final and rounds_one_way:  # Then a score that stays still proves nothing.
            still = [run for run in still if run.claim.status != run.reruns[0].status]
        unexplained += still
        headline = _headline(runs[0].claim)
        flattered = [run for run in still if any(run.gain(metric) > 0 for metric in headline)]
        # The entry's machine may have moved a run that none of our roundings does, but seldom.
        if len(flattered) > math.ceil(sum(run.moves for run in runs) / 2):
            yield from (_Finding(_describe(run.claim, run.reruns[0]), [name]) for run in flattered)
    if len(unexplained) > sum(run.moves for run in unsettled):
        yield from (_Finding(_describe(run.claim, run.reruns[0]), [run.claim.task]) for run in unexplained)
    if unsettled:
        yield from _steady_gains(unsettled)


def _rounded_alike(runs: list[_Run]) -> list[tuple[Record, Record]]:
    """Pair a task's records with a rerun that rounds as their machine did, if there is one.

    Such a rerun repeats most runs to the last digit, and none only nearly.
    """
    for rerun in zip(*(run.reruns for run in runs), strict=True):
        pairs = [(run.claim, new) for run, new in zip(runs, rerun, strict=True)]
        scored = [(claim, new) for claim, new in pairs if claim.status == new.status == "ok"]
        n_identical = sum(_identical(*pair) for pair in scored)
        if 2 * n_identical > len(scored) and n_identical == sum(not _changes(*pair) for pair in scored):
            return pairs
    return []


def _out_of_reach(runs: list[_Run]) -> Iterator[str]:
    """Describe each run with a score that beats all the task's reruns by more than their whole range."""
    for metric in _directed(runs[0]):
        found = [new[metric.name] for run in runs for new in run.reruns if new[metric.name] is not None]
        # One run of a rate spans its whole range. The scores that decide it are checked instead.
        if found and not metric.is_rate:
            worst, *_, best = sorted([*found, found[0]], key=lambda value: metric.sign * value)
            for run in runs:
                if _gain(metric, run.claim[metric.name], best + (best - worst)) > 0:
                    yield _describe(run.claim, run.reruns[0])


def _steady_gains(runs: list[_Run]) -> Iterator[_Finding]:
    """Find each score that is published as better too often for rounding, on one task or over all.

    Rounding favours neither machine, so a one-sided test that flips the signs of the gains is exact.
    Bonferroni's rule keeps all the tests together to `FALSE_ALARM_RATE`.
    """
    tasks = np.array([run.claim.task for run in runs])
    scopes = {"over all tasks": np.ones(len(runs), dtype=bool)} if len(set(tasks)) > 1 else {}
    scopes |= {f"on {name}": tasks == name for name in dict.fromkeys(tasks)}
    headline = _headline(runs[0].claim)
    others = [metric for metric in _directed(runs[0]) if metric not in headline]
    rng = np.random.default_rng(0)
    for metrics, share in ((headline, _HEADLINE_SHARE), (others, 1 - _HEADLINE_SHARE)):
        tests = []
        for metric in metrics:
            gains = np.array([run.gain(metric) for run in runs])
            for where, inside in scopes.items():
                if np.count_nonzero(gains[inside]) >= _FEWEST_TO_TEST:
                    tests.append((metric.name, where, gains[inside], tasks[inside]))
        for field, where, gains, names in tests:
            if gains.sum() > 0 and _chance_of(gains, rng) < share * FALSE_ALARM_RATE / len(tests):
                yield _Finding(
                    f"the published {field} {where} is better than the rerun's too often for rounding, by "
                    f"{gains.mean():.3g} a run",
                    names[gains > 0].tolist(),
                )


def _chance_of(gains: Array, rng: np.random.Generator) -> float:
    """Return the chance of so large a sum if each gain were as likely to be a loss."""
    sizes = gains[gains != 0]
    flipped = rng.integers(2, size=(N_PERMUTATIONS, len(sizes)), dtype=bool)
    return float(np.mean(flipped @ sizes <= 0))


def _headline(record: Record) -> list[Metric]:
    return [
        metric
        for metric in track_of(record.track, record.rank_by).headline
        if record[metric.name] is not None
    ]


def _directed(run: _Run) -> list[Metric]:
    metrics = TRACKS[run.claim.track].metrics.values()
    return [metric for metric in metrics if metric.better and metric.close is not None]


def _compared(one: Record, other: Record) -> dict[str, Tolerance]:
    """Return the fields on which two records of one run must agree, each with its tolerance."""
    if one.status != other.status:
        return {"status": EQUAL}
    # A score that came after the published record is no disagreement.
    metrics = [
        each
        for each in TRACKS[other.track].metrics.values()
        if each.name in one.model_fields_set or not each.better
    ]
    scores = {metric.name: metric.close for metric in metrics if metric.close is not None}
    return scores | dict.fromkeys(["steps", "explored"] if other.status == "ok" else [], EQUAL)


def _changes(one: Record, other: Record) -> list[str]:
    fields = _compared(one, other)
    return [field for field, tolerance in fields.items() if not _within(tolerance, one[field], other[field])]


def _identical(one: Record, other: Record) -> bool:
    return all(one[field] == other[field] for field in _compared(one, other))


def _gain(metric: Metric, claimed: Any, found: Any) -> float:
    if claimed is None or found is None or _within(metric.close or EQUAL, claimed, found):
        return 0.0
    return metric.sign * (float(claimed) - float(found))


def _within(tolerance: Tolerance, claimed: Any, found: Any) -> bool:
    if claimed == found:
        return True
    if tolerance == EQUAL or claimed is None or found is None or np.shape(claimed) != np.shape(found):
        return False
    return bool(np.allclose(claimed, found, atol=tolerance.absolute, rtol=tolerance.relative))


def _describe(claim: Record, new: Record) -> str:
    changes = (f"{name} is {_brief(new[name])}, not {_brief(claim[name])}" for name in _changes(claim, new))
    return f"{new.task}, world {new.world}, repeat {new.repeat}: {'; '.join(changes)}"


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else f"{value!s:.40}"


def shortfalls(published: LearnerResult, fresh: LearnerResult) -> Iterator[str]:
    """Describe each score that is worse on fresh worlds than chance allows, on one task or over all.

    To an honest learner the public and the fresh worlds are alike, so a one-sided permutation test within
    each task is exact. Bonferroni's rule keeps all the tests together to `FALSE_ALARM_RATE`.
    """
    metrics = _headline(published.records[0])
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
