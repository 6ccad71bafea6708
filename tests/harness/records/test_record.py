import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import UsageError, evaluate, load_records
from sparse_harness.records.results_file import parse_records, slug

FIXTURE = Path(__file__).parents[2] / "fixtures" / "records_v1.jsonl"
VERSION_2 = FIXTURE.with_name("records_v2.jsonl")
VERSION_3 = FIXTURE.with_name("records_v3.jsonl")
LINES = [json.loads(line) for line in FIXTURE.read_text().splitlines()]


def test_version_1_opens_whole():
    records = load_records(FIXTURE)
    assert [(r.track, r.status) for r in records] == [
        ("recovery", "ok"),
        ("recovery", "error"),
        ("value", "ok"),
    ]
    assert [{key: record[key] for key in line} for record, line in zip(records, LINES, strict=True)] == LINES


def test_version_1_is_of_the_first_revision():
    assert {(r.schema_version, r.score_revision, r.ladder) for r in load_records(FIXTURE)} == {(1, 1, None)}


def test_version_2_opens_whole():
    records = load_records(VERSION_2)
    lines = [json.loads(line) for line in VERSION_2.read_text().splitlines()]
    assert [{key: record[key] for key in line} for record, line in zip(records, lines, strict=True)] == lines
    assert {(record.schema_version, record.score_revision) for record in records} == {(2, 2)}
    assert [(record.ladder, record.rung) for record in records] == [("counters", 1), *[(None, None)] * 2]
    assert ["point" in line for line in lines] == [False, True, False]
    assert ["ladder" in line for line in lines] == [True, False, False]


@pytest.mark.parametrize("path", [FIXTURE, VERSION_2, VERSION_3], ids=["1", "2", "3"])
def test_a_record_is_written_again_as_it_was_read(path):
    assert b"".join(record.line() for record in load_records(path)) == path.read_bytes()


def test_a_run_copies_its_tasks_place_on_a_ladder(folder):
    task = 'name = "small", env = "VectorIncrement-v0", budget = 100, ladder = "counters", rung = 2'
    Path("mine.toml").write_text(f"worlds = 1\ntasks = [{{ {task} }}]")
    (record,) = evaluate("oracle", suite="mine.toml")
    assert (record.ladder, record.rung, record.score_revision) == ("counters", 2, 3)


def test_a_write_that_is_cut_anywhere_loses_only_its_own_record():
    line = FIXTURE.read_bytes().splitlines(keepends=True)[0]
    for end in range(len(line) - 1):
        for padding in (b"", b"\0\0"):
            assert len(list(parse_records([line, line[:end] + padding], "a file"))) == 1


@pytest.mark.parametrize(
    ("end", "cause"), [(b"\r", r"carriage return \(CR\)"), (b" ", "trailing characters")]
)
def test_records_without_line_feeds_are_refused_and_kept(end, cause, folder):
    content = FIXTURE.read_bytes().replace(b"\n", end)
    Path("r.jsonl").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        load_records("r.jsonl")
    with pytest.raises(UsageError, match=cause):
        evaluate("oracle", out="r.jsonl")
    assert Path("r.jsonl").read_bytes() == content


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "r.jsonl").write_bytes(b"\xef\xbb\xbf" + FIXTURE.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load_records(tmp_path / "r.jsonl") == load_records(FIXTURE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema_version": 4, "new": 1}, "Upgrade sparse-envs"),
        ({"schema_version": "1"}, "the text '1'. Write the number without quotes"),
        ({"schema_version": 0}, "a whole number from 1"),
        ({"score_revision": 2}, "needs schema_version 2"),
        ({"schema_version": 2, "ladder": "dense"}, "needs a rung"),
        ({"recovery": float("nan")}, "recovery"),
        ({"recovery": 1.5}, "recovery"),
        ({"status": "timeout"}, "status timeout scores"),
        ({"valid": False}, "a sparse one valid"),
        ({"solved": None}, "needs solved"),
    ],
)
def test_an_impossible_record_is_refused_with_its_line(tmp_path, change, message):
    (tmp_path / "r.jsonl").write_text(f"{json.dumps(LINES[1])}\n{json.dumps(LINES[0] | change)}\n")
    with pytest.raises(UsageError, match=f"Line 2 of .*{message}"):
        load_records(tmp_path / "r.jsonl")


@given(st.text(), st.text())
def test_any_text_becomes_one_safe_part_of_a_path(text, other):
    assert slug(text).replace("-", "").replace("_", "a").isalnum() and slug(text).isascii()
    assert (slug(text) == slug(other)) == (text == other) and len(slug(text)) < 80
