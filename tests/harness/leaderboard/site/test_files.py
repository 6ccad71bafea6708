"""The site's files: what they are, what they link to, and what a rebuild does to them."""

import csv
import html
import json
import re
import shutil
from pathlib import Path

import pytest

from sparse_harness import UsageError
from sparse_harness.tracks.suites import shipped_tasks


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_link_leads_to_a_place_and_every_file_is_linked(site):
    pages = {path: path.read_text(encoding="utf-8") for path in site.rglob("*.html")}
    linked = set()
    for path, text in pages.items():
        for link in set(re.findall(r'<[^>]* (?:href|src|srcset)="(?!data:)([^"]*)"', text)):
            name, _, anchor = html.unescape(link).partition("#")
            target = (path.parent / name).resolve() if name else path
            assert not anchor or f'id="{anchor}"' in pages[target], (path, link)
            linked.add(target.relative_to(site))
    assert linked == set(contents(site))


def test_every_heading_of_a_column_links_to_its_meaning(site):
    for path in site.rglob("*.html"):
        for heading in re.findall(r'<th scope="col".*?</th>', path.read_text(encoding="utf-8"), re.DOTALL):
            assert re.search(r'href="(\.\./)?(glossary\.html#|tasks/)', heading), (path, heading)


def test_awkward_names_stay_text_in_paths_and_downloads(site, awkward_names):
    assert {path.name for path in site.parent.iterdir()} == {"leaderboards", "results.jsonl", "site"}
    assert len(list(site.parent.glob("leaderboards/quick/*/entry.toml"))) == len(awkward_names)
    rows = json.loads((site / "quick.json").read_bytes())["rows"]
    assert {row["learner"] for row in rows} == set(awkward_names)
    with open(site / "quick.csv", encoding="utf-8") as file:
        assert "'=SUM(1,2)" in {row["learner"] for row in csv.DictReader(file)}
    assert r"\textbackslash{}input\{x\} \& \$5\%" in (site / "quick.tex").read_text(encoding="utf-8")
    assert not any(b"<img src=x" in path.read_bytes() for path in site.rglob("*.html"))


def test_awkward_names_stay_text_in_the_readme(site, invoke, folder):
    shutil.copytree(site.parent / "leaderboards/quick", "leaderboards/quick")
    invoke("leaderboard", "--readme")
    text = Path("leaderboards/README.md").read_text(encoding="utf-8")
    assert "<img" not in text and "| =SUM(1,2) | =SUM(1,2) needs actions. |" in text


def test_downloads_hold_the_boards_numbers(site):
    with open(site / "core.csv", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    listed = json.loads((site / "core.json").read_bytes())["rows"]
    assert [float(row["solved"]) if row["solved"] else None for row in table] == [r["solved"] for r in listed]
    assert (listed[0]["learner"], listed[0]["state"]) == ("strong", "self-reported")
    assert listed[0]["solved"] == pytest.approx(10 / 11, abs=1e-6)
    declined = [(row["solved"], row["recovery"]) for row in table if row["n_unsupported"] == "20"]
    assert declined == [("", "")] * 10


@pytest.mark.slow
def test_two_builds_are_identical_and_show_a_world_of_every_task(site, cli, invoke, folder):
    pytest.importorskip("pyspiel")
    shutil.copytree(site.parent / "leaderboards", "leaderboards")
    invoke("leaderboard", "--out", "site")
    assert cli("leaderboard", "--out", "again").returncode == 0
    assert contents(folder / "again") == contents(folder / "site")
    for name, task in shipped_tasks().items():
        text = Path(f"site/tasks/{name}.html").read_text(encoding="utf-8")
        is_drawn = not task.recording or task.recording.is_at_hand()
        assert ("What is hidden" in text and "What a learner sees" in text) == is_drawn, name


def test_a_rebuild_drops_removed_entries_and_keeps_other_files(site, build_site, folder):
    shutil.copytree(site, "site")
    gone = shutil.ignore_patterns("value", "quick", "twin")
    shutil.copytree(site.parent / "leaderboards", "leaderboards", ignore=gone)
    Path("site/CNAME").write_text("mine")
    Path("site/tasks/notes.html").write_text("mine")
    build_site("--out", "site", "--repository-url", "https://example.org/boards/")
    names = {path.stem for path in contents(folder / "site")}
    assert {"CNAME", "notes", "strong"} <= names and not {"twin", "value", "tiles"} & names
    assert 'href="https://example.org/boards"' in Path("site/core/strong.html").read_text(encoding="utf-8")
    rules = 'href="https://example.org/boards/blob/HEAD/docs/submitting.md"'
    assert rules in Path("site/enter.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "is_rebuild"), [("index.html", False), ("glossary.html", True), ("core.csv", True)]
)
def test_someone_elses_page_is_not_overwritten(name, is_rebuild, site, build_site, folder):
    shutil.copytree(site.parent / "leaderboards/core/strong", "leaderboards/core/strong")
    if is_rebuild:
        shutil.copy(site / "index.html", ".")
    Path(name).write_text("My own page")
    before = contents(folder)
    with pytest.raises(UsageError, match="would be lost"):
        build_site("--out", ".")
    assert contents(folder) == before
