"""Says in a sentence why a task's runs fell short."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from sparse_harness.records.record import Record
from sparse_harness.reporting.statistics.task_result import TaskResult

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
    figures: dict[str, float] | None = None


class _Range(list[float]):
    """Some numbers, which are formatted as their range.

    >>> f"{_Range([383, 90, 383])} and {_Range([0.801, 0.802]):.2f} and {_Range([2.1, 152]):.2g}"
    '90 to 383 and 0.80 and 2.1 to 150'
    """

    def __format__(self, spec: str) -> str:
        least, most = (format(end, spec) for end in (min(self), max(self)))
        least, most = (f"{float(end):,.0f}" if re.search(r"e\+0[1-8]", end) else end for end in (least, most))
        return least if least == most else f"{least} to {most}"


def shortfall_text(task: TaskResult) -> str:
    """Describe the commonest way in which runs fell short and count the others, or return "" if none did."""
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
        ranges = {name: _Range(each.figures[name] for each in alike if each.figures) for name in figures}
        detail = detail.format(**ranges)
    elif any(each.detail != detail for each in alike):
        detail = f"in one, {detail}"
    if len(detail) > _MAX_DETAIL:
        detail = detail[:_MAX_DETAIL] + "..."
    rest = Counter(each.summary for kind in (*kinds.values(), missing) if kind is not alike for each in kind)
    others = ", ".join(f"{name[0].lower()}{name[1:]} in {count}" for name, count in rest.most_common())
    text = f"{summary} in {where}: {detail}" if detail else f"{summary} in {where}"
    return f"{text.removesuffix('.')}. Besides, {others}" if others else text


def _shortfall(task: TaskResult, record: Record) -> _Shortfall | None:
    if record.status != "ok":
        cause = (record.error or record.reason or "").strip().partition("\n")[0]
        return _Shortfall(_STATUSES[record.status], cause)
    if not record.reason or "reason" in task.inapplicable:
        return None
    if (reason := task.track.reason_of(vars(record))) and reason.summary:
        return _Shortfall(reason.summary, reason.detail, record.reason_figures)
    rate = task.track.rate
    return _Shortfall(f"Not {rate.label}" if rate else "Short", record.reason)
