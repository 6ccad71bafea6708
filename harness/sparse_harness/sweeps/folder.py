"""A sweep's folder: an ordinary results file for each learner and point, all of one comparison."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record, change_in
from sparse_harness.records.results_file import load_records, slug
from sparse_harness.sweeps.axes import Point, task_part
from sparse_harness.text import digest, setting_changes, value_text

_APART = "Keep them in different folders."
_RENAME = "Give each its own --name, use another --out, or remove the older files."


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
