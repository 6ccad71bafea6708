"""What the pages tell a visitor."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import UsageError
from sparse_harness.leaderboard.boards import load_boards
from sparse_harness.leaderboard.site.charts import find_climbs
from sparse_harness.leaderboard.site.task_page import tries, world_pictures
from sparse_harness.reporting.plots import looks
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_tasks


def test_without_an_entry_every_rung_is_open(site, text_of):
    text = text_of(site / "index.html")
    assert "ladder: 25 of the 25 rungs are still open" in text and "yours can be the first" in text
    assert text.index("The boards") < text.index("few-actions-8-parents open") < text.index("curved-2 open")
    assert "No entry on these boards has run it yet." in text_of(site / "tasks/dense-10.html")


def test_a_rung_is_open_until_a_ranked_entry_solves_most_of_it(
    made_up, ladder_suite, enter, build_site, text_of
):
    with ladder_suite(["<i>"]) as suite:
        enter(made_up("climber", lambda task, world: world < [5, 2, 3, 0][task], suite=suite))
        enter(made_up("oracle", True, suite=suite, entry_point="oracle"))
        enter(made_up("slow", True, suite=suite, time_limit_s=999.0, ranked=False))
        build_site("--out", "site")
        text = text_of("site/index.html")
        assert "2 of the 4 rungs are still open" in text
        assert "<i>-1 solved by climber <i>-2 open <i>-3 solved by climber <i>-4 open" in text
        pictures = list(Path("site/climb").glob("*.svg"))
        assert [picture.read_text("utf-8").count("<!-- open -->") for picture in pictures] == [2] * 4
        shutil.rmtree("leaderboards/climb")
        build_site("--out", "site")
        assert not any(picture.exists() for picture in pictures)


def test_a_tasks_page_says_who_solves_it_and_why_others_do_not(site, text_of):
    text = text_of(site / "tasks/increment-5.html")
    assert "On the board core, more than half of its runs are solved by twin, narrow." in text
    assert "On the board quick, it is open" in text
    assert "Too dense in all 20 runs: 30 to 49 non-zero weights, where the truth has 10" in text
    assert "in 10 edges" in text  # Five counters that keep their values, and an action for each.


def test_every_shipped_task_is_explained():
    for task in shipped_tasks().values():
        assert len(TRACKS[task.track].explain_task(task)) >= (2 if task.track == "value" else 3), task.name


def test_games_are_said_to_need_only_sparsity(site, text_of):
    assert "there an accurate and sparse model is enough" in text_of(site / "index.html")
    assert "need not be the true latents" in text_of(site / "tasks/clobber.html")
    assert "must also stand for one true latent" in text_of(site / "tasks/linear-10.html")


def test_a_recording_is_never_called_unsolved(site, text_of):
    for page in ("real.html", "real/unmixer.html"):
        assert "solved" not in text_of(site / page)
    assert "no run counts as solved" in text_of(site / "tasks/go2-leg.html")


def test_a_game_without_its_extra_has_no_picture(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    for name in [name for name in sys.modules if name.startswith("sparse_envs.games")]:
        monkeypatch.delitem(sys.modules, name)
    assert world_pictures.__wrapped__("tic-tac-toe") is None


def test_each_entry_says_what_it_assumes_and_whose_code_it_is(site, text_of):
    board = text_of(site / "core.html")
    for name, assumes, code in [
        ("strong", "strong needs actions.", "This project devised the method, and wrote its code."),
        ("twin", "twin needs actions.", "This is our reimplementation"),
        ("narrow", "Not stated.", "The entry does not say"),
    ]:
        assert f"{name} {assumes} {code}" in board
        assert f"assumes {assumes} code {code}" in text_of(site / f"core/{name}.html")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_entry_shows_the_defaults_of_its_pinned_commit(made_up, enter, build_site, text_of):
    Path("src/lab/method").mkdir(parents=True)
    Path("src/lab/method/__init__.py").write_text("from lab.method.fit import fit as learn")
    Path("src/lab/method/fit.py").write_text("def fit(problem, rate=0.1, *, prior='laplace', depth=2): ...")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Add it"], ["rev-parse", "HEAD"]):
        commit = subprocess.check_output([*git, *command], text=True).strip()
    Path("src/lab/method/fit.py").write_text("def fit(problem, rate=9): ...")
    enter(made_up("mine", True, settings={"depth": 3}), "--install", f"this-repository@{commit}")
    build_site("--out", "site")
    expected = "The entry sets depth=3. It keeps the defaults rate=0.1, prior='laplace'. hardware"
    assert expected in text_of("site/quick/mine.html")


def test_three_kinds_of_code_are_told_apart_in_pages_and_downloads(made_up, enter, build_site, text_of):
    ours = ["--install", f"this-repository@{'a' * 40}"]
    enter(made_up("own", True, r2=0.5), *ours, "--code", "authors")
    enter(
        made_up("copy", True, r2=0.5), *ours, "--code", "reimplementation", "--link", "https://example.org/a"
    )
    enter(made_up("theirs", True, r2=0.25), *ours, "--code", "authors", "--link", "https://example.org/b")
    build_site("--out", "site")
    rows = [row for row in json.loads(Path("site/quick.json").read_bytes())["rows"] if row["task"] == "(all)"]
    assert {row["learner"]: (row["code"], row["r2"]) for row in rows} == {
        "own": ("our own", 0.5),
        "copy": ("our reimplementation", 0.5),
        "theirs": ("outside package", 0.25),
    }
    assert "0.25 no no outside package" in text_of("site/quick.html")
    latex = Path("site/quick.tex").read_text()
    assert latex.count(r"\begin{table}") == 1 and "our reimplementation" in latex


def test_upper_rungs_continue_their_ladders_and_have_no_mean(made_up, enter, build_site, text_of):
    enter(made_up("climber", True, suite="ladder"))
    entry = enter(made_up("climber", lambda task, world: task == 0, suite="high-rungs"))
    # As an entry from before the suite had its newer tasks.
    older = made_up("climber", lambda task, world: task == 0, suite="high-rungs", tasks=3)
    (entry / "records.jsonl").write_bytes(b"".join(record.line() for record in older))
    build_site("--out", "site")
    assert "few-actions-4-parents solved by climber few-actions-8-parents open" in text_of("site/index.html")
    assert "climber 5/5 5/5 5/5 5/5 5/5 0/5 0/5" in text_of("site/ladder.html")
    assert "climber 5/5 5/5 5/5 5/5 - -" in text_of("site/ladder.html")
    assert "averaged" not in text_of("site/high-rungs.html") and "mean" not in text_of(
        "site/high-rungs/climber.html"
    )
    assert "(all)" not in Path("site/high-rungs.csv").read_text()
    assert "| high-rungs |" not in Path("leaderboards/README.md").read_text()
    with pytest.raises(UsageError, match="incomplete"):
        enter(older, "--replace")


def test_each_rung_that_is_open_on_the_published_boards_says_what_was_tried():
    climbs = find_climbs(load_boards(Path(__file__).parents[4] / "leaderboards"))
    assert {climb.ladder.tasks[rung] for climb in climbs for rung in climb.open_rungs} <= set(tries())


def test_a_learner_has_one_symbol_on_every_board():
    boards = load_boards(Path(__file__).parents[4] / "leaderboards")
    pairs = {pair for each in boards for pair in looks(each.board).items()}
    assert len(pairs) == len(dict(pairs)) == len({look for _, look in pairs})
