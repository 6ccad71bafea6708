"""The report of some records, as text, as rows and as a picture."""

import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import user_path
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import load_records
from sparse_harness.reporting.published import published_results
from sparse_harness.reporting.statistics.results import gather, narrowed, refuse_mixed_revisions
from sparse_harness.reporting.statistics.standings import Board, make_board
from sparse_harness.reporting.tables.export import csv_text, flat_rows
from sparse_harness.reporting.tables.formats import Table, markdown, print_tables
from sparse_harness.reporting.tables.latex import latex
from sparse_harness.reporting.tables.layout import board_tables
from sparse_harness.tracks.registry import TRACKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("table", "md", "csv", "latex")
Source = str | PathLike[str] | Record


class Report(ABC):
    """Scores with their intervals, from `report` or `sweep`. `print` shows its tables."""

    @property
    @abstractmethod
    def rows(self) -> list[dict[str, Any]]:
        """The rows of its CSV form, as for a data frame. An absent value is None."""

    @abstractmethod
    def figure(self) -> "Figure":
        """Return its picture, or raise `UsageError` if it has none."""

    @abstractmethod
    def _tables(self) -> list[Table]: ...

    def text(self, format: str = "table") -> str:
        """Return it as `"table"`, `"md"`, `"csv"` or `"latex"`, or raise `UsageError` for another format."""
        check_format(format)
        if format == "csv":
            return csv_text(self.rows)
        if format != "table":
            return "\n".join(map(markdown if format == "md" else latex, self._tables()))
        text = io.StringIO()
        print_tables(self._tables(), Console(file=text, force_terminal=False, force_jupyter=False))
        return text.getvalue()

    def _save_figure(self, plot: str | PathLike[str] | None) -> None:
        if plot is not None:
            from sparse_harness.reporting.plots import save_figure  # matplotlib is slow to load.

            save_figure(self.figure(), user_path(plot))

    def __repr__(self) -> str:
        return self.text()


class _BoardReport(Report):
    def __init__(self, boards: list[Board], against: str | None) -> None:
        self._boards = boards
        self._against = against

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row for board in self._boards for row in flat_rows(board, self._against)]

    def figure(self) -> "Figure":
        # matplotlib is slow to load.
        from sparse_harness.reporting.curves import curves_figure
        from sparse_harness.reporting.plots import ladders_figure

        with_curves = [board for board in self._boards if board.track.curve]
        if len(with_curves) == 1 and not any(board.ladders for board in self._boards):
            return curves_figure(with_curves[0])
        return ladders_figure(self._boards)

    def _tables(self) -> list[Table]:
        return [table for board in self._boards for table in board_tables(board, self._against)]


def report(
    results: Source | Iterable[Source],
    *,
    metric: str | None = None,
    against: str | None = None,
    tasks: Sequence[str] | None = None,
    worlds: int | None = None,
    published: bool = False,
) -> Report:
    """Do what `sparse-envs report` does, and return the report.

    Args:
        results: results files, or records, of any learners and tracks.
        metric: the score to rank and compare by, such as `"mcc"`; by default the suite's.
        against: a learner, from which each other's paired difference is added.
        tasks, worlds: keep only these tasks, and only the first so many worlds of each.
        published: add the leaderboards' entries, on the same tasks and worlds.

    Raises:
        UsageError: for a bad argument, or records that cannot be reported together.
    """
    sources = [results] if isinstance(results, str | PathLike | Record) else results
    records = [
        record
        for source in sources
        for record in ([source] if isinstance(source, Record) else load_records(user_path(source)))
    ]
    boards = make_boards(records, against, metric=metric, tasks=tasks, worlds=worlds, published=published)
    if against is not None:
        for board in boards:
            board.differences(against)  # Learners that cannot be paired are refused now, and not in `print`.
    return _BoardReport(boards, against)


def make_boards(
    records: Iterable[Record],
    against: str | None = None,
    *,
    metric: str | None = None,
    tasks: Sequence[str] | None = None,
    worlds: int | None = None,
    published: bool = False,
) -> list[Board]:
    """Return a board for each track among the records. The options are those of `report`.

    Raises:
        UsageError: if there are no records, an option does not fit them, or they cannot be averaged.
    """
    results = gather(records, metric)
    if not results:
        raise UsageError("There are no records to report. `sparse-envs run` makes them.")
    results = narrowed(results, tasks, worlds)
    for result in results:
        refuse_mixed_revisions([result])
    if published:
        results += published_results(results)
    if against is not None and against not in (names := {result.name for result in results}):
        raise unknown("learner in these records named", against, names)
    tracks = ([result for result in results if result.track.name == name] for name in TRACKS)
    return [replace(make_board(members), n_worlds_asked=worlds) for members in tracks if members]


def check_format(format: str) -> None:
    """Raise a `UsageError` unless `format` is one of `FORMATS`."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)


def print_report(
    results: Iterable[Source], *, format: str = "table", plot: Path | None = None, **options: Any
) -> None:
    """Show `report(results, **options)`, as `show_report` does."""
    show_report(report(results, **options), format, plot)


def show_report(shown: Report, format: str, plot: Path | None) -> None:
    """Print a report for the command line, and save its picture as `plot`, if that is given."""
    check_format(format)
    shown._save_figure(plot)
    if format == "table":
        print_tables(shown._tables(), Console())
    else:
        sys.stdout.write(shown.text(format))
