"""A report's deviations over worlds, and what its intervals count as a sample."""

import io
from statistics import stdev

import numpy as np
import pytest
from rich.console import Console
from scipy import stats

from sparse_harness import UsageError, report
from sparse_harness.reporting.published import entry_records
from sparse_harness.reporting.reports import make_boards
from sparse_harness.reporting.tables.formats import print_tables
from sparse_harness.reporting.tables.layout import board_tables
from sparse_harness.sweeps.summary import Sweep

MCCS = [0.885, 0.863, 0.910]


@pytest.fixture
def scored(made_up):
    """Make up records whose mcc and recovery are `table[task][world]`. None is a failed run."""

    def make(name, table, *, recording=False, repeats=1, **fields):
        def outcome(task, world):
            return "error" if table[task][world] is None else False

        records = made_up(name, outcome, tasks=len(table), worlds=len(table[0]), repeats=repeats, **fields)
        more = {"reason_code": "recording", "valid": False, "rank_by": "recovery"} if recording else {}
        return [
            record if score is None else record.model_copy(update={"mcc": score, "recovery": score} | more)
            for record, score in zip(records, np.repeat(table, repeats).tolist(), strict=True)
        ]

    return make


def entry(suite, name):
    return next(records for records in entry_records(suite) if records[0].learner == name)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("table", "0.89±0.02"),
        ("md", "| 0.89±0.02 |"),
        ("latex", r"0.89$\pm$0.02"),
        ("csv", f",{stdev(MCCS):.6g},"),
    ],
)
@pytest.mark.parametrize("metric", ["mcc", None])
def test_every_format_has_the_deviation(scored, format, text, metric):
    mine = scored("mine", [MCCS])
    swept = Sweep(scored("mine", [MCCS], point={"budget": 5}), metric=metric)
    for shown in (
        report(mine, metric=metric),
        report(mine + scored("other", [[0] * 3]), metric=metric),
        swept,
    ):
        assert text in shown.text(format)


def test_a_console_without_the_sign_gets_plain_characters(scored):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    print_tables(board_tables(*make_boards(scored("mine", [MCCS]))), Console(file=file))
    assert b"0.89+-0.02" in file.buffer.getvalue()


