"""The board of each suite, and the tables that the site and the README share."""

from dataclasses import dataclass, replace
from pathlib import Path

from sparse_harness.leaderboard.entries import Entry, entry_folders, load_entry
from sparse_harness.reporting import layout
from sparse_harness.reporting.layout import Table
from sparse_harness.reporting.results import LearnerResult
from sparse_harness.reporting.standings import Board, Standing, make_board
from sparse_harness.suites import shipped_suites
from sparse_harness.tasks import Suite
from sparse_harness.tracks.track import Trait


@dataclass(frozen=True)
class SuiteBoard:
    suite: Suite
    board: Board
    entries: dict[str, Entry]

    def labels(self, row: Standing) -> dict[str, str]:
        """Return the columns that a leaderboard adds to a report."""
        traits = {trait.name: _answer(trait, row.result) for trait in self.board.track.traits}
        return traits | {"state": self.entries[row.result.name].state}

    def ranking(self) -> Table:
        table, labels = layout.ranking_table(self.board), [self.labels(row) for row in self.board.rows]
        meanings = [f"{trait.name.capitalize()}: {trait.meaning}." for trait in self.board.track.traits]
        if self.board.track.ranked_by.is_rate:
            meanings.append("An interval has no width where all the worlds of each task agree.")
        return replace(
            table,
            header=[*table.header, *labels[0]],
            rows=[[*cells, *more.values()] for cells, more in zip(table.rows, labels, strict=True)],
            align=table.align + "l" * len(labels[0]),
            notes=[*([" ".join(meanings)] if meanings else []), *table.notes],
        )

    def tables(self) -> list[Table]:
        return [self.ranking(), layout.task_table(self.board)]

    @property
    def summary(self) -> str:
        return f"{self.suite.description} {len(self.suite.tasks)} tasks, {self.suite.n_worlds} worlds each."


def load_boards(source: Path) -> list[SuiteBoard]:
    """Check every entry, and return the board of each suite that has any."""
    entries = [load_entry(folder) for folder in entry_folders(source)]
    boards = []
    for suite in shipped_suites().values():
        if members := {entry.card.name: entry for entry in entries if entry.suite.name == suite.name}:
            board = make_board([entry.result for entry in members.values()])
            boards.append(
                SuiteBoard(suite, replace(board, tasks=[task.name for task in suite.tasks]), members)
            )
    return boards


def headline(boards: list[SuiteBoard]) -> Table:
    """The leading entry of each suite."""
    rows = []
    for each in boards:
        first = each.board.rows[0]
        metric = each.board.track.ranked_by
        cells = [layout.NOTHING] * 3
        if first.rank:
            n_tied = sum(row.rank is not None and row.rank[0] == 1 for row in each.board.rows[1:])
            cells = [
                first.result.name + (f" (tied with {n_tied})" if n_tied else ""),
                f"{metric.text(first.score.mean)} {metric.label}",
                layout.interval(first.score, metric),
            ]
        rows.append([each.suite.name, *cells, str(len(each.suite.tasks)), str(len(each.entries))])
    header = ["suite", "leading learner", "score", "95% CI", "tasks", "entries"]
    return Table("Where the field stands", header, rows, "llrrrr")


def _answer(trait: Trait, result: LearnerResult) -> str:
    answers = {trait.of_run(dict(record)) for record in result.records if record.status == "ok"} - {None}
    if len(answers) != 1:
        return "some" if answers else layout.NOTHING
    return "yes" if answers.pop() else "no"
