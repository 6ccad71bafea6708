import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w

from sparse_harness import UsageError, load_records
from sparse_harness.leaderboard.entries import Verification, load_entry
from sparse_harness.leaderboard.reproducing import run_arguments


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def mark_verified(entry):
    fields = {"fresh_key": "k", "fresh_worlds": 20, "fresh_score": 1.0, "installed": True}
    mark = Verification(entry_sha256=load_entry(entry).sha256, version="0.1.0", hardware="a laptop", **fields)
    (entry / "verification.toml").write_text(tomli_w.dumps(mark.model_dump()))


def test_an_entry_holds_the_records_and_their_description(made_up, enter, invoke):
    records = made_up("mine", True, settings={"rate": 0.1, "cap": None})
    entry = enter(records[::-1], "--description", "Least squares.")
    assert entry == Path("leaderboards/quick/mine")
    assert load_records(entry / "records.jsonl") == sorted(records, key=lambda record: record.run)
    assert tomllib.loads((entry / "entry.toml").read_text()) == {
        "schema_version": 1,
        "name": "mine",
        "description": "Least squares.",
        "authors": ["A lab"],
        "link": "https://example.org/lab/method",
        "install": f"git+https://example.org/lab/method@{'a' * 40}",
        "entry_point": "lab.method:learn",
        "settings": {"rate": 0.1, "cap": "null"},
    }
    assert "self-reported" in invoke("verify").output
    assert invoke("leaderboard", "--check").exit_code == 0


def test_an_entry_says_what_it_assumes_and_whose_code_it_is(made_up, enter):
    entry = enter(made_up("mine", True), "--assumes", "Linear dynamics.", "--code", "reimplementation")
    written = tomllib.loads((entry / "entry.toml").read_text())
    assert (written["assumes"], written["code"]) == ("Linear dynamics.", "reimplementation")


def test_submit_says_what_to_commit_and_when_an_entry_is_alone(made_up, saved, invoke, folder):
    credit = ["--author", "A lab", "--install", f"git+https://example.org/lab/method@{'a' * 40}"]
    first, second = (invoke("submit", saved(made_up(name, True)), *credit).output for name in ("one", "two"))
    assert "alone on the board of quick" in first and "alone" not in second
    assert "commit the folder leaderboards in" in second


def test_an_entry_of_the_first_release_opens_whole():
    entry = load_entry(Path(__file__).parents[2] / "fixtures/entry_v1/paper/pca")
    assert entry.card.model_dump(exclude_none=True) == tomllib.loads(
        (entry.folder / "entry.toml").read_text()
    )
    assert (entry.card.assumes, entry.card.code, len(entry.result.records)) == (None, None, 40)


def test_a_shipped_learner_is_pinned_to_its_commit_here(made_up, saved, invoke, folder):
    records = made_up("pca", False, entry_point="sparse_baselines.controls:pca", learner_commit="b" * 40)
    invoke("submit", saved(records[:5], "1.jsonl"), saved(records[5:], "2.jsonl"))
    card = load_entry(Path("leaderboards/quick/pca")).card
    assert (card.install, card.link) == (f"this-repository@{'b' * 40}", "this-repository")
    dirty = [record.model_copy(update={"learner_commit": f"{'b' * 40}-dirty"}) for record in records]
    with pytest.raises(UsageError, match="needs --install"):
        invoke("submit", saved(dirty), "--replace")


@pytest.mark.parametrize(("name", "kind"), [("oracle", "oracle"), ("supervised", "reference")])
def test_a_reference_is_ours_and_has_no_rank(name, kind, made_up, saved, invoke, folder):
    invoke("submit", saved(made_up(name, True, entry_point=name, learner_commit="b" * 40)))
    assert load_entry(Path("leaderboards/quick", name)).card.link == "this-repository"
    assert f"| {kind} | {name} | 100% |" in Path("leaderboards/README.md").read_text(encoding="utf-8")


