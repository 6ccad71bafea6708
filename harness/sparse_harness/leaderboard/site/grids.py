"""The site's tables: a report's text, with the links, the shades and the order that a page adds."""

import math
from dataclasses import dataclass, field, replace

from sparse_harness.leaderboard.boards import SuiteBoard, headline, leaders
from sparse_harness.leaderboard.glossary import terms_by_name
from sparse_harness.leaderboard.site import places
from sparse_harness.reporting.plots import Look, looks
from sparse_harness.reporting.statistics.standings import Ladder
from sparse_harness.reporting.statistics.task_result import TaskResult
from sparse_harness.reporting.tables import cells, layout
from sparse_harness.reporting.tables.formats import Table
from sparse_harness.tracks.metric import Metric

ASCENDING = "ascending"
DESCENDING = "descending"
_TERMS_OF_HEADINGS = {"leaders": "rank", "tasks": "task", "entries": "entry"}


@dataclass
class Heading:
    """A column's heading.

    Attributes:
        link: the page that explains it.
        first_order: the order that puts its best first, if the table can be sorted.
    """

    text: str
    align: str
    link: str | None
    first_order: str | None = None


@dataclass
class Cell:
    """A cell. It sorts by `value` if it has one, since its text is rounded. NaN sorts last.

    One with `links` shows those texts in place of its own, each with its link.
    """

    text: str
    link: str | None = None
    value: float | None = None
    shade: int | None = None
    hint: str | None = None
    look: Look | None = None
    links: dict[str, str] = field(default_factory=dict)


@dataclass
class Row:
    """A row, and perhaps a sentence to stand under it."""

    cells: list[Cell]
    is_faint: bool = False
    remark: str = ""


@dataclass
class Grid:
    """A table of a page. The column `name_column` names the rows, and stays in view as it scrolls."""

    title: str
    headings: list[Heading]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    name_column: int = 0


def plain_grid(table: Table) -> Grid:
    """Return a table whose headings link to the glossary."""
    terms = terms_by_name()
    headings = []
    for text, align in zip(table.header, table.align, strict=True):
        term = terms.get(_TERMS_OF_HEADINGS.get(text, text))
        headings.append(Heading(text, align, f"{places.GLOSSARY}#{term.anchor}" if term else None))
    return Grid(table.title, headings, [Row(list(map(Cell, row))) for row in table.rows], table.notes)


def remarked_grid(table: Table) -> Grid:
    """Likewise, but a last column of sentences goes under the rows, where a phone has room for it."""
    if table.align[-1] != "l":
        return plain_grid(table)
    shorter = [row[:-1] for row in table.rows]
    grid = plain_grid(replace(table, header=table.header[:-1], rows=shorter, align=table.align[:-1]))
    for row, texts in zip(grid.rows, table.rows, strict=True):
        row.remark = texts[-1]
    return grid


def learners_grid(each: SuiteBoard, table: Table) -> Grid:
    """Return a table with a row for each entry of a board, which can be sorted, and links to the entries."""
    grid = plain_grid(table)
    grid.name_column = table.header.index("learner")
    for heading in grid.headings:
        heading.first_order = ASCENDING
    keys = looks(each.board)
    for row, standing in zip(grid.rows, each.board.rows, strict=True):
        row.is_faint = standing.rank is None
        row.cells[grid.name_column].link = places.entry_page(each.suite.name, standing.result.name)
        row.cells[grid.name_column].look = keys[standing.result.name]
    return grid


def leaders_grid(boards: list[SuiteBoard]) -> Grid:
    """Return each board's leaders, with links to the board and to them."""
    grid = plain_grid(headline(boards))
    for row, each in zip(grid.rows, (each for each in boards if not each.lower), strict=True):
        row.cells[0].link = places.board_page(each.suite.name)
        row.cells[1].links = {name: places.entry_page(each.suite.name, name) for name in leaders(each.board)}
    return grid


def ranking_grid(each: SuiteBoard) -> Grid:
    """Return a board's ranking."""
    grid = learners_grid(each, each.ranking())
    rows = each.board.rows
    first, *others = each.board.headline
    columns: dict[str, tuple[str, list[float | None]]] = {
        "rank": (ASCENDING, list(range(len(rows)))),
        first.label: (_best_first(first), [row.score.mean for row in rows]),
        "95% CI": (_best_first(first), [row.score.low for row in rows]),
        "CPU s/run": (ASCENDING, [row.result.cpu_time_s for row in rows]),
    }
    for other in others:
        columns[other.label] = (_best_first(other), [row.means[other.name] for row in rows])
    if lenient := each.board.track.lenient:
        columns[lenient.label] = (_best_first(lenient), list(map(each.lenient_mean, rows)))
    for column, heading in enumerate(grid.headings):
        if heading.text in columns:
            heading.first_order, values = columns[heading.text]
            for row, value in zip(grid.rows, values, strict=True):
                row.cells[column].value = math.nan if value is None else value
    return grid


def rungs_grid(each: SuiteBoard) -> Grid | None:
    """Return each entry's highest solved rungs, or None for a board without any."""
    if (table := layout.rung_table(each.whole_ladders)) is None:
        return None
    grid = learners_grid(each, table)
    for heading in grid.headings[1:]:
        heading.first_order = DESCENDING
        heading.link = f"{places.GLOSSARY}#rung"
    return grid


def heatmap_grid(each: SuiteBoard, tasks: list[str], ladder: Ladder | None = None) -> Grid:
    """Return each entry's score on `tasks`. They may be those of a `ladder`."""
    grid = learners_grid(each, layout.task_table(each.whole_ladders, tasks, ladder))
    for heading in grid.headings[1:]:
        heading.first_order = _best_first(each.board.track.ranked_by)
        heading.link = places.task_page(heading.text)
    for row, standing in zip(grid.rows, each.whole_ladders.rows, strict=True):
        row.cells[1:] = [_shaded(standing.result.tasks.get(task)) for task in tasks]
    return grid


def _shaded(task: TaskResult | None) -> Cell:
    if task is None or task.shown_mean(task.track.ranked_by.name) is None:
        return Cell(cells.task_cell(task), value=math.nan)
    metric = task.track.ranked_by
    hint = f"95% CI {cells.task_interval(task)}"
    return Cell(cells.task_cell(task), value=task.score, shade=metric.shade(task.score), hint=hint)


def _best_first(metric: Metric) -> str:
    return ASCENDING if metric.better == "lower" else DESCENDING
