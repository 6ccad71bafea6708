"""A table as text, before any format lays it out."""

from dataclasses import dataclass, field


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