def test_larger_limits_make_an_unranked_row_that_shows_them(made_up, enter, build_site):
    enter(made_up("quick", False))
    entry = enter(made_up("long", True)[:6] + made_up("long", True, time_limit_s=36000.0, ranked=False)[6:])
    rows = Path("leaderboards/README.md").read_text(encoding="utf-8")
    assert "| quick | quick | 0% solved |" in rows
    assert re.search(r"\| 1 \| quick \| 0% .*\| standard \|", rows)
    assert re.search(r"\| unranked \| long \| 100% .*\| 36,000 s and 4,096 MB \|", rows)
    assert run_arguments(load_entry(entry))[-2:] == ["--time-limit", "36000.0"]
    build_site("--out", "site")
    assert all(
        "36,000 s" in Path("site", page).read_text("utf-8") for page in ("quick.html", "quick/long.html")
    )
    exported = json.loads(Path("site/quick.json").read_text())["rows"]
    assert [row["time_limit_s"] for row in exported if row["task"] == "(all)"] == [120, 36000]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda make: [], "no records"),
        (lambda make: make()[:-1], "incomplete: 1 of its 12 runs are missing, in linear-10"),
        (lambda make: make(tasks=2), "incomplete: 6 of its 12"),
        (lambda make: make(worlds=2), "incomplete: 4 of its 12"),
        (lambda make: make(repeats=2)[::2], "incomplete: 12 of its 24"),
        (lambda make: make() + make()[4:5], "duplicated: 'bandit-10', world 1"),
        (lambda make: make()[:-1] + make()[:1], "duplicated"),
        (lambda make: make(worlds=4), "world 3 is not in the suite"),
        (lambda make: make() + make(learner="other"), "2 learners"),
        (lambda make: make()[:6] + make(source_hash="new")[6:], "differ in source_hash"),
        (lambda make: make(key="dev"), "not the public one"),
        (lambda make: make(time_limit_s=999.0), "marked ranked, with time_limit_s = 999"),
        (lambda make: make(time_limit_s=9.0, ranked=False), "time_limit_s = 9.0, below the task's"),
        (lambda make: make(memory_limit_mb=1), "memory_limit_mb = 1"),
        (lambda make: make(budget=10**6), "budget = 1000000"),
        (lambda make: make(task_hash="other"), "another definition"),
        (lambda make: make(ranked=False), "unranked"),
        (lambda make: make(nnz=11), "contradicts itself"),
        (lambda make: make(fit_loss=0.5), "contradicts itself"),
        (lambda make: make(entry_point="__main__:learn"), "Save the learner in a file"),
        (lambda make: make(entry_point="../up.py:learn"), "Nobody could rerun"),
        (lambda make: make(settings={"weights": "<path 0123abcd> w.pt"}), "absolute path"),
        (lambda make: make(learner="two\nlines"), "not one line"),
    ],
)
def test_unfit_records_are_refused_with_the_cause(spoil, cause, made_up, enter):
    with pytest.raises(UsageError, match=cause):
        enter(spoil(lambda **options: made_up("mine", True, **options)))
    assert not Path("leaderboards").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--install", "git+https://example.org/lab/method@main"], "not pinned"),
        (["--install", "method>=1", "--link", "https://example.org"], "not pinned"),
        (["--install", f"https://example.org/lab/method@{'a' * 40}"], r"lacks git\+ at its start"),
        (["--install", "--pre==1"], "not pinned"),
        (["--install", "method==1.0"], "needs --link"),
        (["--link", "javascript:alert(1)"], "neither an https"),
        (["--author", " "], "authors"),
        (["--code", "ours"], "'authors' or 'reimplementation'"),
        (["--suite", "cor"], "Did you mean 'core'"),
    ],
)
def test_a_bad_description_is_refused_with_the_cause(options, cause, made_up, enter):
    with pytest.raises(UsageError, match=cause):
        enter(made_up("mine", True), *options)
    assert not Path("leaderboards").exists()


def test_an_entry_is_replaced_only_on_request_and_then_is_not_verified(made_up, enter):
    entry = enter(made_up("mine", False))
    mark_verified(entry)
    with pytest.raises(UsageError, match="--replace"):
        enter(made_up("mine", True))
    assert load_entry(entry).state == "verified"
    enter(made_up("mine", True), "--replace")
    assert load_entry(entry).result.records[0].solved and not (entry / "verification.toml").exists()


def test_repeating_a_submission_changes_nothing(made_up, enter):
    entry = enter(made_up("mine", True))
    mark_verified(entry)
    assert load_entry(enter(made_up("mine", True))).state == "verified"


