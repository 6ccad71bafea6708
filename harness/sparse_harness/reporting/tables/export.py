"""A board's numbers, unformatted, for other programs."""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

from sparse_harness.reporting.statistics.intervals import Estimate
from sparse_harness.reporting.statistics.standings import Board, Difference, Standing
from sparse_harness.reporting.statistics.task_result import TaskResult
from sparse_harness.text import printable

ALL_TASKS = "(all)"


def flat_rows(board: Board, against: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield, for each learner, a row for all tasks together and then one for each task."""
    differences = {} if against is None else board.differences(against)
    tasks = [task for row in board.rows for task in row.result.tasks.values()]
    fields = [metric.name for metric in board.track.exported]
    occasional = [metric.name for metric in board.track.occasional]
    if any(task.mean(name) is not None for task in tasks for name in occasional):
        fields += [name for name in occasional if name != board.track.ranked_by.name]
    has_published = any(row.result.published for row in board.rows)
    for row in board.rows:
        difference = differences.get(row.result.name)
        origin = {"published": row.result.published} if has_published else {}
        for cells in (_overall_row(board, row, difference), *_task_rows(board, row, difference, fields)):
            yield _rounded(cells | origin)


def _overall_row(board: Board, row: Standing, difference: Difference | None) -> dict[str, Any]:
    result = row.result
    cells = _labels(row, ALL_TASKS)
    cells |= dict(zip(("rank_best", "rank_worst"), row.rank or (None, None), strict=True))
    leading = board.track.ranked_by.name
    cells |= _spread(leading, row.score) | {f"{leading}_std": row.deviations[leading]}
    cells |= _counts(list(result.tasks.values()))
    for name, mean in row.means.items():
        cells |= {name: mean, f"{name}_std": row.deviations[name]}
    cells["cpu_time_s"] = result.cpu_time_s
    cells |= _spread("difference", difference.overall if difference else None)
    if rate := board.track.rate:
        cells |= {f"highest_rung_{each.name}": each.highest_rung(result, rate) for each in board.ladders}
    if not all(record.ranked for each in board.rows for record in each.result.records):
        cells |= dict(zip(("time_limit_s", "memory_limit_mb"), result.limits, strict=True))
    return cells | _provenance(row, None)


def _task_rows(
    board: Board, row: Standing, difference: Difference | None, fields: list[str]
) -> Iterator[dict[str, Any]]:
    places = {
        task: {"ladder": ladder.name, "rung": rung}
        for ladder in board.ladders
        for rung, task in ladder.tasks.items()
    }
    for name, task in row.result.tasks.items():
        leading = board.track.ranked_by
        cells = _labels(row, name) | _spread(leading.name, task.estimate(leading))
        cells |= {f"{leading.name}_std": task.shown_deviation(leading.name)} | _counts([task])
        for field in fields:
            cells |= {field: task.shown_mean(field), f"{field}_std": task.shown_deviation(field)}
        cells["cpu_time_s"] = task.shown_mean("cpu_time_s")
        cells |= _spread("difference", difference.tasks.get(name) if difference else None)
        yield cells | places.get(name, {}) | _provenance(row, name)


def _labels(row: Standing, task: str) -> dict[str, Any]:
    return {"learner": row.result.name, "task": task, "track": row.result.track.name, "kind": row.result.kind}


def _provenance(row: Standing, task: str | None) -> dict[str, Any]:
    """Return the traits, of one task or of all, and the revision of the scores."""
    result = row.result
    traits = {trait.name.replace(" ", "_"): result.answer(trait, task) for trait in result.track.traits}
    return traits | {"score_revision": result.revisions[0]}


def csv_text(rows: list[dict[str, Any]]) -> str:
    """Return `rows` as CSV, with a column for each key that any has. None becomes an empty cell."""
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(key)) for key in columns] for row in rows)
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
    records = [record for task in tasks for record in task.records]
    n_runs = sum(task.n_runs for task in tasks)
    return {
        "n_worlds": sum(len(task.n_repeats) for task in tasks),
        "n_runs": n_runs,
        "n_missing": n_runs - len(records),
        "n_failed": sum(record.failed for record in records),
        "n_unsupported": sum(record.status == "unsupported" for record in records),
    }


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row with its floats to six digits."""
    return {key: float(f"{value:.6g}") if isinstance(value, float) else value for key, value in row.items()}
