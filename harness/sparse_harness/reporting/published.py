"""The leaderboards' entries, to set beside a user's own runs.

A checkout reads its leaderboards/ folder. A wheel holds those records as an archive, which hatch_build.py
makes from the same folder.
"""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path

from sparse_harness.errors import UsageError
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import parse_records
from sparse_harness.reporting.statistics.results import LearnerResult, learner_result
from sparse_harness.tasks.task import PUBLIC_KEY
from sparse_harness.text import digest
from sparse_harness.tracks.suites import shipped_suites

ARCHIVE = Path(__file__).with_name("published.zip")
CHECKOUT = Path(__file__).parents[3] / "leaderboards"


def published_results(own: list[LearnerResult]) -> list[LearnerResult]:
    """Return each published learner's runs on the tasks and worlds that any of `own` was to run.

    One whose name is taken gets "(published)" after it.

    Raises:
        UsageError: if `own` ran with another key than the public one, or on no task that has an entry.
    """
    for result in own:
        if (key := result.records[0].key) != PUBLIC_KEY:
            raise UsageError(
                f"{result.name!r} ran with the key {key!r}, so on other worlds than the published entries. "
                f"Run it with --key {PUBLIC_KEY}."
            )
    results = []
    for track in {result.track.name: result.track for result in own}.values():
        members = [result for result in own if result.track.name == track.name]
        taken = {result.name for result in own}
        for records in _by_learner(_matching_entries(members)):
            name = records[0].learner
            name = name if name not in taken else f"{name} (published)"
            name = name if name not in taken else f"{records[0].learner} (published on {records[0].suite})"
            taken.add(name)
            results.append(replace(learner_result(_as_one(records, name), track, {}), published=True))
    if not results:
        raise UsageError(
            "No published entry ran these tasks as they are defined here. Run a suite whose leaderboard "
            "has entries, or leave out --published."
        )
    return results


def _matching_entries(own: list[LearnerResult]) -> Iterator[list[Record]]:
    """Yield each entry's records of the same tasks and worlds, from the boards with the most worlds down."""
    n_worlds: dict[str, int] = defaultdict(int)
    for task in (task for result in own for task in result.tasks.values()):
        n_worlds[task.name] = max(n_worlds[task.name], len(task.n_repeats))
    hashes = {record.task: record.task_hash for result in own for record in result.records}
    for suite in sorted(shipped_suites().values(), key=lambda suite: -suite.n_worlds):
        shared = {t.name for t in suite.tasks if t.name in n_worlds and hashes.get(t.name, t.hash) == t.hash}
        for records in entry_records(suite.name) if shared else ():
            if kept := [r for r in records if r.task in shared and r.world < n_worlds[r.task]]:
                yield kept


def entry_records(suite: str) -> Iterator[list[Record]]:
    """Yield the records of each published entry of a suite."""
    root: Traversable = zipfile.Path(ARCHIVE) if ARCHIVE.exists() else CHECKOUT
    board = root / suite
    for entry in sorted(board.iterdir(), key=lambda entry: entry.name) if board.is_dir() else ():
        if (file := entry / "records.jsonl").is_file():
            yield list(parse_records(file.read_bytes().splitlines(keepends=True), str(file)))


def _by_learner(entries: Iterator[list[Record]]) -> list[list[Record]]:
    """Join the entries that one learner has on several boards. Of a task that is on two, the first counts."""
    learners: dict[str, list[Record]] = defaultdict(list)
    for records in entries:
        earlier = learners[digest(records[0].learner, records[0].entry_point, records[0].settings)]
        done = {record.task for record in earlier}
        earlier += [record for record in records if record.task not in done]
    return list(learners.values())


def _as_one(records: list[Record], name: str) -> list[Record]:
    """Make the records plan only themselves, and agree on their code, though each board pins its own."""
    shared: dict[str, object] = {
        "learner": name,
        "source_hash": "",
        "sources": {},
        "extra_sources": {},
        "dependencies": {},
        "n_planned_tasks": None,
    }
    return [
        record.model_copy(
            update=shared | {"planned_tasks": [record.task], "planned_worlds": record.world + 1}
        )
        for record in records
    ]
