"""The axes of a sweep, and what a point of their grid does to a task and to a learner's settings."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count
from sparse_harness.errors import UsageError
from sparse_harness.running.plan import json_settings
from sparse_harness.tasks.task import MAX_BUDGET, Task
from sparse_harness.text import check_label, settings_text, value_text
from sparse_harness.tracks.suites import BUDGET, ENV_PREFIX, check_tasks, task_at

MAX_POINTS = 1000

Point = Mapping[str, Any]


def changes_task(axis: str) -> bool:
    """Whether an axis is the budget or an environment's argument, and not a learner's setting."""
    return axis == BUDGET or axis.startswith(ENV_PREFIX)


def task_part(point: Point) -> dict[str, Any]:
    """Return the values that change the tasks."""
    return {axis: value for axis, value in point.items() if changes_task(axis)}


def setting_part(point: Point) -> dict[str, Any]:
    """Return the values that are a learner's settings."""
    return {axis: value for axis, value in point.items() if not changes_task(axis)}


def grid_points(vary: Mapping[str, Iterable[Any]]) -> list[Point]:
    """Return every combination of the values, with the last axis changing fastest.

    Raises:
        UsageError: for no axis, an axis without values or with one twice, or over `MAX_POINTS` points.
    """
    if not isinstance(vary, Mapping) or not vary:
        raise UsageError(
            "A sweep needs an axis, such as --vary budget=100,1000 or vary={'budget': [100, 1000]}."
        )
    axes = {check_label("axis", axis): _values(axis, values) for axis, values in vary.items()}
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise UsageError(
            f"The grid has over {MAX_POINTS:,} points, which is the limit. Vary fewer values, or search with "
            "an optimiser such as Optuna."
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def tasks_at(tasks: dict[str, Task], point: Point, key: str) -> dict[str, Task]:
    """Return each task at a point, or raise `UsageError` if the first world of any cannot be built there."""
    changed = {name: task_at(task, point) for name, task in tasks.items()}
    try:
        check_tasks(changed, key)
    except UsageError as error:
        raise UsageError(f"At {settings_text(point)}: {error}") from None
    return changed


def _values(axis: str, given: Iterable[Any]) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set) or not np.iterable(given):
        raise UsageError(f"The values of {axis} must be a list, and not {given!r:.60}.")
    values = json_settings({axis: list(islice(given, MAX_POINTS + 1))})[axis]
    if not values:
        raise UsageError(f"{axis} has no values. Give it some, as in --vary {axis}=V1,V2.")
    if axis == BUDGET:
        values = list(map(_budget, values))
    texts = list(map(value_text, values))  # These name the points' files.
    for number, value in enumerate(values):
        if value in values[:number] or texts.count(texts[number]) > 1:
            raise UsageError(f"{axis} has the value {value!r:.60} twice. Keep one.")
    return values


def _budget(value: Any) -> int:
    is_whole = isinstance(value, float) and value.is_integer()  # As 1e4 is.
    try:
        return check_count(BUDGET, int(value) if is_whole else value, 1, MAX_BUDGET)
    except ValueError as error:
        raise UsageError(str(error)) from None
