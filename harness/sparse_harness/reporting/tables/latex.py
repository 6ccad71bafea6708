"""Writes a table as LaTeX floats that fit a page of the `article` class, at any of its font sizes."""

import math
import re
import unicodedata
from collections.abc import Iterator

from sparse_harness.reporting.tables.formats import Table
from sparse_harness.text import printable

PACKAGES = r"% Needs \usepackage{booktabs}"
# In ems of the table's own font. A line of `article` has at least 35.6 of them, and a page 40 lines.
_LINE_EM = 35.0
_GAP_EM = 0.9
_MAX_CELL_EM = 12.5
_MAX_WHOLE_HEADING_EM = 5.5
_MAX_LINES = 36
_MAX_CAPTION_LINES = 14


def latex(table: Table) -> str:
    """Return a float, or several if the table is too wide or too long. Each repeats the rows' names."""
    caption = " ".join([f"{table.title}.", *table.notes])
    parts = [table]
    if _n_lines(caption, _LINE_EM) > _MAX_CAPTION_LINES:
        caption = f"{table.title}."
        parts.append(Table(table.title, ["notes"], [[note] for note in table.notes], "l"))
    lines = [PACKAGES]
    for part in parts:
        for widths in _blocks(part):
            for rows in _pages(part, widths, _MAX_LINES - _n_lines(caption, _LINE_EM)):
                lines += _float(part, widths, rows, caption)
                caption = f"{table.title}, continued."
    return "\n".join(lines) + "\n"


def _blocks(table: Table) -> Iterator[dict[int, float]]:
    """Yield the columns that stand side by side, each with its width."""
    n_names = 2 if table.header[1:2] in (["learner"], ["task"]) and len(table.header) > 2 else 1
    natural = [_natural_width(table, column) for column in range(len(table.header))]
    widest = _MAX_CELL_EM if len(natural) > 1 else _LINE_EM
    names = {column: min(natural[column], widest) for column in range(n_names)}
    block = dict(names)
    for column in range(n_names, len(natural)):
        width = min(natural[column], _MAX_CELL_EM)
        if len(block) > n_names and width > _room(block):
            yield block
            block = dict(names)
        is_last = column == len(natural) - 1
        block[column] = min(natural[column] if is_last else width, _room(block))
    yield block


def _room(block: dict[int, float]) -> float:
    return _LINE_EM - sum(block.values()) - _GAP_EM * len(block)


def _natural_width(table: Table, column: int) -> float:
    """A long heading may wrap, so only its longest word counts."""
    heading = table.header[column]
    pieces = words(heading) if width_em(heading) > _MAX_WHOLE_HEADING_EM else [heading]
    return max(map(width_em, ["0", *pieces, *(row[column] for row in table.rows)]))


def _pages(table: Table, widths: dict[int, float], n_lines: int) -> Iterator[list[list[str]]]:
    """Yield the rows in groups that take at most `n_lines`, with the header."""

    def height(row: list[str]) -> int:
        return max(_n_lines(row[column], width) for column, width in widths.items())

    page: list[list[str]] = []
    for row in table.rows:
        if page and sum(map(height, [table.header, *page, row])) > n_lines:
            yield page
            page = []
        page.append(row)
    yield page


def _n_lines(text: str, width: float) -> int:
    """Estimate the lines that `text` takes, where wrapping wastes a part of each."""
    return 1 if width_em(text) <= width else math.ceil(1.2 * width_em(text) / width)


def _float(table: Table, widths: dict[int, float], rows: list[list[str]], caption: str) -> list[str]:
    def line(row: list[str], anchor: str) -> str:
        cells = (_cell(row[column], width, table.align[column], anchor) for column, width in widths.items())
        return " & ".join(cells) + r" \\"

    return [
        r"\begin{table}[!htbp]",
        r"\sloppy\setlength{\belowcaptionskip}{1ex}",
        rf"\caption{{{latex_text(caption, max_word_em=_MAX_CELL_EM)}}}",
        rf"\centering\small\setlength{{\tabcolsep}}{{{_GAP_EM / 2}em}}",
        rf"\begin{{tabular}}{{@{{}}{''.join(table.align[column] for column in widths)}@{{}}}}",
        r"\toprule",
        line(table.header, "b"),
        r"\midrule",
        *(line(row, "t") for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def _cell(text: str, width: float, side: str, anchor: str) -> str:
    if width_em(text) <= width:
        return latex_text(text)
    ragged = r"\raggedright" if side == "l" else r"\raggedleft"
    content = latex_text(text, max_word_em=width)
    return rf"\parbox[{anchor}]{{{width:.2f}em}}{{{ragged}\strut {content}\strut}}"


_SPECIAL = (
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
        '"': r"\texttt{\char34}",
        "\N{EN DASH}": "--",
        "\N{EM DASH}": "---",
        "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
        "\N{RIGHT SINGLE QUOTATION MARK}": "{'}",
        "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "{''}",
        "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{MINUS SIGN}": "$-$",
        "\N{PLUS-MINUS SIGN}": r"$\pm$",
        "\N{RIGHTWARDS ARROW}": r"$\to$",
        "\N{MICRO SIGN}": r"$\mu$",
        "\N{SCRIPT SMALL L}": r"$\ell$",
    }
    | {
        letter: f"\\{name}{{}}"
        for letter, name in zip("ßæÆœŒøØłŁ", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"], strict=True)
    }
    | {digit: f"$^{value}$" for value, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {digit: f"$_{value}$" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
# Those that TeX has a symbol for. The others look like Latin letters.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# Upper bounds on the widths of Computer Modern's characters, in ems. Any other is at most 0.8 wide.
_WIDTHS = (
    dict.fromkeys("iljfI.,:;!'`|[]- ", 0.37)
    | dict.fromkeys("rst()", 0.4)
    | dict.fromkeys("acegoz0123456789/_\N{EN DASH}", 0.5)
    | dict.fromkeys("bdhknpquvxy", 0.56)
    | dict.fromkeys("mM%", 0.92)
    | dict.fromkeys("WÆŒ\N{EM DASH}\N{RIGHTWARDS ARROW}\N{HORIZONTAL ELLIPSIS}", 1.2)
)
_OTHER_WIDTH = 0.8


def latex_text(text: str, *, max_word_em: float = float("inf")) -> str:
    r"""Escape `text`. A word that is wider than `max_word_em` may be broken anywhere.

    >>> print(latex_text("β-VAE für 5%"))
    $\beta$-VAE f\"{u}r 5\%
    """
    parts: list[str] = []
    for word in words(text):
        if parts and parts[-1].endswith("-") and word.startswith("-"):
            parts.append("{}")  # Two hyphens would become a dash.
        joint = r"\allowbreak{}" if width_em(word) > max_word_em else ""
        parts.append(joint.join(map(_command, word)))
    return "".join(parts)


def words(text: str) -> list[str]:
    """Split `text`, as it will be shown, after each space and each hyphen."""
    return re.findall(r"[^ -]*[ -]|[^ -]+", _shown(text))


def width_em(text: str) -> float:
    """Return an upper bound on the width of `text` on one line."""
    return sum(_WIDTHS.get(character, _OTHER_WIDTH) for character in _shown(text))


def _shown(text: str) -> str:
    """Spell out the characters that pdflatex has no glyph for, as in `[U+4E2D]`."""
    composed = unicodedata.normalize("NFC", printable(text))
    return "".join(each if _command(each) else f"[U+{ord(each):04X}]" for each in composed)


def _command(character: str) -> str:
    """Return the LaTeX of a character, or "" if there is none."""
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return ""
