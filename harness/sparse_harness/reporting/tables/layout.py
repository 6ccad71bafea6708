"""Decides what the tables of a board say, in any format."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sparse_harness.reporting.statistics.standings import Board, Ladder, Standing
from sparse_harness.reporting.statistics.task_result import TaskResult
from sparse_harness.reporting.tables.cells import (
    NOTHING,
    difference_cells,
    headline_cell,
    interval,
    mean_text,
    rank_text,
    seconds,
    task_cell,
    task_interval,
    verdict,
    with_deviation,
)
from sparse_harness.reporting.tables.formats import Table
from sparse_harness.reporting.tables.notes import board_notes, deviation_notes, difference_notes, trait_notes
from sparse_harness.reporting.tables.shortfalls import shortfall_text
from sparse_harness.tracks.track import Track


def board_tables(board: Board, against: str | None = None) -> list[Table]:
    """Return the tables of a report, with each learner's difference from the one named `against`."""
    if len(board.rows) == 1:
        first = learner_table(board.rows[0], board_notes(board))
        by_task = []
    else:
        first = ranking_table(board)
        by_task = task_tables(board)
    first = replace(first, notes=first.notes + trait_notes(board))
    own = [row for row in board.rows if not row.result.published]
    tables = [first, rung_table(board), *by_task, occasional_table(own)]
    if any(row.result.name == against for row in board.rows) and len(board.rows) > 1:
        tables.append(_difference_table(board, str(against)))
    return [table for table in tables if table is not None]


def learner_table(row: Standing, notes: Sequence[str] = ()) -> Table:
    """One learner, with a row for each task."""
    result = row.result
    metric = result.track.ranked_by
    table = _results_table(result.name, "task", result.tasks, result.track)
    rows = table.rows
    if len(rows) > 1:
        means = {each.label: headline_cell(row, each) for each in result.track.headline}
        means["95% CI"] = interval(row.score, metric)
        rows = [*rows, ["mean", *(means.get(heading, "") for heading in table.header[1:])]]
    return replace(table, rows=rows, notes=[*table.notes, *notes])


def one_task_table(board: Board, rows: Sequence[Standing], task: str) -> Table:
    """One task, with these rows of a board."""
    results = {row.result.name: row.result.task(task) for row in rows}
    inapplicable = {name for result in results.values() for name in result.inapplicable}
    beside = [metric for metric in board.track.beside if metric.name not in inapplicable]
    return _results_table(task, "learner", results, replace(board.track, beside=beside))


def _results_table(title: str, noun: str, results: dict[str, TaskResult], track: Track) -> Table:
    """A row for each of the named `results`, with why its runs fell short if any did."""
    tasks = results.values()
    columns = {
        noun: list(results),
        track.ranked_by.label: list(map(task_cell, tasks)),
        "95% CI": list(map(task_interval, tasks)),
    }
    for other in track.beside:
        means = [task.shown_mean(other.name) for task in tasks]
        if any(mean is not None for mean in means):
            spread = other is with_deviation(track)
            columns[other.label] = [
                mean_text(mean, other, task.shown_deviation(other.name) if spread else None)
                for mean, task in zip(means, tasks, strict=True)
            ]
    align = "l".ljust(len(columns), "r")
    if any(shortfalls := list(map(shortfall_text, tasks))):
        columns["why runs fell short"] = shortfalls
        align += "l"
    rows = [list(cells) for cells in zip(*columns.values(), strict=True)]
    return Table(title, list(columns), rows, align, deviation_notes(rows))


def ranking_table(board: Board) -> Table:
    """A row for each learner, with its rank and its means over all tasks."""
    metric, *others = board.headline
    columns = {
        "rank": [rank_text(row) for row in board.rows],
        "learner": [row.result.name for row in board.rows],
        metric.label: [headline_cell(row, metric) for row in board.rows],
        "95% CI": [interval(row.score, metric) for row in board.rows],
    }
    for other in others:
        columns[other.label] = [headline_cell(row, other) for row in board.rows]
    columns["CPU s/run"] = [seconds(row.result.cpu_time_s) for row in board.rows]
    rows = [list(cells) for cells in zip(*columns.values(), strict=True)]
    notes = deviation_notes(rows) + board_notes(board)
    if any(row.rank and row.rank[0] != row.rank[1] for row in board.rows):
        cause = "paired 95% intervals do not separate those learners"
        if all(math.isnan(row.score.low) for row in board.rows):
            cause = "too few worlds differ to give an interval. Run more of them"
        notes.insert(0, f"A range of ranks is a tie: {cause}.")
    title = metric.title + (" (lower is better)" if metric.better == "lower" else "")
    return Table(f"{title}, averaged over tasks", list(columns), rows, "ll".ljust(len(columns), "r"), notes)


