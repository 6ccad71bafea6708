"""Writes tables as Markdown and LaTeX. Whatever a cell holds stays text."""

import re

from sparse_harness.reporting.cells import DASH
from sparse_harness.reporting.layout import Table
from sparse_harness.text import printable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's end, a bracket or a star would be read as an argument of `\\`.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        DASH: "--",
    }
)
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


def latex(table: Table) -> str:
    """Return a float that needs the booktabs package."""
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    caption = _latex_text(" ".join([f"{table.title}.", *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{table.align}}}",
    ]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)
