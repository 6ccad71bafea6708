"""The board of each suite, the tables that the site and the README share, and that README."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from sparse_harness.errors import UsageError
from sparse_harness.files import write_whole
from sparse_harness.leaderboard.entries import Entry, card_fields, entry_folders, load_entry
from sparse_harness.reporting.statistics.standings import Board, Ladder, Standing, find_ladders, make_board
from sparse_harness.reporting.tables import cells, layout
from sparse_harness.reporting.tables.formats import Table, markdown
from sparse_harness.reporting.tables.notes import deviation_notes, unlike_scores
from sparse_harness.tasks.task import Suite
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.suites import lower_suite, shipped_suites
from sparse_harness.tracks.track import Trait

NOT_STATED = "Not stated."
README = "README.md"
_MARK = "<!-- Written by `sparse-envs leaderboard --readme`. Do not edit it by hand. -->"
_OPENING = f"""{_MARK}
# Leaderboards

Every table is built from the records in this folder. A learner's score is its mean over tasks, with a
95% interval for its score on new worlds or new recordings.
A failed run counts against it. The references, which read the truth, and the controls are not ranked.
An entry is `self-reported` until reruns with the public key and a fresh key agree with it, and then
`verified`. Times are each submitter's own, on the hardware that the records name.
"""
_LINKS = """The manual [defines every heading](../docs/glossary.md), explains
[the intervals](../docs/intervals.md), and says [how to add an entry](../docs/submitting.md).
"""


@dataclass(frozen=True)
class SuiteBoard:
    """A suite's board, and its entries by name.

    Attributes:
        upper: the board of the suite that continues its ladders, if that has entries.
    """

    suite: Suite
    board: Board
    entries: dict[str, Entry]
    upper: "SuiteBoard | None" = None

    @property
    def lower(self) -> Suite | None:
        """The suite whose ladders it continues, if any. It then has neither a mean nor ranks."""
        return lower_suite(self.suite)

    @cached_property
    def whole_ladders(self) -> Board:
        """The board with its ladders at full height, and each learner's runs on their upper rungs."""
        rows = []
        for row in self.board.rows:
            tasks = row.result.tasks
            above = self.upper.entries.get(row.result.name) if self.upper else None
            if above and card_fields(above.result.records[0]) == card_fields(row.result.records[0]):
                tasks = tasks | above.result.tasks
            rows.append(replace(row, result=replace(row.result, tasks=tasks, published=True)))
        return replace(self.board, rows=rows, ladders=ladders_of(self.suite))

    def labels(self, row: Standing) -> dict[str, str]:
        """Return the columns that a leaderboard adds to a report."""
        traits = {trait.name: row.result.answer(trait) or cells.NOTHING for trait in self._traits}
        if (lenient := self._lenient) is not None:
            traits = {lenient.label: cells.mean_text(self.lenient_mean(row), lenient)} | traits
        entry = self.entries[row.result.name]
        if self._shows_limits:
            traits["limits"] = cells.limits_text(row.result) if entry.has_larger_limits else "standard"
        if self._shows_code:
            traits["code"] = entry.card.kind or cells.NOTHING
        return traits | {"state": entry.state}

    def lenient_mean(self, row: Standing) -> float | None:
        """Return a learner's mean of the track's `lenient` metric over the tasks on which it has that."""
        metric = self.board.track.lenient
        means = [task.mean(metric.name) for task in row.result.tasks.values()] if metric else []
        known = [mean for mean in means if mean is not None]
        return fmean(known) if known else None

    def ranking(self) -> Table:
        """Return a report's ranking, with the columns of `labels`."""
        table = layout.ranking_table(self.board)
        labels = [self.labels(row) for row in self.board.rows]
        meanings = [f"{trait.name.capitalize()}: {trait.meaning}." for trait in self._traits]
        if self._lenient:
            meanings.insert(0, f"{self._lenient.label}: {self._lenient.meaning}")
        if any("some" in each.values() for each in labels):
            meanings.append("Some: that holds in only some of its runs.")
        return replace(
            table,
            header=[*table.header, *labels[0]],
            rows=[[*row, *more.values()] for row, more in zip(table.rows, labels, strict=True)],
            align=table.align + ("r" if self._lenient else "").ljust(len(labels[0]), "l"),
            notes=[*([" ".join(meanings)] if meanings else []), *table.notes, *self._age_notes()],
        )

    def short_ranking(self) -> Table:
        """Return the ranking with only the columns that fit one column of a paper, and without its notes."""
        table = self.ranking()
        kept = [0, 1, 2, 3, *(place for place, name in enumerate(table.header) if name in ("limits", "code"))]
        header, *rows = ([row[place] for place in kept] for row in (table.header, *table.rows))
        return Table(
            table.title, header, rows, "".join(table.align[place] for place in kept), deviation_notes(rows)
        )

    def tables(self) -> list[Table]:
        """Return the ranking, the highest rungs if there are ladders, and the scores by task."""
        by_task = layout.task_tables(self.whole_ladders)
        rungs = layout.rung_table(self.whole_ladders)
        return by_task if self.lower else [self.ranking(), *([rungs] if rungs else []), *by_task]

    def assumptions(self) -> Table:
        """Return what each entry assumes of the tasks."""
        names = [row.result.name for row in self.board.rows]
        rows = [[name, self.entries[name].card.assumes or NOT_STATED] for name in names]
        return Table("What each entry assumes", ["learner", "assumes"], rows, "ll")

    @property
    def older_entries(self) -> list[Entry]:
        """The entries that an earlier revision of the scores than today's made."""
        return [entry for entry in self.entries.values() if entry.score_revision < self.board.track.revision]

    @property
    def summary(self) -> str:
        """The suite's description and size."""
        return f"{self.suite.description} {len(self.suite.tasks)} tasks, {self.suite.n_worlds} worlds each."

    @cached_property
    def _lenient(self) -> Metric | None:
        """The track's, if any entry has it."""
        has_any = any(self.lenient_mean(row) is not None for row in self.board.rows)
        return self.board.track.lenient if has_any else None

    @cached_property
    def _traits(self) -> list[Trait]:
        """Those that any entry has an answer to."""
        results = [row.result for row in self.board.rows]
        return [trait for trait in self.board.track.traits if any(each.answer(trait) for each in results)]

    @cached_property
    def _shows_limits(self) -> bool:
        return any(entry.has_larger_limits for entry in self.entries.values())

    @cached_property
    def _shows_code(self) -> bool:
        return any(entry.card.code for entry in self.entries.values())

    def _age_notes(self) -> list[str]:
        if not (older := self.older_entries):
            return []
        who = (
            "All entries"
            if len(older) == len(self.entries)
            else f"{len(older)} of {len(self.entries)} entries"
        )
        note = (
            f"{who} have an older revision of the scores than today's, which is {self.board.track.revision}."
        )
        oldest = min(entry.score_revision for entry in older)
        if unlike := unlike_scores(self.board.track, oldest, self.board.track.revision):
            note += f" A rerun may give other values of {', '.join(unlike)}."
        return [note]


