"""Records of a long suite stay small, and reports still count its missing runs."""

from pathlib import Path

import pytest

from sparse_harness import UsageError, evaluate
from sparse_harness.reporting.statistics.results import gather

NAMES = [f"increments-of-size-{number}" for number in range(300)]


@pytest.fixture
def runs(made_up):
    def make(learner, tasks, n_planned, worlds=1):
        [record] = made_up(learner, True, tasks=1, worlds=1)
        plan = {"n_planned_tasks": n_planned, "planned_worlds": worlds}
        return [record.model_copy(update={"task": task, "planned_tasks": [task], **plan}) for task in tasks]

    return make


def test_a_record_is_small_and_a_shard_lacks_the_other_runs(folder):
    task = '[[tasks]]\nname = "{}"\nenv = "VectorIncrement-v0"\nsettings = {{ n_latents = 2 }}\n'
    Path("long.toml").write_text("".join(map(task.format, NAMES)))
    records = evaluate("oracle", suite="long.toml", worlds=2, shard="1/200")
    assert len(records) == 3 and max(len(record.line()) for record in records) < 1600
    [result] = gather(records)
    assert (len(result.tasks), result.n_runs, result.n_missing) == (300, 600, 597)


def test_learners_share_the_names_that_any_of_them_has(runs):
    whole, part = gather(runs("whole", NAMES, 300) + runs("part", NAMES[:10], 300))
    assert list(whole.tasks) == list(part.tasks) == NAMES
    assert (whole.n_missing, part.n_missing) == (0, 290)


def test_a_suite_that_has_grown_lacks_only_what_is_new(runs):
    [result] = gather(runs("mine", NAMES[:298], 298) + runs("mine", NAMES[298:299], 300))
    assert (len(result.tasks), result.n_missing) == (300, 1)


def test_more_worlds_count_for_tasks_that_have_no_new_record_yet(runs):
    again = [record.model_copy(update={"world": 1}) for record in runs("mine", NAMES[:5], 300, worlds=2)]
    assert gather(runs("mine", NAMES, 300) + again)[0].n_missing == 295


def test_a_report_takes_as_many_runs_as_a_command_and_no_more(made_up, runs):
    [result] = gather(made_up("mine", True, tasks=1, worlds=1, planned_repeats=1_000_000))
    assert result.n_missing == 999_999
    for records in (made_up("mine", True, planned_repeats=1_000_001), runs("mine", NAMES[:1], 10**12)):
        with pytest.raises(UsageError, match="1,000,000"):
            gather(records)
