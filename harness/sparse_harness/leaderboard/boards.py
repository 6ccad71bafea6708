"""The board of each suite, and the tables that the site and the README share."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sparse_harness.leaderboard.entries import Entry, entry_folders, load_entry
from sparse_harness.reporting import cells, layout
from sparse_harness.reporting.notes import deviation_notes, unlike_scores
from sparse_harness.reporting.standings import Board, Standing, make_board
from sparse_harness.reporting.table import Table
from sparse_harness.tasks.task import Suite
from sparse_harness.tracks.suites import shipped_suites
from sparse_harness.tracks.track import Trait

NOT_STATED = "Not stated."


@dataclass(frozen=True)
class SuiteBoard:
    """A suite's board, and its entries by name."""

    suite: Suite
    board: Board
    entries: dict[str, Entry]

    def labels(self, row: Standing) -> dict[str, str]:
        """Return the columns that a leaderboard adds to a report."""
        traits = {trait.name: row.result.answer(trait) or cells.NOTHING for trait in self._traits}
        entry = self.entries[row.result.name]
        if any(each.has_larger_limits for each in self.entries.values()):
            traits["limits"] = cells.limits_text(row.result) if entry.has_larger_limits else "standard"
        if any(each.card.code for each in self.entries.values()):
            traits["code"] = entry.card.code or cells.NOTHING
        return traits | {"state": entry.state}

    def ranking(self) -> Table:
        """Return a report's ranking, with the columns of `labels`."""
        table = layout.ranking_table(self.board)
        labels = [self.labels(row) for row in self.board.rows]
        meanings = [f"{trait.name.capitalize()}: {trait.meaning}." for trait in self._traits]
        if any("some" in each.values() for each in labels):
            meanings.append("Some: that holds in only some of its runs.")
        return replace(
            table,
            header=[*table.header, *labels[0]],
            rows=[[*row, *more.values()] for row, more in zip(table.rows, labels, strict=True)],
            align=table.align + "l" * len(labels[0]),
            notes=[*([" ".join(meanings)] if meanings else []), *table.notes, *self._age_notes()],
        )

    def tables(self) -> list[Table]:
        """Return the ranking, the highest rungs if there are ladders, and the scores by task."""
        rungs = layout.rung_table(self.board)
        return [self.ranking(), *([rungs] if rungs else []), *layout.task_tables(self.board)]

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
    def _traits(self) -> list[Trait]:
        """Those that any entry has an answer to."""
        results = [row.result for row in self.board.rows]
        return [trait for trait in self.board.track.traits if any(each.answer(trait) for each in results)]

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
    boards = []
    for suite in shipped_suites().values():
        if members := {entry.card.name: entry for entry in entries if entry.suite.name == suite.name}:
            board = make_board([entry.result for entry in members.values()], suite.tasks)
            boards.append(SuiteBoard(suite, board, members))
    return boards


def headline(boards: list[SuiteBoard]) -> Table:
    """The leading entry of each suite."""
    rows = []
    for each in boards:
        first = each.board.rows[0]
        metric = each.board.track.ranked_by
        leader = [cells.NOTHING] * 3
        if first.rank:
            n_tied = sum(row.rank is not None and row.rank[0] == 1 for row in each.board.rows[1:])
            leader = [
                first.result.name + (f" (tied with {n_tied})" if n_tied else ""),
                f"{cells.headline_cell(first, metric)} {metric.label}",
                cells.interval(first.score, metric),
            ]
        rows.append([each.suite.name, *leader, str(len(each.suite.tasks)), str(len(each.entries))])
    header = ["suite", "leading learner", "score", "95% CI", "tasks", "entries"]
    older = ", ".join(each.suite.name for each in boards if each.older_entries)
    notes = [f"These boards have entries of an older revision of the scores: {older}."] if older else []
    return Table("Where the field stands", header, rows, "llrrrr", deviation_notes(rows) + notes)
