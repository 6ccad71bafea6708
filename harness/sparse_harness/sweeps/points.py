"""The points of a sweep's grid: what each does to the tasks and the settings, and its results file.

A sweep's folder has an ordinary results file for each learner and point, all of one comparison.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count
from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record, change_in
from sparse_harness.records.results_file import load_records, slug
from sparse_harness.running.plan import json_settings
from sparse_harness.tasks.task import MAX_BUDGET, Task
from sparse_harness.text import check_label, digest, setting_changes, settings_text, value_text
from sparse_harness.tracks.suites import BUDGET, ENV_PREFIX, check_tasks, task_at

MAX_POINTS = 1000
Point = Mapping[str, Any]
_APART = "Keep them in different folders."
_RENAME = "Give each its own --name, use another --out, or remove the older files."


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


def point_file(folder: Path, name: str, point: Point, shard_suffix: str = "") -> Path:
    """Return the results file of the learner `name` at a point. Any name and values give a safe path.

    >>> point_file(Path("tuning"), "mine", {"rate": 0.1, "budget": 300}).name
    'mine,budget=300,rate=0.1.jsonl'
    """
    text = ",".join(f"{axis}={value_text(point[axis])}" for axis in sorted(point))
    is_plain = re.fullmatch(r"[a-z0-9_.,=-]{1,120}", text) and text.count("=") == len(point)
    return (
        folder
        / f"{slug(name)},{text if is_plain else f'{slug(text)}-{digest(point)[:4]}'}{shard_suffix}.jsonl"
    )


def folder_records(folder: Path, but: Collection[Path] = ()) -> list[Record]:
    """Return the records of sweeps in all the folder's results files `but` some."""
    files = (file for file in sorted(folder.glob("*.jsonl")) if file not in but)
    return [record for file in files for record in load_records(file) if record.point]


def check_together(records: Iterable[Record]) -> None:
    """Raise a `UsageError` unless the records differ only in their learners and in their points' values."""
    firsts: dict[Any, Record] = {}
    used: dict[str, dict[str, str]] = {}
    for record in records:
        first = firsts.setdefault(None, record)
        shared = {
            "axes": (sorted(first.point), sorted(record.point)),
            "keys": (first.key, record.key),
            "tracks": (first.track, record.track),
        }
        for what, (one, other) in shared.items():
            if one != other:
                raise UsageError(
                    f"The sweeps of {first.learner!r} and {record.learner!r} have different {what}, "
                    f"{one!r} and {other!r}. {_APART}"
                )
        twin = firsts.setdefault((record.task, digest(task_part(record.point))), record)
        if twin.task_hash != record.task_hash:
            raise UsageError(f"The task {record.task!r} has two definitions in these sweeps. {_APART}")
        _check_learner(firsts.setdefault(record.learner, record), record, used.setdefault(record.learner, {}))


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


def _check_learner(first: Record, record: Record, used: dict[str, str]) -> None:
    if change := change_in(used, record.used):
        raise UsageError(f"The points of {record.learner!r} have different versions of {change}. {_RENAME}")
    used |= record.used
    one, other = ({k: v for k, v in each.settings.items() if k not in each.point} for each in (first, record))
    if one != other:
        raise UsageError(
            f"The points of {record.learner!r} differ in settings that no axis varies "
            f"({setting_changes(one, other)}). {_RENAME}"
        )
