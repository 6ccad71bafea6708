"""Says in a sentence why a task's runs fell short."""

import re
from collections import defaultdict
from typing import NamedTuple

from sparse_harness.records.record import Record
from sparse_harness.reporting.task_result import TaskResult

_MAX_DETAIL = 120
_STATUSES = {
    "unsupported": "Declined",
    "error": "An error",
    "timeout": "Out of time",
    "memory": "Out of memory",
    "crashed": "A crash",
}


class _Shortfall(NamedTuple):
    """One run's. `detail` is a template for `figures`, or else text as the record has it."""

    summary: str
    detail: str
    figures: tuple[str, ...] = ()


def commonest_shortfall(task: TaskResult) -> str:
    """Describe the commonest way in which runs failed or were not solved, or return "" if none did."""
    kinds = defaultdict(list)
    for record in task.records:
        if found := _shortfall(task, record):
            kinds[found.summary, re.sub(r"\d[\d.e+-]*", "", found.detail)].append(found)
    missing = [_Shortfall("No record", "")] * (task.n_runs - len(task.records))
    if not (alike := max([*kinds.values(), missing], key=len)):
        return ""
    where = f"{len(alike)} of {task.n_runs} runs"
    if len(alike) == task.n_runs:
        where = {1: "the only run", 2: "both runs"}.get(task.n_runs, f"all {task.n_runs} runs")
    summary, detail, figures = alike[0]
    if figures:
        detail = detail.format(*map(_span, zip(*(each.figures for each in alike), strict=True)))
    elif any(each.detail != detail for each in alike):
        detail = f"in one, {detail}"
    if len(detail) > _MAX_DETAIL:
        detail = detail[:_MAX_DETAIL] + "..."
    return f"{summary} in {where}: {detail}" if detail else f"{summary} in {where}"


def _shortfall(task: TaskResult, record: Record) -> _Shortfall | None:
    if record.status != "ok":
        cause = (record.error or record.reason or "").strip().partition("\n")[0]
        return _Shortfall(_STATUSES[record.status], cause)
    if not record.reason or "reason" in task.inapplicable:
        return None
    if found := task.track.wording_of(record.reason):
        wording, figures = found
        return _Shortfall(wording.summary, wording.detail, figures)
    rate = task.track.rate
    return _Shortfall(f"Not {rate.label}" if rate else "Short", record.reason)


def _span(figures: tuple[str, ...]) -> str:
    """Write the range of some numbers.

    >>> _span(("383", "90", "383")), _span(("80", "80"))
    ('90 to 383', '80')
    """
    least = min(figures, key=float)
    most = max(figures, key=float)
    return least if least == most else f"{least} to {most}"
