"""Keeps users' text harmless where it is printed or drawn."""


def printable(text: str) -> str:
    """Return `text` with line breaks, terminal codes and other invisible characters spelled out.

    >>> printable("two\\nlines")
    'two\\\\nlines'
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
