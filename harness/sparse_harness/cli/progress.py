"""Shows runs as they finish, with a bar on a terminal and plain lines elsewhere, and any warnings."""

import logging
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sparse_harness.records.record import Record
from sparse_harness.records.results_file import run_file
from sparse_harness.running.execution import Execution
from sparse_harness.running.job import STARVED
from sparse_harness.text import printable
from sparse_harness.tracks.registry import track_of

MAX_LISTED_FAILURES = 10
_DECORATION = re.compile(r"\x1b\[[\d;]*m|WARN: ")  # Gymnasium colours and labels its warnings.


class RunProgress:
    """Shows the progress of the learner `name` on standard error."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._n_done = 0
        self._n_planned = 0
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task(name)

    def start(self, n_finished: int, n_planned: int) -> None:
        """Begin with `n_finished` of `n_planned` runs already in the results file."""
        self._n_done = n_finished
        self._n_planned = n_planned
        if n_finished:
            print(f"{self._name}: {n_finished} of {n_planned} runs are already finished.", file=sys.stderr)
        self._bar.update(self._task, total=n_planned, completed=n_finished)
        self._bar.start()

    def advance(self, record: Record) -> None:
        """Count the run of `record` as finished."""
        self._n_done += 1
        self._bar.advance(self._task)
        if self._bar.disable:
            count = f"[{self._n_done}/{self._n_planned}]"
            print(
                f"{count} {_place(record)}: {_outcome(record)} ({record.wall_time_s:.2f} s)", file=sys.stderr
            )

    def stop(self) -> None:
        """Take the bar off the terminal."""
        if not self._bar.disable:
            self._bar.stop()


@contextmanager
def watched(name: str, out: Path, jobs: int, rerun: str | None, cluster: str | None) -> Iterator[Execution]:
    """Yield an execution that shows the progress of `name`. After Ctrl-C, say that `out` can be resumed."""
    progress = RunProgress(name)
    if cluster is not None:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for faults that get a line of their own.
    try:
        yield Execution(
            jobs=jobs, rerun=rerun, cluster=cluster, on_start=progress.start, on_record=progress.advance
        )
    except KeyboardInterrupt:
        print(
            f"\nInterrupted. The finished runs are in {out}; repeat the command to resume.", file=sys.stderr
        )
        raise typer.Exit(130) from None
    finally:
        progress.stop()


def print_failures(failures: list[Record], n_runs: int, file_of: Callable[[Record], Path]) -> None:
    """Summarise failed runs by cause, each with the log of its first.

    Args:
        failures: the records of the runs that failed.
        n_runs: how many runs were planned.
        file_of: gives a record's results file, beside which its log lies.
    """
    causes = Counter((record.status, record.error) for record in failures)
    first = {(record.status, record.error): record for record in reversed(failures)}
    lines = [f"{len(failures)} of {n_runs} runs failed:"]
    for (status, error), count in causes.most_common(MAX_LISTED_FAILURES):
        record = first[status, error]
        log = run_file(file_of(record), record.run, ".log")
        lines.append(f"  {count} x {status}: {error}")
        lines.append(f"      first on {_place(record)}" + (f"; see {log}" if log.exists() else ""))
    if len(causes) > MAX_LISTED_FAILURES:
        lines.append(f"  and {len(causes) - MAX_LISTED_FAILURES} other causes, each in its record.")
    if starved := [record for record in failures if STARVED in (record.error or "")]:
        share = fmean(record.cpu_time_s / max(record.wall_time_s, record.time_limit_s) for record in starved)
        lines.append(
            f"{len(starved)} of them were starved: a busy machine gave them {share:.0%} of a core. They may "
            "finish in time on an idle machine, or with fewer --jobs."
        )
    lines.append("To try them again, add --rerun failed; after changing the learner, --rerun all.")
    print("\n".join(lines), file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Meanwhile, print each distinct warning once, as one line without a place in the code."""
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        line = printable(" ".join(_DECORATION.sub("", str(message)).split()))
        if line not in shown:
            shown.add(line)
            print(f"Warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def _place(record: Record) -> str:
    place = f"{record.task}, world {record.world}"
    if record.point:
        place = f"{printable(record.label)} on {place}"
    return f"{place}, repeat {record.repeat}" if record.planned_repeats > 1 else place


def _outcome(record: Record) -> str:
    if record.status != "ok":
        return f"{record.status}: {record.error}"
    return track_of(record.track, record.rank_by).verdict(dict(record))
