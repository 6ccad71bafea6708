"""Picks a learner's best setting in a sweep, and says which others tie with it."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.reporting.statistics.intervals import difference_interval
from sparse_harness.reporting.statistics.standings import Standing, row_order
from sparse_harness.reporting.statistics.task_result import present, samples
from sparse_harness.reporting.tables.cells import verdict
from sparse_harness.sweeps.points import Point, setting_part, task_part
from sparse_harness.text import digest


class Scored(NamedTuple):
    """One learner's scores at one point."""

    learner: str
    point: Point
    row: Standing


class Best(NamedTuple):
    """The winning values, and those that a paired interval does not separate from them."""

    values: dict[str, Any]
    tied: list[dict[str, Any]]


def find_best(points: list[Scored], tasks: list[str]) -> Best | None:
    """Compare one learner's settings on their means over the other axes, where all have been run.

    Equal scores are decided by the track's further headline scores. It returns None if nothing can be best.
    """
    metric = points[0].row.result.track.ranked_by
    values = {digest(setting_part(each.point)): setting_part(each.point) for each in points}
    rows: dict[str, dict[str, Standing]] = defaultdict(dict)
    for _, point, row in points:
        rows[digest(setting_part(point))][digest(task_part(point))] = row
    shared = sorted(set.intersection(*map(set, rows.values())))
    choices = {name: [rows[name][place] for place in shared] for name in rows}
    choices = {
        name: own
        for name, own in choices.items()
        if own and all(row.result.task(task).can_rank for row in own for task in tasks)
    }
    if not choices or metric.better is None or not setting_part(points[0].point):
        return None
    best = min(
        choices, key=lambda name: np.mean([row_order(row)[1] for row in choices[name]], axis=0).tolist()
    )
    tied = []
    for name in choices.keys() - {best}:
        gaps = [_gaps(choices[name], choices[best], task) for task in tasks]
        if verdict(difference_interval(gaps, metric), metric) == "tied":
            tied.append(name)
    return Best(values[best], [values[name] for name in choices if name in tied])


def _gaps(one: list[Standing], other: list[Standing], task: str) -> Array:
    """The other axes reuse the same worlds, so they are averaged first, as repeats are."""
    results = [row.result.task(task) for row in (*one, *other)]
    scores = [result.scores for result in results]
    n_shared = min(map(len, scores))
    table = np.array([worlds[:n_shared] for worlds in scores])
    return samples(present(table[: len(one)].mean(axis=0) - table[len(one) :].mean(axis=0)), results)