def test_replacing_mends_a_damaged_entry_and_keeps_its_hidden_files(made_up, enter):
    entry = enter(made_up("mine", True))
    for name in ("records.jsonl", "verification.toml", ".notes"):
        (entry / name).write_text("[cut")
    enter(made_up("mine", True), "--replace")
    assert load_entry(entry).state == "self-reported" and (entry / ".notes").read_text() == "[cut"
    assert list(entry.parent.iterdir()) == [entry]


def test_a_board_outside_a_clone_has_no_link_to_the_manual(made_up, enter):
    readme = enter(made_up("mine", True)).parents[1] / "README.md"
    assert "mine" in readme.read_text() and "../docs" not in readme.read_text()


def test_someone_elses_readme_is_left_alone(made_up, enter):
    Path("README.md").write_text("My notes")
    assert enter(made_up("mine", True), "--source", ".") == Path("quick/mine")
    assert Path("README.md").read_text() == "My notes"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda entry: edit(entry / "entry.toml", "lab.method", "lab.other"), "but the records"),
        (lambda entry: edit(entry / "entry.toml", "link", 'state = "verified"\nlink'), "state: Extra"),
        (lambda entry: edit(entry / "entry.toml", "link =", "link"), "not valid TOML"),
        (lambda entry: edit(entry / "entry.toml", "version = 1", 'version = "1"'), "without quotes"),
        (lambda entry: edit(entry / "entry.toml", "version = 1", "version = 2"), "Upgrade sparse-envs"),
        (lambda entry: edit(entry / "records.jsonl", '"world":1', '"world":0'), "duplicated"),
        (lambda entry: edit(entry / "records.jsonl", '"solved":true', '"solved":1'), "Line 1"),
        (lambda entry: (entry / "records.jsonl").unlink(), "no records.jsonl"),
        (lambda entry: (entry / "conftest.py").touch(), "does not belong"),
        (lambda entry: (entry / "verification.toml").symlink_to("entry.toml"), "symbolic link"),
        (lambda entry: (entry / "records.jsonl").write_bytes(b"\n" * 5_000_001), "over the limit"),
        (lambda entry: entry.rename(entry.with_name("theirs")), "must be named mine"),
    ],
)
def test_verify_names_a_spoilt_entry_and_goes_on(spoil, cause, made_up, enter, invoke):
    enter(made_up("sound", True))
    spoil(enter(made_up("mine", True)))
    result = invoke("verify")
    assert result.exit_code == 1 and cause in result.output and "1 of 2 entries" in result.output


@pytest.mark.parametrize(
    ("name", "old", "new"), [("entry.toml", "A lab", "B lab"), ("records.jsonl", '"mcc":0.9', '"mcc":1.0')]
)
def test_any_edit_ends_the_verified_state(name, old, new, made_up, enter):
    entry = enter(made_up("mine", True))
    mark_verified(entry)
    (entry / name).write_bytes((entry / name).read_bytes().replace(b"\n", b"\r\n"))
    assert load_entry(entry).state == "verified"
    edit(entry / name, old, new)
    assert load_entry(entry).state == "self-reported"


def test_a_pull_request_cannot_verify_an_entry(made_up, enter, invoke):
    def accepted():
        result = invoke("verify", "--base", "base")
        assert result.exit_code == 0 or "a pull request cannot" in result.output
        return result.exit_code == 0

    old = enter(made_up("old", True))
    mark_verified(old)
    shutil.copytree("leaderboards", "base")
    new = enter(made_up("new", True))
    assert accepted()
    mark_verified(new)
    assert not accepted()
    edit(new / "entry.toml", "A lab", "B lab")  # A mark laid ready for a later request.
    assert not accepted()
    (new / "verification.toml").unlink()
    edit(old / "records.jsonl", '"mcc":0.9', '"mcc":1.0')
    mark_verified(old)
    assert not accepted()


def test_the_readme_check_notices_a_removed_entry(made_up, enter, invoke):
    enter(made_up("kept", True))
    shutil.rmtree(enter(made_up("gone", False)))
    assert invoke("leaderboard", "--check").exit_code == 1
    invoke("leaderboard", "--readme")
    text = Path("leaderboards/README.md").read_text(encoding="utf-8")
    assert "| kept | 3/3 | 3/3 | 3/3 | 3/3 |" in text and "gone" not in text
    assert invoke("leaderboard", "--check").exit_code == 0
