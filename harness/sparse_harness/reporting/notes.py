"""The notes under a board's tables: all that makes a row less than it looks."""

from collections import defaultdict

from sparse_harness.reporting.results import LearnerResult
from sparse_harness.reporting.standings import Board
from sparse_harness.tracks.track import Track


def board_notes(board: Board) -> list[str]:
    """Flag missing, failed and unranked runs, and records that do not compare well."""
    notes = []
    for row in board.rows:
        if faults := _faults(row.result, board.tasks):
            notes.append(f"{row.result.name}: {'; '.join(faults)}.")
    if len({row.result.records[0].key for row in board.rows}) > 1:
        notes.append("The learners ran with different keys, so they met different worlds.")
    for name in board.unclear_ladders:
        notes.append(f"The ladder {name} is not shown: its records disagree on which task is on which rung.")
    return notes + _mixed_revisions(board)


def trait_notes(board: Board) -> list[str]:
    """Name the learners that lack a trait which their scores depend on."""
    notes = []
    for trait in board.track.traits:
        answers = {row.result.name: row.result.answer(trait) for row in board.rows}
        names = [
            name if answer == "no" else f"{name} (in some runs)"
            for name, answer in answers.items()
            if answer in ("no", "some")
        ]
        if trait.otherwise and names:
            notes.append(f"{trait.otherwise} {', '.join(names)}.")
    return notes


def unlike_scores(track: Track, revision: int, other: int) -> list[str]:
    """Return the names of the scores that two revisions both have, but measure differently."""
    return [
        name
        for name, metric in track.metrics.items()
        if metric.better and metric.added <= min(revision, other) and not metric.alike_in(revision, other)
    ]


def _faults(result: LearnerResult, tasks: list[str]) -> list[str]:
    faults = []
    if result.n_missing:
        faults.append(f"{result.n_missing} of {result.n_runs} planned runs are missing, and count as failed")
    if absent := [task for task in tasks if task not in result.tasks]:
        faults.append(f"not run on {', '.join(absent)}, which counts as failed")
    if result.n_failed:
        faults.append(f"{result.n_failed} of {result.n_runs} runs failed")
    if result.kind == "unranked":
        n_unranked = sum(not record.ranked for record in result.records)
        faults.append(f"{n_unranked} of {result.n_runs} runs are unranked")
    if result.n_duplicates:
        faults.append(f"{result.n_duplicates} duplicate record(s), of which only the last of a run counts")
    return faults


def _mixed_revisions(board: Board) -> list[str]:
    learners = defaultdict(list)
    for row in board.rows:
        for revision in row.result.revisions:
            learners[revision].append(row.result.name)
    if len(learners) == 1:
        return []
    groups = (f"revision {revision} for {', '.join(names)}" for revision, names in sorted(learners.items()))
    note = f"The records mix revisions of the scores: {'; '.join(groups)}."
    if unlike := unlike_scores(board.track, min(learners), max(learners)):
        note += f" These scores are not measured alike in them: {', '.join(unlike)}."
    return [note]
