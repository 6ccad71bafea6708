import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError
from sparse_harness.reporting.plots import ladders_figure
from sparse_harness.reporting.reports import make_boards

LADDERS = ["dense", "few-actions", "curved", "sprites", "lock"]


@pytest.fixture
def climber(made_up, ladder_suite):
    """Make up the records of a learner with these numbers of solved worlds on the first rungs."""
    with ladder_suite(LADDERS) as suite:

        def records(name, n_solved, **fields):
            counts = [*n_solved, *[0] * 20]
            return made_up(name, lambda task, world: world < counts[task], suite=suite, **fields)

        yield records


@pytest.fixture
def report(saved, invoke, folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda records, *options: invoke("report", saved(records), *options).output


def highest(report, records):
    rows = csv.DictReader(io.StringIO(report(records, "--format", "csv")))
    overall = [row for row in rows if row["task"] == "(all)"]
    return {row["learner"]: [int(row[f"highest_rung_{name}"]) for name in LADDERS] for row in overall}


def test_a_rung_needs_more_than_half_of_its_runs(climber, report):
    records = climber("a", [5, 3, 2, 0, 0, 0, 4, 0, 5, 5, 5, 5])
    records += climber("half", [3, 2], worlds=4)
    assert highest(report, records) == {"a": [2, 3, 4, 0, 0], "half": [1, 0, 0, 0, 0]}


def test_missing_and_failed_runs_count_against_a_rung(climber, made_up, report):
    records = climber("whole", [5] * 20) + climber("cut", [5] * 20)[:12] + climber("few", [5] * 20, tasks=1)
    records += made_up("crashes", lambda task, world: world < 3 - task or "crashed", suite="climb")
    tops = {name: rungs[0] for name, rungs in highest(report, records).items()}
    assert tops == {"whole": 4, "cut": 2, "few": 1, "crashes": 1}


@pytest.mark.parametrize(
    ("format", "row"),
    [
        ("table", r"a +2 +1 +0 +0 +0"),
        ("md", r"\| a \| 2 \| 1 \| 0 \| 0 \| 0 \|"),
        ("latex", "a & 2 & 1 & 0 & 0 & 0"),
    ],
)
@pytest.mark.parametrize("others_named", [[], ["b"]])
def test_every_format_shows_the_rungs_in_narrow_tables(format, row, others_named, climber, report):
    records = climber("a", [5, 5, 0, 0, 5]) + [
        record for name in others_named for record in climber(name, [])
    ]
    text = report(records, "--format", format)
    assert re.search(row, text) and "more than half of its runs" in text
    assert max(line.count("|") + line.count("&") for line in text.splitlines()) <= 7
    assert format != "table" or max(map(len, text.splitlines())) <= 80


def test_csv_gives_each_tasks_place(climber, report):
    rows = list(csv.DictReader(io.StringIO(report(climber("a", []), "--format", "csv"))))
    assert [(row["ladder"], row["rung"]) for row in rows[:6:5]] == [("", ""), ("few-actions", "1")]


def test_a_ladder_whose_rungs_were_moved_is_left_out_with_a_note(climber, report):
    moved = [r.model_copy(update={"rung": 9}) if r.task == "dense-2" else r for r in climber("b", [])]
    text = report(climber("a", []) + moved, "--format", "md")
    assert "The ladder dense is not shown" in text
    assert "| learner | few-actions | curved |" in text and "| learner | dense-1 | dense-2 |" in text


def test_the_picture_has_a_panel_for_each_ladder_and_headline_score(climber):
    (board,) = make_boards(climber("a", [5, 4, 1]) + climber("_b$", [5], tasks=1))
    figure = ladders_figure([board])
    n_metrics = len(board.track.headline)
    assert [axes.get_title() for axes in figure.axes[::n_metrics]] == LADDERS
    assert len(figure.axes) == 5 * n_metrics
    solved, recovery = figure.axes[:2]
    assert (solved.get_ylabel(), recovery.get_ylabel()) == ("Solved rate", "Recovery")
    assert np.round(solved.lines[0].get_xdata()).tolist() == [1, 2, 3, 4]
    assert solved.lines[0].get_ydata() == pytest.approx([1, 0.8, 0.2, 0])
    assert recovery.lines[0].get_ydata() == pytest.approx([1, 0.9, 0.6, 0.5])
    assert recovery.lines[1].get_ydata() == pytest.approx([1, 0, 0, 0])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "_b$"]


def test_plot_saves_the_picture_whatever_the_names(made_up, ladder_suite, report):
    with ladder_suite([r"$\nope$"]) as suite:
        text = report(made_up(r"$\nope$", True, suite=suite), "--plot", "new/rungs.png", "--format", "csv")
    assert Path("new/rungs.png").read_bytes().startswith(b"\x89PNG") and text.startswith("learner,")


def test_a_bad_plot_names_its_cause(climber, made_up, report):
    with pytest.raises(UsageError, match="these records show none"):
        report(made_up("a", True), "--plot", "rungs.png")
    with pytest.raises(UsageError, match=r"End its name with \.png"):
        report(climber("a", [], tasks=1), "--plot", "results.jsonl")