def load_boards(source: Path) -> list[SuiteBoard]:
    """Check every entry, and return the board of each suite that has any."""
    entries = [load_entry(folder) for folder in entry_folders(source)]
    # Neighbours in the palette look most unlike. The grey ones have only their marks to differ by.
    entries.sort(key=lambda entry: (entry.result.kind != "ranked", not entry.suite.tasks[0].ladder))
    palette = tuple(dict.fromkeys(entry.card.name for entry in entries))
    boards = []
    for suite in shipped_suites().values():
        if members := {entry.card.name: entry for entry in entries if entry.suite.name == suite.name}:
            board = make_board([entry.result for entry in members.values()], suite.tasks)
            boards.append(SuiteBoard(suite, replace(board, palette=palette), members))
    uppers = {each.lower.name: each for each in boards if each.lower}
    return [replace(each, upper=uppers.get(each.suite.name)) for each in boards]


def ladders_of(suite: Suite) -> list[Ladder]:
    """Return a suite's ladders, with the rungs that other suites add on top."""
    suites = [suite, *(each for each in shipped_suites().values() if lower_suite(each) == suite)]
    return find_ladders((task.name, task.ladder, task.rung) for each in suites for task in each.tasks)[0]


def leaders(board: Board) -> list[str]:
    """Return the names of the learners that may be first, from the best."""
    return [row.result.name for row in board.rows if row.rank and row.rank[0] == 1]


def headline(boards: list[SuiteBoard]) -> Table:
    """The leading entries of each suite that has a mean."""
    rows = []
    for each in (each for each in boards if not each.lower):
        first = each.board.rows[0]
        metric = each.board.track.ranked_by
        leader = [cells.NOTHING] * 3
        if first.rank:
            leader = [
                ", ".join(leaders(each.board)),
                f"{cells.headline_cell(first, metric)} {metric.label}",
                cells.interval(first.score, metric),
            ]
        rows.append([each.suite.name, *leader, str(len(each.suite.tasks)), str(len(each.entries))])
    header = ["suite", "leaders", "score", "95% CI", "tasks", "entries"]
    older = ", ".join(each.suite.name for each in boards if each.older_entries)
    notes = [f"These boards have entries of an older revision of the scores: {older}."] if older else []
    if any(len(leaders(each.board)) > 1 for each in boards if not each.lower):
        notes.insert(0, "Several leaders are tied, and the score is that of the first.")
    return Table("Where the field stands", header, rows, "llrrrr", deviation_notes(rows) + notes)


def readme_text(source: Path, boards: list[SuiteBoard]) -> str:
    """Return the Markdown of all the boards, with links to the manual if that lies beside `source`."""
    opening = _OPENING + _LINKS if (source / "../docs/submitting.md").is_file() else _OPENING
    parts = [opening, markdown(headline(boards)) if boards else "There are no entries yet.\n"]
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
        write_whole(path, readme_text(source, boards).encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def readme_is_current(source: Path, boards: list[SuiteBoard]) -> bool:
    """Say whether the README in `source` is what `write_readme` would write."""
    return (source / README).is_file() and _read(source / README) == readme_text(source, boards)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
