"""Writes a table as LaTeX floats. LaTeX itself shrinks one that would not fit its column."""

import re
import unicodedata
from dataclasses import replace

from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from sparse_harness.reporting.tables.formats import Table, column_blocks
from sparse_harness.text import printable

PACKAGES = r"% Needs \usepackage{booktabs,graphicx}"
# More than these would be shrunk until they cannot be read, so they go into further floats.
_MAX_LINE_CHARACTERS = 100
_MAX_LINES = 34
_MAX_CAPTION_CHARACTERS = 600
_MAX_CELL_CHARACTERS = 32
_MAX_WORD_CHARACTERS = 19
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex(table: Table) -> str:
    """Return a float, or several if the table is too wide or too long. Each repeats the rows' names."""
    table = replace(table, rows=[list(map(_shown, row)) for row in table.rows])
    caption = _shown(" ".join([f"{table.title}.", *table.notes]))
    paragraphs = []
    if len(caption) > _MAX_CAPTION_CHARACTERS:
        caption = f"{table.title}."
        paragraphs = [rf"{{\sloppy\noindent {latex_text(note)}\par}}" for note in table.notes]
    lines = [PACKAGES]
    n_names = 2 if table.header[1:2] in (["learner"], ["task"]) and len(table.header) > 2 else 1
    lengths = (max(map(len, cells)) for cells in zip(table.header, *table.rows, strict=True))
    widths = [min(length, _MAX_CELL_CHARACTERS) + 2 for length in lengths]
    for columns in column_blocks(widths, n_names, _MAX_LINE_CHARACTERS):
        longest = max((len(row[column]) for row in table.rows for column in columns), default=0)
        height = 1 if longest <= _MAX_CELL_CHARACTERS else longest // _MAX_WORD_CHARACTERS + 1
        n_rows = max((_MAX_LINES - len(caption) // _MAX_CELL_CHARACTERS) // height, 1)
        for first in range(0, len(table.rows) or 1, n_rows):
            lines += _float(table, columns, table.rows[first : first + n_rows], caption)
            caption = f"{table.title}, continued."
    return "\n".join(lines + paragraphs) + "\n"


def _float(table: Table, columns: list[int], rows: list[list[str]], caption: str) -> list[str]:
    def line(row: list[str]) -> str:
        return " & ".join(_cell(row[column]) for column in columns) + r" \\"

    return [
        r"\begin{table}[!htbp]",
        r"\sloppy\setlength{\belowcaptionskip}{1ex}",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\centering\small{_FITTED}",
        rf"\begin{{tabular}}{{@{{}}{''.join(table.align[column] for column in columns)}@{{}}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]


def _cell(text: str) -> str:
    if len(text) <= _MAX_CELL_CHARACTERS:
        return latex_text(text)
    return rf"\parbox[t]{{20em}}{{\raggedright\strut {latex_text(text)}\strut}}"


def latex_text(text: str) -> str:
    r"""Escape `text`. A long word may be broken anywhere.

    >>> print(latex_text("β-VAE für 5%"))
    \ensuremath{\beta}-VAE f\"ur 5\%
    """
    words = _shown(text).split(" ")
    joints = (r"\allowbreak{}" if len(word) > _MAX_WORD_CHARACTERS else "" for word in words)
    escaped = " ".join(
        joint.join(map(_ENCODER.unicode_to_latex, word)) for joint, word in zip(joints, words, strict=True)
    )
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


# After a row's end, a bracket or a star would be read as an argument of `\\`.
_OWN = {ord(character): f"{{{character}}}" for character in "[]*`"} | {ord('"'): r"\texttt{\char34}"}
_OWN |= {ord("|"): r"\textbar", ord("µ"): r"$\mu$", ord("±"): r"$\pm$"}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_DICT, _OWN), "defaults"],
    replacement_latex_protection="braces-after-macro",
)
# The Latin and Greek letters and the signs that pdflatex sets in its default fonts, without further packages.
_SETTABLE = re.compile(
    "[ -~°±²³µ¹À-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ĥĹĺŁ-ńŇňŌ-ŕŘ-šŤťŨ-űŴ-ž"
    "ΓΔΘΛΞΠΣΦΨΩ\u03b1-ξ\u03c0-ω\u2013\u2014\u2018\u2019“”…→\u2212\u2113]"
)


def _shown(text: str) -> str:
    """Spell out the characters that pdflatex cannot set, as in `[U+4E2D]`."""
    composed = unicodedata.normalize("NFC", printable(text))
    return "".join(each if _SETTABLE.match(each) else f"[U+{ord(each):04X}]" for each in composed)
