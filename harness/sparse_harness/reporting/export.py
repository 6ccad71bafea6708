"""A board's numbers, unformatted, for other programs."""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

from sparse_harness.reporting.intervals import Estimate
from sparse_harness.reporting.results import TaskResult
from sparse_harness.reporting.standings import Board
from sparse_harness.text import printable

ALL_TASKS = "(all)"


def flat_rows(board: Board, against: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield, for each learner, a row for all tasks together and then one for each task."""
    differences = {} if against is None else board.differences(against)
    metric = board.track.ranked_by.name
    exported = [each.name for each in board.track.exported]
    for row in board.rows:
        result, difference = row.result, differences.get(row.result.name)
        labels: dict[str, Any] = {
            "learner": result.name,
            "task": ALL_TASKS,
            "track": board.track.name,
            "kind": result.kind,
        }
        overall = labels | dict(zip(("rank_best", "rank_worst"), row.rank or (None, None), strict=True))
        overall |= _spread(metric, row.score) | _counts(list(result.tasks.values()))
        overall |= row.means
        overall |= {"cpu_time_s": result.cpu_time_s}
        yield _rounded(overall | _spread("difference", difference.overall if difference else None))
        for name, task in result.tasks.items():
            cells = labels | {"task": name} | _spread(metric, task.estimate) | _counts([task])
            cells |= {field: task.mean(field) for field in [*exported, "cpu_time_s"]}
            yield _rounded(cells | _spread("difference", difference.tasks.get(name) if difference else None))


def csv_text(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _spread(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    values = (None if math.isnan(value) else value for value in estimate or ())
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=False))


def _counts(tasks: list[TaskResult]) -> dict[str, int]:
    records, n_runs = (
        [record for task in tasks for record in task.records],
        sum(task.n_runs for task in tasks),
    )
    return {
        "n_worlds": sum(len(task.n_repeats) for task in tasks),
        "n_runs": n_runs,
        "n_missing": n_runs - len(records),
        "n_failed": sum(record.failed for record in records),
        "n_unsupported": sum(record.status == "unsupported" for record in records),
    }


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return {key: float(f"{value:.6g}") if isinstance(value, float) else value for key, value in row.items()}
