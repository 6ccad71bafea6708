"""A table as plain text, and its layout in Markdown and in a terminal. Whatever a cell holds stays text."""

import math
import re
from dataclasses import dataclass, field, replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from sparse_harness.reporting.tables.cells import DASH, PLUS_MINUS
from sparse_harness.text import printable

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_GAP = 2
_MAX_NAME_WIDTH = 30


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


def markdown(table: Table) -> str:
    """Return a table with its title above and its notes below."""
    rules = ["--:" if side == "r" else ":--" for side in table.align]
    header, *rows = ([_markdown_text(cell) for cell in row] for row in (table.header, *table.rows))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))
    notes = (f"*{_markdown_text(note).strip()}*" for note in table.notes)
    return "\n\n".join([f"**{_markdown_text(table.title).strip()}**", grid, *notes]) + "\n"


def print_tables(tables: list[Table], console: Console) -> None:
    """Print tables within the width of `console`."""
    for place, table in enumerate(map(_in_ascii, tables) if console.options.ascii_only else tables):
        if place:
            console.print()
        console.print(_text(table.title), style="bold")
        name_width, *widths = _widths(table)
        room = console.width + _GAP if table.splittable else math.inf
        for number, columns in enumerate(
            column_blocks([min(name_width, _MAX_NAME_WIDTH + _GAP), *widths], 1, room)
        ):
            if number:
                console.print()
            console.print(_grid(table, columns, console.width))
        for note in table.notes:
            console.print(_text(note))


def _markdown_text(text: str) -> str:
    """Escape `text`, so that Markdown shows it as it is."""
    # The last three would otherwise become links.
    return re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _in_ascii(table: Table) -> Table:
    notes, *rows = ([text.replace(PLUS_MINUS, "+-") for text in row] for row in (table.notes, *table.rows))
    return replace(table, rows=rows, notes=notes)


def _widths(table: Table) -> list[int]:
    """Return the width that each column asks for, with the gap after it."""
    return [
        max(map(cell_len, [*_heading(table, column).split("\n"), *(row[column] for row in table.rows)]))
        + _GAP
        for column in range(len(table.header))
    ]


def column_blocks(widths: list[int], n_names: int, room: float) -> list[list[int]]:
    """Return the groups of columns that fit side by side. Each starts with the first `n_names` columns."""
    blocks = [list(range(n_names))]
    for column in range(n_names, len(widths)):
        if len(blocks[-1]) > n_names and sum(widths[each] for each in (*blocks[-1], column)) > room:
            blocks.append(list(range(n_names)))
        blocks[-1].append(column)
    return blocks


def _heading(table: Table, column: int) -> str:
    """Break a long task's name in two lines, at the hyphen nearest its middle."""
    name = printable(table.header[column])
    breaks = [place + 1 for place, character in enumerate(name) if character == "-"]
    if not table.splittable or len(table.header) < 6 or not breaks:
        return name
    place = min(breaks, key=lambda place: abs(2 * place - len(name)))
    return f"{name[:place]}\n{name[place:]}"


def _grid(table: Table, columns: list[int], width: int) -> Grid:
    # The last heading takes two lines before a name has to.
    is_tight = table.align[-1] == "r" and not table.splittable and sum(_widths(table)) > width + _GAP
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        left = table.align[column] == "l"
        prose = left and column > 0 and table.header[column] != "learner"
        heading = _heading(table, column)
        grid.add_column(
            Text(heading.replace(" ", "\n") if is_tight and column == columns[-1] else heading),
            justify="left" if left else "right",
            no_wrap=not left,
            overflow="fold",
            max_width=_MAX_NAME_WIDTH if left and not prose else None,
        )
    for row in table.rows:
        grid.add_row(*(_text(row[column]) for column in columns))
    return grid


def _text(cell: str) -> Text:
    # A plain hyphen, since not every console's encoding has the dash.
    return Text(printable(cell).replace(DASH, "-"))
