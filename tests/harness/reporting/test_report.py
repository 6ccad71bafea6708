import csv
import io
import math
import re
from pathlib import Path

import pytest

from sparse_harness import UsageError
from sparse_harness.reporting.reports import make_boards, print_report
from sparse_harness.reporting.tables.export import flat_rows


def rows(records, against=None):
    flat = (row for board in make_boards(records, against) for row in flat_rows(board, against))
    return {(row["learner"], row["task"]): row for row in flat}


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(records, **options):
        print_report(records, **options)
        return capsys.readouterr().out

    return show


def test_failed_and_missing_runs_stay_in_the_denominator(made_up, printed):
    records = made_up("a", lambda task, world: "crashed" if (task, world) == (0, 0) else True)[:5]
    overall = rows(records)["a", "(all)"]
    assert (overall["n_runs"], overall["n_missing"], overall["n_failed"]) == (12, 7, 1)
    assert overall["solved"] == overall["recovery"] == pytest.approx(4 / 12, abs=1e-6)
    assert "7 of 12 planned runs are missing" in printed(records)


def test_a_missing_value_run_scores_as_predicting_zero(made_up):
    records = made_up("a", 0.2, suite="value", tasks=1, worlds=4)[:3]
    assert rows(records)["a", "mountain-car"]["mapve"] == pytest.approx((3 * 0.2 + 1) / 4)


def test_leaving_out_a_hard_task_does_not_raise_a_score(made_up, printed):
    records = made_up("picky", True, tasks=1) + made_up("thorough", lambda task, world: task < 2)
    assert [rows(records)[name, "(all)"]["solved"] for name in ("picky", "thorough")] == [0.25, 0.5]
    assert "picky: not run on bandit-10" in printed(records)


def test_plans_are_joined_task_by_task(made_up):
    table = rows(made_up("a", True, tasks=1, worlds=5) + made_up("a", True, tasks=2, worlds=2, repeats=2))
    assert [table["a", task]["n_runs"] for task in ("increment-5", "bandit-10")] == [2 * 2 + 3, 2 * 2]
    assert table["a", "(all)"]["n_missing"] == 0


def test_repeats_do_not_narrow_an_interval(made_up):
    once, often = (rows(made_up("a", lambda task, world: world > 0, repeats=n)) for n in (1, 30))
    for task in ("(all)", "increment-5"):
        for end in ("solved_low", "solved_high"):
            assert once["a", task][end] == often["a", task][end]


def test_shards_together_equal_the_whole_in_any_order(made_up, saved, invoke, folder):
    records = made_up("a", lambda task, world: (task + world) % 3 == 0)
    whole, first, second = saved(records), saved(records[::2], "1.jsonl"), saved(records[1::2], "2.jsonl")
    expected = invoke("report", whole, "--format", "csv").output
    assert invoke("report", second, first, "--format", "csv").output == expected
    assert invoke("report", second, whole, whole, "--format", "csv").output == expected
    assert "12 duplicate" in invoke("report", whole, whole).output


@pytest.mark.parametrize(
    "change", [{"settings": {"rate": 2}}, {"source_hash": "new"}, {"key": "dev"}, {"entry_point": "b:c"}]
)
def test_two_learners_are_not_mixed_under_one_name(made_up, change):
    with pytest.raises(UsageError, match=f"'a' differ in {next(iter(change))}"):
        make_boards(made_up("a", True)[:6] + made_up("a", True, **change)[6:])


def test_the_settings_that_differ_are_named(made_up):
    common = {f"a_long_setting_{number}": number for number in range(20)}
    one = made_up("a", True, settings=common | {"net": {"depth": 2, "width": 8}})
    other = made_up("a", True, settings=common | {"net": {"depth": 3, "width": 8}, "rate": 0.1})
    with pytest.raises(UsageError, match=re.escape("(net.depth: 2 against 3; rate: unset against 0.1)")):
        make_boards(one + other)


