"""The notes under a board's tables: all that makes a row less than it looks."""

from collections import defaultdict

from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.reporting.statistics.standings import Board, scored_tasks
from sparse_harness.reporting.statistics.task_result import lacking_scores
from sparse_harness.reporting.tables.cells import PLUS_MINUS, limits_text
from sparse_harness.tracks.track import Track
from sparse_harness.tracks.trial import OUTSIDE


def board_notes(board: Board) -> list[str]:
    """Flag missing, failed and unranked runs, and records that do not compare well."""
    notes = _published(board)
    for row in board.rows:
        if faults := run_faults(row.result, board.tasks) + _unranked(row.result):
            notes.append(f"{row.result.name}: {'; '.join(faults)}.")
    if len({row.result.records[0].key for row in board.rows}) > 1:
        notes.append("The learners ran with different keys, so they met different worlds.")
    for name in board.unclear_ladders:
        notes.append(f"The ladder {name} is not shown: its records disagree on which task is on which rung.")
    results = [row.result for row in board.rows]
    notes += _few_worlds(results, board.n_worlds_asked)
    notes += recording_notes(results)
    notes += flattery_notes(results)
    return notes + absent_scores(results, board.tasks) + mixed_revisions(results)


def deviation_notes(rows: list[list[str]]) -> list[str]:
    """Say what the deviations are, if any cell of these rows has one."""
    has_any = any(PLUS_MINUS in cell for row in rows for cell in row)
    return [f"{PLUS_MINUS} gives the standard deviation over worlds."] if has_any else []


def recording_notes(results: list[LearnerResult]) -> list[str]:
    """Say what the intervals rest on, if any task is a recording."""
    if not any(task.is_recording for result in results for task in result.tasks.values()):
        return []
    return ["The worlds of a recording repeat its steps, so intervals count each task as one sample."]


def flattery_notes(results: list[LearnerResult]) -> list[str]:
    """Name the learners that the leading score flatters, and say why."""
    notes = []
    for result in results:
        if why := next((task.flattery for task in result.tasks.values() if task.flattery), None):
            notes.append(f"{result.name} is not ranked by {result.track.ranked_by.label}, since {why}.")
    return notes


def difference_notes(board: Board, against: str, paired: list[str]) -> list[str]:
    """Name the learners that are not `paired` with `against`, and those whose score is another measure."""
    metric = board.track.ranked_by
    results = [row.result for row in board.rows]
    (base,) = (result for result in results if result.name == against)
    notes = []
    if unpaired := [result for result in results if result is not base and result.name not in paired]:
        notes.append(f"No world has {metric.label} for both {against} and {_names(unpaired, results)}.")
    unlike = []
    for result in results:
        revisions = base.revisions + result.revisions
        if result.name in paired and not metric.alike_in(min(revisions), max(revisions)):
            unlike.append(result)
    if unlike:
        notes.append(
            f"The revisions of the scores do not measure {metric.label} alike, which may explain part of "
            f"the difference for {_names(unlike, results)}."
        )
    return notes + recording_notes(results) + flattery_notes(results)


def absent_scores(results: list[LearnerResult], tasks: list[str]) -> list[str]:
    """Say where the leading score is absent, and why."""
    metric = results[0].track.ranked_by
    notes = []
    if older := [result for result in results if metric.name in lacking_scores(result.track, result.records)]:
        notes.append(f"{metric.label} is newer than the records of {_names(older, results)}, which lack it.")
    scored = scored_tasks(results, tasks)
    if unscored := [task for task in tasks if task not in scored]:
        notes.append(f"No run has {metric.label} on {', '.join(unscored)}, so the means leave that out.")
    partial = []
    for result in results if metric.failed is None else ():
        counted = [result.task(task) for task in scored if task in result.tasks or not result.published]
        if result not in older and (n_lacking := sum(task.n_runs - task.n_scored for task in counted)):
            partial.append(f"{result.name} ({n_lacking} of {sum(task.n_runs for task in counted)})")
    if partial:
        notes.append(
            f"Runs without {metric.label}, such as failed ones, are left out of its means, and leave their "
            f"learner without a rank: {', '.join(partial)}."
        )
    return notes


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
    """Return the names of the scores that two revisions measure differently."""
    return [
        name
        for name, metric in track.metrics.items()
        if metric.better and not metric.alike_in(revision, other)
    ]


def run_faults(result: LearnerResult, tasks: list[str]) -> list[str]:
    """Describe a learner's runs that are missing, failed or given twice."""
    faults = []
    if result.n_missing:
        faults.append(f"{result.n_missing} of {result.n_runs} planned runs are missing, and count as failed")
    if not result.published and (absent := [task for task in tasks if task not in result.tasks]):
        faults.append(f"not run on {', '.join(absent)}, which counts as failed")
    if result.n_failed:
        faults.append(f"{result.n_failed} of {result.n_runs} runs failed")
    if result.n_duplicates:
        faults.append(f"{result.n_duplicates} duplicate record(s), of which only the last of a run counts")
    return faults


def mixed_revisions(results: list[LearnerResult]) -> list[str]:
    """Say which learners have which revision of the scores, if they have several."""
    learners = defaultdict(list)
    for result in results:
        for revision in result.revisions:
            learners[revision].append(result)
    if len(learners) == 1:
        return []
    groups = (f"revision {number} for {_names(learners[number], results)}" for number in sorted(learners))
    note = f"The records mix revisions of the scores: {'; '.join(groups)}."
    if unlike := unlike_scores(results[0].track, min(learners), max(learners)):
        note += f" These scores are not measured alike in them: {', '.join(unlike)}."
    return [note]


def _few_worlds(results: list[LearnerResult], n_asked: int | None) -> list[str]:
    n_fewest = min(len(task.n_repeats) for result in results for task in result.tasks.values())
    if n_asked is None or n_fewest >= n_asked:
        return []
    return [f"{n_asked} worlds were asked for, but some tasks were run on only {n_fewest}."]


def _names(some: list[LearnerResult], results: list[LearnerResult]) -> str:
    """List `some` of the `results`. If all the published entries are among them, they get one phrase."""
    published = [result for result in results if result.published]
    if len(published) < 2 or not set(published) <= set(some):
        return ", ".join(result.name for result in some)
    return ", ".join([*(result.name for result in some if not result.published), "the published entries"])


def _unranked(result: LearnerResult) -> list[str]:
    if result.kind != "unranked":
        return []
    if result.records[0].entry_point == OUTSIDE:
        return ["unranked, since outside code saw all the held-out observations at once"]
    n_unranked = sum(not record.ranked for record in result.records)
    return [f"{n_unranked} of {result.n_runs} runs are unranked, with limits of {limits_text(result)}"]


def _published(board: Board) -> list[str]:
    entries = [row.result for row in board.rows if row.result.published]
    if not entries:
        return []
    own = ", ".join(row.result.name for row in board.rows if not row.result.published)
    notes = [f"Every row but {own} is a published entry, cut down to the tasks and worlds that were run."]
    lacking = defaultdict(list)
    for entry in entries:
        lacking[", ".join(task for task in board.tasks if task not in entry.tasks)].append(entry.name)
    for tasks, names in lacking.items():
        if tasks:
            notes.append(f"No mean is shown for {', '.join(names)}: not published on {tasks}. Use --task.")
    n_worlds = {task: max(len(row.result.task(task).scores) for row in board.rows) for task in board.tasks}
    if any(len(task.scores) < n_worlds[name] for entry in entries for name, task in entry.tasks.items()):
        notes.append("The entries have fewer worlds than were run. Paired differences use the shared ones.")
    return notes
