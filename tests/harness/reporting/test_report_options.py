"""`report --metric`, `--task`, `--worlds` and `--published`."""

import json
import runpy
from pathlib import Path
from statistics import fmean

import pytest
from scipy import stats

from sparse_harness import UsageError, load_records, report
from sparse_harness.reporting import published
from sparse_harness.sweeps.summary import Sweep
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_suites

ROOT = Path(__file__).parents[3]
AVERAGED = [
    (suite, name)
    for suite, track in (("quick", "recovery"), ("value", "value"))
    for name in TRACKS[track].metrics
    if name not in ("reason", "curve")
]


def overall(shown):
    return {row["learner"]: row for row in shown.rows if row["task"] == "(all)"}


def with_values(records, field, values):
    return [record.model_copy(update={field: value}) for record, value in zip(records, values, strict=True)]


@pytest.fixture
def boards(folder, made_up, saved, monkeypatch):
    """Publish made-up entries in place of the real ones."""
    monkeypatch.setattr(published, "CHECKOUT", folder / "boards")

    def publish(name, scores, suite="core", **fields):
        (entry := folder / "boards" / suite / name).mkdir(parents=True)
        saved(made_up(name, scores, suite=suite, **fields), entry / "records.jsonl")

    return publish


def test_recovery_separates_learners_that_solve_nothing(made_up):
    good, poor = [0.70, 0.78, 0.74], [0.37, 0.39, 0.38]
    records = with_values(made_up("good", False, tasks=1), "recovery", good)
    records += with_values(made_up("poor", False, tasks=1), "recovery", poor)
    assert overall(report(records))["good"]["rank_worst"] == 2
    row = overall(report(records, metric="recovery", against="poor"))["good"]
    assert (row["recovery"], row["rank_worst"]) == (0.74, 1)
    expected = stats.ttest_rel(good, poor).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(tuple(expected), abs=1e-5)


@pytest.mark.parametrize(("suite", "metric"), AVERAGED)
def test_every_declared_number_can_be_reported(suite, metric, made_up):
    scores = [True, False, "crashed"] if suite == "quick" else [0.1, 0.3, "crashed"]
    records = made_up("a", lambda task, world: scores[world], suite=suite, worlds=3)
    records += made_up("b", scores[1], suite=suite, worlds=3)
    shown = report(records, metric=metric, against="b")
    values = [record[metric] for record in records[: len(records) // 2] if record[metric] is not None]
    assert overall(shown)["a"][metric] == (pytest.approx(fmean(values), abs=1e-5) if values else None)
    assert all("nan" not in shown.text(format).split() for format in ("table", "md", "latex"))
    json.dumps(shown.rows, allow_nan=False)


def test_failing_on_the_hard_worlds_earns_no_rank(made_up):
    records = made_up("quitter", lambda task, world: "error" if world else True) + made_up("steady", False)
    shown = report(records, metric="nnz", against="steady")
    rows = overall(shown)
    assert (rows["quitter"]["nnz"], rows["quitter"]["rank_best"], rows["steady"]["rank_best"]) == (
        10,
        None,
        1,
    )
    assert rows["quitter"]["difference"] == 10 - 30  # On world 0 alone.
    assert "quitter (8 of 12)" in shown.text("md")


def test_a_score_that_old_records_lack_is_absent_and_not_zero(made_up):
    shown = report(
        made_up("old", True, score_revision=1) + made_up("new", False), metric="rank_mcc", against="new"
    )
    old = overall(shown)["old"]
    assert (old["rank_mcc"], old["rank_best"], old.get("difference")) == (None, None, None)
    assert "is newer than the records of old" in shown.text("md")


def test_tasks_and_worlds_narrow_what_was_planned_too(made_up, saved, invoke, folder):
    records = made_up("a", lambda task, world: world < 2 + task, suite="core")
    del records[20]  # World 0 of the second task.
    row = overall(report(records, tasks=["increment-5", "bandit-10"], worlds=4))["a"]
    assert (row["n_runs"], row["n_missing"], row["solved"]) == (8, 1, 4 / 8)
    text = invoke("report", saved(records), "--task", "bandit-10", "--worlds", "4", "--metric", "mcc").output
    assert "0.68" in text and "increment-5" not in text


def test_asking_for_more_worlds_than_were_run_gets_a_note(made_up):
    note = "5 worlds were asked for, but some tasks were run on only 3."
    assert note in report(made_up("a", True), worlds=5).text("md")
    assert "asked for" not in report(made_up("a", True), worlds=3).text("md")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "mmc"}, "Did you mean 'mcc'"),
        ({"metric": "mapve"}, "no metric of these runs called 'mapve'"),
        ({"metric": "reason"}, "not a number"),
        ({"tasks": ["linear10"]}, "Did you mean 'linear-10'"),
        ({"worlds": 0}, "worlds=0"),
    ],
)
def test_a_bad_option_names_its_cause(options, cause, made_up):
    with pytest.raises(UsageError, match=cause):
        report(made_up("a", True), **options)