@pytest.mark.parametrize("others_named", [[], ["b"]])
def test_a_policys_return_stands_beside_that_of_random_play(others_named, made_up, printed):
    others = [record for name in others_named for record in made_up(name, True)]
    with_policy = made_up("a", True, tasks=1, eval_return=7.5, random_return=1.25) + others
    assert re.search(r"eval_return +random_return\n.*\na +increment-5 +7.5±0 +1.25±0", printed(with_policy))
    row = rows(with_policy)["a", "increment-5"]
    assert (row["eval_return"], row["random_return"]) == (7.5, 1.25)
    for format in ("table", "csv"):
        assert "return" not in printed(made_up("a", True) + others, format=format)


def test_a_report_says_whose_graphs_the_harness_fitted(made_up, printed):
    own = made_up("own", True, fitted_by_harness=False)
    mixed = made_up("mixed", True)[:3] + made_up("mixed", True, fitted_by_harness=False)[3:]
    records = own + mixed + made_up("helped", True)
    assert "pruned the graphs of helped, mixed (in some runs)." in printed(records)
    assert "harness" not in printed(own)
    answers = [rows(records)["mixed", task]["own_model"] for task in ("(all)", "increment-5", "bandit-10")]
    assert answers == ["some", "no", "yes"]


def test_a_task_that_was_not_run_is_a_certain_failure(made_up):
    table = rows(made_up("picky", True, tasks=1) + made_up("thorough", True))
    assert table["picky", "(all)"]["solved_high"] == 0.25
    assert (table["thorough", "(all)"]["rank_worst"], table["picky", "(all)"]["rank_best"]) == (1, 2)


def test_two_definitions_of_a_task_are_not_mixed(made_up):
    with pytest.raises(UsageError, match="'increment-5' has two definitions"):
        make_boards(made_up("a", True) + made_up("b", True, task_hash="other"))


def test_ranks_show_ties_and_leave_out_what_is_unranked(made_up):
    def solving(name, limit, **fields):
        return made_up(name, lambda task, world: world < limit(task), worlds=20, **fields)

    records = solving("best", lambda task: 18) + solving("worst", lambda task: 1)
    records += solving("near", lambda task: 10) + solving("nearer", lambda task: 10 + (task == 0))
    records += solving("truth", lambda task: 20, entry_point="oracle")
    records += solving("taught", lambda task: 19 + task % 2, entry_point="supervised")
    records += solving("pca", lambda task: 0, entry_point="sparse_baselines.controls:pca")
    records += solving("more-time", lambda task: 19, ranked=False)
    (board,) = make_boards(records)
    assert [(row.result.name, row.rank or row.result.kind) for row in board.rows] == [
        ("best", (1, 1)),
        ("nearer", (2, 3)),
        ("near", (2, 3)),
        ("worst", (4, 4)),
        ("truth", "oracle"),
        ("taught", "reference"),
        ("more-time", "unranked"),
        ("pca", "control"),
    ]


def test_pairing_sees_a_gap_that_separate_intervals_hide(made_up, printed):
    records = made_up("base", lambda task, world: 0.2 + world / 100, suite="value")
    records += made_up("new", lambda task, world: 0.19 + world / 100, suite="value", worlds=40)
    new, base = (rows(records, "base")[name, "(all)"] for name in ("new", "base"))
    assert [new[f"difference{end}"] for end in ("", "_low", "_high")] == pytest.approx([-0.01] * 3)
    assert (new["rank_worst"], base["rank_best"]) == (1, 2)
    assert re.search(r"new +-0.010 +-0.010 to -0.010 +120 +better", printed(records, against="base"))


def test_one_world_gives_no_interval_and_no_winner(made_up, printed):
    records = made_up("a", 0.1, suite="value", worlds=1) + made_up("b", 0.9, suite="value", worlds=1)
    (board,) = make_boards(records)
    assert [row.rank for row in board.rows] == [(1, 2), (1, 2)] and math.isnan(board.rows[0].score.low)
    for format in ("table", "csv"):
        assert "nan" not in printed(records, against="a", format=format)