def test_a_ranking_with_deviations_keeps_a_long_name_on_one_line(scored, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    records = scored("mechanism-sparsity-linear", [MCCS]) + scored("best", [[1] * 3], entry_point="oracle")
    ranking = report(records, metric="mcc").text().partition("by task")[0]
    assert "mechanism-sparsity-linear  0.89±0.02" in ranking


def test_repeats_are_averaged_before_the_deviation(scored):
    once, twice = (report(scored("a", [MCCS], repeats=n), metric="mcc").rows[1] for n in (1, 2))
    assert all(once[name] == twice[name] for name in ("mcc", "mcc_low", "mcc_high", "mcc_std"))


def test_failed_and_missing_runs_count_in_the_deviation(scored):
    row = report(scored("a", [[0.9, None, 0.8, 0.7]])[:-1], metric="mcc").rows[1]
    assert row["mcc_std"] == row["recovery_std"] == pytest.approx(stdev([0.9, 0, 0.8, 0]), rel=1e-5)
    assert (row["mcc_low"], row["mcc_high"]) == (0, 1)


def test_one_world_has_no_deviation_and_equal_worlds_have_no_interval(scored):
    one = report(scored("a", [[0.9]]), metric="mcc")
    assert [(row["mcc_std"], row["mcc_low"]) for row in one.rows] == [(None, None)] * 2
    assert "±" not in one.text()
    equal = report(scored("a", [[0.1] * 3]), metric="mcc")
    assert [(row["mcc_std"], row["mcc_low"]) for row in equal.rows] == [(0, None)] * 2


def test_a_mean_over_tasks_has_the_deviation_of_one_world_of_each(scored):
    records = scored("a", [[0.1, 0.4, 0.7], [0.1, 0.5, 0.9]]) + scored("b", [[0.1, 0.4, 0.7]])
    found = {row["learner"]: row["mcc_std"] for row in report(records, metric="mcc").rows[::3]}
    assert found == pytest.approx({"a": np.hypot(0.3, 0.4) / 2, "b": 0.3 / 2})


@pytest.mark.parametrize("metric", ["solved", "mcc"])
@pytest.mark.parametrize("n_solved", range(6))
def test_one_task_has_the_same_interval_in_its_row_and_in_the_mean(made_up, metric, n_solved):
    records = made_up("a", lambda task, world: world < n_solved or "error", tasks=1, worlds=5)
    overall, task = report(records, metric=metric).rows
    assert all(overall[metric + end] == task[metric + end] for end in ("", "_low", "_high", "_std"))


def test_a_difference_whose_sign_turns_between_recordings_is_a_tie():
    records = entry("real", "action-inverse") + entry("real", "eigenbasis")
    overall, *tasks = report(records, against="eigenbasis").rows[:6]
    gaps = [row["difference"] for row in tasks]
    assert min(gaps) < 0 < max(gaps) and all(row["difference_low"] is None for row in tasks)
    low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert overall["difference_low"] < low + 1e-5 < 0 < high - 1e-5 < overall["difference_high"]
    assert (overall["rank_best"], overall["rank_worst"]) == (1, 2)


@pytest.mark.parametrize("other", [[0.5] * 10, np.linspace(0.4, 0.5, 10).tolist(), [None] * 10])
def test_one_recording_separates_nobody(scored, other):
    records = scored("a", [[0.9] * 10], recording=True) + scored("b", [other], recording=True)
    shown = report(records, metric="recovery", against="b")
    assert all(row["recovery_low"] is None and row.get("difference_low") is None for row in shown.rows)
    assert shown.rows[0]["rank_worst"] == 2 and "each task as one sample" in shown.text("md")


def test_a_gain_on_every_recording_is_a_gain_however_many_worlds_repeat_it(scored):
    def difference(n_worlds):
        one = scored("a", [[score] * n_worlds for score in (0.8, 0.85, 0.9)], recording=True)
        row = report(one + scored("b", [[0.5] * n_worlds] * 3, recording=True), against="b").rows[0]
        return row["difference_low"], row["difference_high"]

    expected = stats.ttest_1samp([0.3, 0.35, 0.4], 0).confidence_interval()
    assert difference(1) == difference(10) == pytest.approx(tuple(expected), rel=1e-5)


def test_a_sweep_on_one_recording_does_not_separate_its_settings(scored):
    records = []
    for rate in (0.5, 0.9):
        records += scored("a", [[rate] * 10], recording=True, point={"rate": rate}, settings={"rate": rate})
    assert "do not separate it from rate=0.5" in Sweep(records).text("md")


def test_a_sweep_refuses_one_learners_points_of_two_revisions(made_up):
    old = [r.model_copy(update={"point": {"budget": 5}}) for r in made_up("a", True, score_revision=1)]
    with pytest.raises(UsageError, match="mix revisions"):
        Sweep(old + made_up("a", True, point={"budget": 9}))


def test_a_ladders_picture_has_each_rungs_interval(made_up, ladder_suite):
    with ladder_suite(["steep"]) as suite:
        records = made_up("a", lambda task, world: world > task, suite=suite)
    for axes, name in zip(report(records).figure().axes, ("solved", "recovery"), strict=True):
        rows = report(records, metric=name).rows[1:]
        bars = [bar[:, 1] for bar in axes.collections[0].get_segments() if len(bar)]
        ends = [(row[f"{name}_low"], row[f"{name}_high"]) for row in rows if row[f"{name}_low"] is not None]
        assert np.array(bars) == pytest.approx(np.array(ends), abs=1e-5)
