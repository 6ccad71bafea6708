"""The README.md of a leaderboards folder."""

from pathlib import Path

from sparse_harness.errors import UsageError
from sparse_harness.files import write_whole
from sparse_harness.leaderboard.boards import SuiteBoard, headline
from sparse_harness.reporting.markdown import markdown

README = "README.md"
_MARK = "<!-- Written by `sparse-envs leaderboard --readme`. Do not edit it by hand. -->"
_OPENING = f"""{_MARK}
# Leaderboards

Every table is built from the records in this folder. A learner's score is its mean over tasks, with a
[95% interval](../docs/reports.md#intervals-and-ranks) for its score on new worlds or new recordings.
A failed run counts against it. The references, which read the truth, and the controls are not ranked.
An entry is `self-reported` until reruns with the public key and a fresh key agree with it, and then
`verified`. Times are each submitter's own, on the hardware that the records name.
The [glossary](../docs/glossary.md) defines every heading, and [submitting](../docs/submitting.md) says how to
add an entry.
"""


def readme_text(boards: list[SuiteBoard]) -> str:
    """Return the Markdown of all the boards."""
    parts = [_OPENING, markdown(headline(boards)) if boards else "There are no entries yet.\n"]
    for each in boards:
        parts += [f"## {each.suite.name}\n\n{each.summary}\n", *map(markdown, each.tables())]
        parts.append(markdown(each.assumptions()))
    return "\n".join(parts)


def write_readme(source: Path, boards: list[SuiteBoard]) -> Path:
    """Write the README in the folder `source`, and return its path.

    Raises:
        UsageError: if it cannot be written, or the one that is there was written by someone else.
    """
    path = source / README
    if path.exists() and not _read(path).startswith(_MARK):
        raise UsageError(f"{path} was not written by sparse-envs, so it is left alone. Move it away.")
    try:
        write_whole(path, readme_text(boards).encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def readme_is_current(source: Path, boards: list[SuiteBoard]) -> bool:
    """Say whether the README in `source` is what `write_readme` would write."""
    return (source / README).is_file() and _read(source / README) == readme_text(boards)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