def test_one_learner_gets_counts_intervals_and_reasons(made_up, printed):
    text = printed(made_up("a", lambda task, world: ["error", False, False][world] if task else True))
    assert re.search(r"increment-5 +3/3 +37-100% +1.00±0.00", text)
    assert re.search(r"bandit-10 +0/3 +0-63% +0.33±0.29 +Too dense in 2 of 3 runs: 31 to", text)


def test_twenty_learners_on_both_tracks_fit_80_columns(made_up, printed):
    names = [f"contrastive-dynamics-{number}" for number in range(20)]
    records = [record for name in names for record in made_up(name, True, suite="core", worlds=2)]
    text = printed(records + made_up("tiles", 0.25, suite="value", worlds=2))
    assert max(map(len, text.splitlines())) <= 80 and "\N{HORIZONTAL ELLIPSIS}" not in text
    assert text.count("2/2") == len(records) / 2 and all(name in text for name in names) and "0.250" in text


@pytest.mark.parametrize(
    ("format", "name", "written"),
    [
        ("table", "[bold]x[/nope] :smile:", "[bold]x[/nope] :smile:"),
        ("table", "a\x1b[2Jb", r"a\x1b[2Jb"),
        ("md", "<b>a|b</b> [x](y)", r"&lt;b&gt;a\|b&lt;/b&gt; \[x\](y)"),
        ("latex", r"[\input{a_b} & 5%", r"{[}\textbackslash{}input\{a\_b\} \& 5\%"),
    ],
)
def test_a_name_stays_text(made_up, printed, format, name, written):
    assert written in printed(made_up(name, True), format=format)
    assert written in printed(made_up(name, True) + made_up("b", False), format=format, against=name)


@pytest.mark.parametrize("name", ['=SUM(1,"2")', "+1", "-1", "@a", " =1"])
def test_a_name_is_no_formula_in_csv_but_numbers_stay_numbers(made_up, printed, name):
    text = printed(made_up(name, False) + made_up("b", True), format="csv", against="b")
    last = list(csv.DictReader(io.StringIO(text)))[-1]
    assert (last["learner"], float(last["difference"])) == (f"'{name}", -1)


def test_bad_requests_name_their_cause(made_up):
    records = made_up("first", True) + made_up("second", True, key="dev")
    for given_records, options, cause in [
        ([], {}, "no records"),
        (records, {"format": "latx"}, "Did you mean 'latex'"),
        (records, {"against": "frist"}, "Did you mean 'first'"),
        (records, {"against": "first"}, "different keys"),
        (made_up("a", True, planned_worlds=10**12), {}, "over 100,000 worlds"),
    ]:
        with pytest.raises(UsageError, match=cause):
            print_report(given_records, **options)


def test_a_suite_chooses_the_score_that_ranks(made_up, printed, folder):
    Path("mine.toml").write_text('rank_by = "mcc"\nworlds = 20\ninclude = ["increment-5", "linear-10"]')
    records = made_up("solver", True, suite="mine.toml", mcc=0.5)
    records += made_up("correlator", False, suite="mine.toml", mcc=0.99)
    (board,) = make_boards(records)
    assert [(row.result.name, row.rank) for row in board.rows] == [("correlator", (1, 1)), ("solver", (2, 2))]
    ranking = r"mcc +95% CI +solved +recovery.*\n.*\n.*correlator +0.99±0.00 .* 0% +0.50"
    assert re.search(ranking, printed(records))
    (mixed,) = make_boards(records + made_up("other", False))
    assert mixed.rows[0].result.name == "solver"


def test_a_tie_for_want_of_worlds_says_so(made_up, printed):
    errors = {"good": 0.1, "bad": 0.9}
    records = [
        r for name, mapve in errors.items() for r in made_up(name, mapve, suite="value", tasks=1, worlds=1)
    ]
    assert "too few worlds differ to give an interval" in " ".join(printed(records).split())
