"""Writes tables as Markdown. Whatever a cell holds stays text."""

import re

from sparse_harness.reporting.table import Table
from sparse_harness.text import printable

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_text(text: str) -> str:
    """Escape `text`, so that Markdown shows it as it is."""
    # The last three would otherwise become links.
    return re.sub(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text)).translate(_ENTITIES)


def markdown(table: Table) -> str:
    """Return a table with its title above and its notes below."""
    rules = ["--:" if side == "r" else ":--" for side in table.align]
    header, *rows = ([markdown_text(cell) for cell in row] for row in (table.header, *table.rows))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rules, *rows))
    notes = (f"*{markdown_text(note).strip()}*" for note in table.notes)
    return "\n\n".join([f"**{markdown_text(table.title).strip()}**", grid, *notes]) + "\n"
