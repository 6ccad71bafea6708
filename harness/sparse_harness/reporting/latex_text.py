"""Turns any text into LaTeX that pdflatex sets with no package, and estimates how wide it will be."""

import re
import unicodedata

from sparse_harness.text import printable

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