def test_published_entries_are_cut_to_the_users_worlds(made_up):
    rows = overall(report(made_up("pca", True, tasks=2), metric="mcc", published=True, against="pca"))
    entry = load_records(ROOT / "leaderboards/core/pca/records.jsonl")
    expected = fmean(r.mcc for r in entry if r.task in ("increment-5", "bandit-10") and r.world < 3)
    row = rows["pca (published)"]
    assert (row["n_runs"], row["n_missing"], row["published"]) == (6, 0, True)
    assert (row["mcc"], row["difference"]) == pytest.approx((expected, expected - 0.9), abs=1e-5)


def test_a_task_that_an_entry_never_met_does_not_count_against_it(made_up, boards):
    boards("narrow", True)
    boards("wide", True)
    boards("wide", False, suite="frontier", source_hash="later")
    mine = made_up("mine", False, tasks=1) + made_up("mine", False, suite="frontier", tasks=1, worlds=3)
    shown = report(mine, published=True, against="mine")
    rows = overall(shown)
    assert (rows["wide"]["solved"], rows["narrow"]["solved"], rows["narrow"]["difference"]) == (0.5, None, 1)
    assert "narrow: not published on bandit-dense-10" in shown.text("md")


def test_a_difference_says_when_the_revisions_measure_it_differently(made_up, boards):
    boards("old", True, score_revision=1)
    for metric, warned in (("solved", True), ("mcc", False)):
        text = report(made_up("mine", True), published=True, against="mine", metric=metric).text("md")
        assert "revision 1 for old" in text and (f"do not measure {metric} alike" in text) == warned


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"key": "dev"}, "Run it with --key public"), ({"task_hash": "x"}, "No published entry")],
)
def test_runs_on_other_worlds_are_not_set_beside_the_entries(fields, cause, made_up):
    with pytest.raises(UsageError, match=cause):
        report(made_up("mine", True, **fields), published=True)


def test_the_wheels_archive_holds_the_leaderboards_in_an_eighth_of_their_size(folder, monkeypatch):
    def entries():
        return [
            [dict(r, curve=None) for r in e] for s in shipped_suites() for e in published.entry_records(s)
        ]

    pytest.importorskip("hatchling")
    checkout = entries()
    runpy.run_path(str(ROOT / "hatch_build.py"))["pack"](ROOT / "leaderboards", folder / "published.zip")
    monkeypatch.setattr(published, "ARCHIVE", folder / "published.zip")
    assert entries() == checkout and len(checkout) == len(list(ROOT.glob("leaderboards/*/*/entry.toml")))
    unpacked = sum(path.stat().st_size for path in ROOT.glob("leaderboards/*/*/records.jsonl"))
    assert (folder / "published.zip").stat().st_size < unpacked / 8


@pytest.mark.parametrize("metric", ["mcc", "rank_mcc"])
def test_spare_features_in_any_run_leave_no_rank_verdict_or_best_setting(made_up, metric):
    def runs(name, score, n_spare, **fields):
        first, *others = made_up(name, False, **{metric: score}, **fields)
        return [first.model_copy(update={"n_spare_features": n_spare}), *others]

    records = runs("wide", 0.96, 246) + runs("plain", 0.6, 0)
    shown = report(records, metric=metric, against="plain")
    rows = overall(shown)
    assert (rows["wide"][metric], rows["wide"]["rank_best"], rows["plain"]["rank_worst"]) == (0.96, None, 1)
    assert "more features than latents" in shown.text("md") and "better" not in shown.text("md")
    assert overall(report(records, metric="recovery"))["wide"]["rank_best"] == 1
    points = runs("a", 0.96, 246, point={"width": 250}) + runs("a", 0.6, 0, point={"width": 4})
    assert Sweep(points, metric=metric).best == {"a": {"width": 4}}
