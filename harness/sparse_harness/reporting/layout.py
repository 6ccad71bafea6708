"""Decides what the tables of a board say, in any format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from sparse_harness.reporting.intervals import Estimate
from sparse_harness.reporting.results import TaskResult
from sparse_harness.reporting.standings import Board, Difference, Standing
from sparse_harness.tracks.metric import Metric

DASH, NOTHING = "\N{EN DASH}", "-"
_MAX_REASON = 120


@dataclass(frozen=True)
class Table:
    """Plain text in rows.

    Attributes:
        align: `l` or `r` for each column.
        splittable: a narrow screen may show its columns in several blocks, each with the first.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    align: str
    notes: list[str] = field(default_factory=list)
    splittable: bool = False


def board_tables(board: Board, against: str | None = None) -> list[Table]:
    if len(board.rows) == 1:
        return [learner_table(board.rows[0], board_notes(board))]
    tables = [ranking_table(board), task_table(board)]
    if against is not None and (differences := board.differences(against)):
        tables.append(_difference_table(board, against, differences))
    return tables


def learner_table(row: Standing, notes: Sequence[str] = ()) -> Table:
    """One learner, with a row for each task."""
    result = row.result
    metric = result.track.ranked_by
    beside = result.track.beside
    rows = [
        [
            name,
            task_score(task),
            interval(task.estimate, metric),
            *(mean_text(task.mean(other.name), other) for other in beside),
            _reason(task),
        ]
        for name, task in result.tasks.items()
    ]
    if len(rows) > 1:
        others = [other.text(row.means[other.name]) if other.name in row.means else "" for other in beside]
        rows.append(["mean", metric.text(row.score.mean), interval(row.score, metric), *others, ""])
    why = "commonest reason" if "reason" in result.track.metrics else "commonest failure"
    header = ["task", metric.label, "95% CI", *(other.label for other in beside), why]
    if not any(cells[-1] for cells in rows):
        header, rows = header[:-1], [cells[:-1] for cells in rows]
    return Table(result.name, header, rows, ("l" + "r" * (2 + len(beside)) + "l")[: len(header)], list(notes))


def ranking_table(board: Board) -> Table:
    metric, *others = board.track.headline
    columns = {
        "rank": [rank_text(row) for row in board.rows],
        "learner": [row.result.name for row in board.rows],
        metric.label: [metric.text(row.score.mean) for row in board.rows],
        "95% CI": [interval(row.score, metric) for row in board.rows],
    }
    for other in others:
        columns[other.label] = [other.text(row.means[other.name]) for row in board.rows]
    columns["CPU s/run"] = [seconds(row.result.cpu_time_s) for row in board.rows]
    notes = board_notes(board)
    if any(row.rank and row.rank[0] != row.rank[1] for row in board.rows):
        notes.insert(0, "A range of ranks is a tie: paired 95% intervals do not separate those learners.")
    title = metric.title + (" (lower is better)" if metric.better == "lower" else "")
    rows = [list(cells) for cells in zip(*columns.values(), strict=True)]
    return Table(f"{title}, averaged over tasks", list(columns), rows, "ll".ljust(len(columns), "r"), notes)


def task_table(board: Board) -> Table:
    rows = [
        [row.result.name, *(task_cell(row.result.tasks.get(task)) for task in board.tasks)]
        for row in board.rows
    ]
    declined = any(task.declined for row in board.rows for task in row.result.tasks.values())
    metric = board.track.ranked_by
    return Table(
        f"Runs {metric.label}, by task" if metric.is_rate else f"{metric.title}, by task",
        ["learner", *board.tasks],
        rows,
        "l" + "r" * len(board.tasks),
        ["n/a: the learner declines the task, which scores as failing it does."] if declined else [],
        splittable=True,
    )


def board_notes(board: Board) -> list[str]:
    """Flag all that makes a row less than it looks."""
    notes = []
    for row in board.rows:
        result, faults = row.result, []
        if result.n_missing:
            faults.append(
                f"{result.n_missing} of {result.n_runs} planned runs are missing, and count as failed"
            )
        if absent := [task for task in board.tasks if task not in result.tasks]:
            faults.append(f"not run on {', '.join(absent)}, which counts as failed")
        if result.n_failed:
            faults.append(f"{result.n_failed} of {result.n_runs} runs failed")
        if result.kind == "unranked":
            n_unranked = sum(not record.ranked for record in result.records)
            faults.append(f"{n_unranked} of {result.n_runs} runs are unranked")
        if result.n_duplicates:
            faults.append(
                f"{result.n_duplicates} duplicate record(s), of which only the last of a run counts"
            )
        if faults:
            notes.append(f"{result.name}: {'; '.join(faults)}.")
    if len({row.result.records[0].key for row in board.rows}) > 1:
        notes.append("The learners ran with different keys, so they met different worlds.")
    return notes


def rank_text(row: Standing) -> str:
    if row.rank is None:
        return row.result.kind
    best, worst = row.rank
    return str(best) if best == worst else f"{best}{DASH}{worst}"


def mean_text(mean: float | None, metric: Metric) -> str:
    return NOTHING if mean is None else metric.text(mean)


def interval(estimate: Estimate, metric: Metric) -> str:
    if math.isnan(estimate.low):
        return NOTHING
    return f"{metric.text(estimate.low).removesuffix('%')}{DASH}{metric.text(estimate.high)}"


def task_score(task: TaskResult) -> str:
    metric = task.track.ranked_by
    return f"{task.n_successes}/{task.n_runs}" if metric.is_rate else metric.text(task.resampled.mean)


def task_cell(task: TaskResult | None) -> str:
    if task is None:
        return NOTHING
    return "n/a" if task.declined else task_score(task)


def seconds(value: float | None) -> str:
    return NOTHING if value is None else format(value, ".2f" if value < 1 else ".1f")


def _reason(task: TaskResult) -> str:
    if (commonest := task.commonest_reason()) is None:
        return ""
    reason, count = commonest
    return f"{count}x {reason if len(reason) <= _MAX_REASON else reason[:_MAX_REASON] + '...'}"


def _difference_table(board: Board, against: str, differences: dict[str, Difference]) -> Table:
    metric = board.track.ranked_by
    scale, form = (100, "+.1f") if metric.is_rate else (1, f"+{metric.format}")
    rows = []
    for name, difference in differences.items():
        mean, low, high = (format(scale * value, form) for value in difference.overall)
        above, below = difference.overall.low > 0, difference.overall.high < 0
        verdict = "tied" if not (above or below) else "better" if above == (metric.sign > 0) else "worse"
        reach = NOTHING if math.isnan(difference.overall.low) else f"{low} to {high}"
        rows.append([name, mean, reach, str(difference.n_worlds), verdict])
    what = f"Points of {metric.label} rate" if metric.is_rate else metric.title
    header = ["learner", "difference", "95% CI", "worlds", "verdict"]
    return Table(f"{what} against {against}, paired on shared worlds", header, rows, "lrrrl")
