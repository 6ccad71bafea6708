"""Records of different revisions of the scores, in reports, entries and reruns."""

import csv
import io
from pathlib import Path

import pytest

from sparse_harness import Record, UsageError
from sparse_harness.leaderboard.entries import load_entry
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.tracks.registry import TRACKS

SCORE_REVISION = TRACKS["recovery"].revision


@pytest.fixture
def report(saved, invoke, folder):
    return lambda records, format="md": invoke("report", saved(records), "--format", format).output


def test_a_report_notes_a_mix_and_only_a_mix(made_up, report):
    old = made_up("old", True, score_revision=1)
    new = made_up("new", True)
    assert "revision" not in report(old) + report(new)
    text = report(old + new)
    assert (
        f"revision 1 for old; revision {SCORE_REVISION} for new" in text and "alike in them: solved" in text
    )


@pytest.mark.parametrize(("suite", "outcome"), [("quick", True), ("value", 0.5)])
def test_two_revisions_never_share_a_learners_mean(made_up, report, suite, outcome):
    old, new = (made_up("a", outcome, suite=suite, worlds=2, score_revision=n) for n in (1, SCORE_REVISION))
    for n_old in (1, 2):  # Within a task, and between tasks.
        with pytest.raises(UsageError, match=rf"'a' mix revisions 1 and {SCORE_REVISION} .*--rerun all"):
            report(old[:n_old] + new[n_old:])
    rows = csv.DictReader(io.StringIO(report(old + new, "csv")))
    assert {row["score_revision"] for row in rows} == {str(SCORE_REVISION)}


def test_a_score_that_is_newer_than_a_record_is_absent_and_not_zero(made_up, saved, invoke, folder):
    old = made_up("old", lambda task, world: world > 0 or "error", score_revision=1)
    assert b'"rank_mcc":' not in old[0].line()
    path = saved(old[:6] + made_up("new", True))
    rows = csv.DictReader(io.StringIO(invoke("report", path, "--format", "csv").output))
    means = {(row["learner"], row["rank_mcc"]) for row in rows if row["task"] == "increment-5"}
    assert means == {("new", "1.0"), ("old", "")}
    assert "newer than the records of old" in invoke("report", path, "--metric", "rank_mcc").output


def test_a_new_score_makes_no_entry_older(made_up, enter):
    fields = [record.model_dump(exclude_unset=True, exclude={"rank_mcc"}) for record in made_up("a", True)]
    assert load_entry(enter([Record(**each) for each in fields])).result.records[0].rank_mcc is None
    assert "revision" not in Path("leaderboards/README.md").read_text(encoding="utf-8")


def test_the_revision_of_one_track_leaves_the_other_alone(made_up, enter):
    enter(made_up("a", 0.5, suite="value", score_revision=2))
    assert SCORE_REVISION > 2 and "revision" not in Path("leaderboards/README.md").read_text(encoding="utf-8")


def test_a_record_needs_the_scores_that_rank_it_and_has_no_others(made_up):
    fields = made_up("a", True)[0].model_dump()
    with pytest.raises(ValueError, match="needs recovery"):
        Record(**fields | {"recovery": None})
    with pytest.raises(ValueError, match="needs mcc"):
        Record(**fields | {"rank_by": "mcc", "mcc": None})
    with pytest.raises(ValueError, match="has no 'width'"):
        Record(**fields | {"width": 2})


def test_an_entry_has_one_revision_that_this_release_knows(made_up, enter):
    with pytest.raises(UsageError, match=f"mix revisions 1 and {SCORE_REVISION}"):
        enter(made_up("a", True, score_revision=1)[:6] + made_up("a", True)[6:])
    with pytest.raises(UsageError, match="Upgrade sparse-envs"):
        enter(made_up("a", True, score_revision=SCORE_REVISION + 1))


def test_a_board_says_when_its_entries_are_older(made_up, enter):
    readme = Path("leaderboards/README.md")
    enter(made_up("new", True))
    assert "revision" not in readme.read_text(encoding="utf-8")
    entry = enter(made_up("old", True, score_revision=1))
    assert (entry / "records.jsonl").read_bytes().count(b'{"schema_version":1,') == 12
    text = readme.read_text(encoding="utf-8")
    assert "1 of 2 entries have an older revision" in text and "mix revisions" in text


def test_a_rerun_of_another_revision_is_refused(made_up, enter, invoke, monkeypatch):
    (rerun,) = gather(made_up("mine", True))
    monkeypatch.setattr("sparse_harness.leaderboard.rerun.run_again", lambda *arguments: rerun)
    entry = enter(made_up("mine", True, score_revision=1))
    with pytest.raises(UsageError, match="Rerun its own commit with --install"):
        invoke("verify", entry, "--rerun")
    assert load_entry(entry).state == "self-reported"