def rung_table(board: Board) -> Table | None:
    """Each learner's highest solved rung on each ladder, or None if there are no ladders or no rate."""
    rate = board.track.rate
    if rate is None or not board.ladders:
        return None
    rows = [
        [row.result.name, *(str(ladder.highest_rung(row.result, rate)) for ladder in board.ladders)]
        for row in board.rows
    ]
    note = (
        f"A rung counts as {rate.label} when more than half of its runs are, whatever happens on the rungs "
        "below. Missing and failed runs count against it. 0 stands for no rung."
    )
    header = ["learner", *(ladder.name for ladder in board.ladders)]
    return Table(
        f"Highest {rate.label} rung", header, rows, "l".ljust(len(header), "r"), [note], splittable=True
    )


def task_tables(board: Board) -> list[Table]:
    """The score of each learner on each task: a table for each ladder, and one for the other tasks."""
    tables = [task_table(board, list(ladder.tasks.values()), ladder) for ladder in board.ladders]
    if others := tasks_off_ladders(board):
        tables.append(task_table(board, others))
    return tables


def tasks_off_ladders(board: Board) -> list[str]:
    """Return the tasks that are on none of the board's ladders."""
    placed = {task for ladder in board.ladders for task in ladder.tasks.values()}
    return [task for task in board.tasks if task not in placed]


def task_table(board: Board, tasks: list[str], ladder: Ladder | None = None) -> Table:
    """The score of each learner on each of `tasks`, which may be those of a `ladder`."""
    rows = [
        [row.result.name, *(task_cell(row.result.tasks.get(task)) for task in tasks)] for row in board.rows
    ]
    declined = any(row.result.task(task).declined for row in board.rows for task in tasks)
    metric = board.track.ranked_by
    what = f"Runs {metric.label}" if metric.is_rate else metric.title
    counts = ", which scores as failing it does"
    notes = (
        [f"n/a: the learner declines the task{'' if metric.failed is None else counts}."] if declined else []
    )
    return Table(
        f"{what} on the ladder {ladder.name}, from the lowest rung" if ladder else f"{what}, by task",
        ["learner", *tasks],
        rows,
        "l" + "r" * len(tasks),
        deviation_notes(rows) + notes,
        splittable=True,
    )


def occasional_table(standings: Sequence[Standing]) -> Table | None:
    """The scores that only some runs have, for each learner and task with any, or None if there are none."""
    metrics = standings[0].result.track.occasional
    rows = []
    for row in standings:
        for name, task in row.result.tasks.items():
            means = [task.mean(metric.name) for metric in metrics]
            if any(mean is not None for mean in means):
                deviations = [task.shown_deviation(metric.name) for metric in metrics]
                rows.append([row.result.name, name, *map(mean_text, means, metrics, deviations)])
    if not rows:
        return None
    header = ["learner", "task", *(metric.label for metric in metrics)]
    notes = [" ".join(f"{metric.label}: {metric.meaning}" for metric in metrics), *deviation_notes(rows)]
    return Table(
        "Further scores, over the runs that have them", header, rows, "ll".ljust(len(header), "r"), notes
    )


def _difference_table(board: Board, against: str) -> Table:
    metric = board.track.ranked_by
    differences = board.differences(against)
    rows = [
        [
            name,
            *difference_cells(difference.overall, metric),
            str(difference.n_worlds),
            NOTHING if difference.is_flattered else verdict(difference.overall, metric),
        ]
        for name, difference in differences.items()
    ]
    what = f"Points of {metric.label} rate" if metric.is_rate else metric.title
    header = ["learner", "difference", "95% CI", "worlds", "verdict"]
    notes = difference_notes(board, against, list(differences))
    return Table(f"{what} against {against}, paired on shared worlds", header, rows, "lrrrl", notes)
