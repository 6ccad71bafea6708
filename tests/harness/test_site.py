import csv
import json
import shlex
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import sync_playwright

from sparse_harness import UsageError
from sparse_harness.records import slug

AWKWARD = ["<img src=x onerror=alert(1)></title>", r"\input{x} & $5%", "=SUM(1,2)", "../../up", "W" * 150]
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def site(tmp_path_factory, made_up, saved, invoke):
    root = tmp_path_factory.mktemp("boards")
    entries = [
        made_up("strong", lambda task, world: task > 0, suite="core", explored=True, cpu_time_s=30.0),
        made_up("narrow", lambda task, world: task == 0 or "unsupported", suite="core"),
        made_up("twin", lambda task, world: task == 0, suite="core", fitted_by_harness=False),
        made_up("oracle", True, suite="core", entry_point="oracle"),
        made_up("tiles", lambda task, world: 0.1 + world / 500, suite="value"),
        *(made_up(name, "error", error=name, hardware=name, settings={"a": name}) for name in AWKWARD),
    ]
    for records in entries:
        name = records[0].learner
        options = ["--author", name, "--description", name, "--install", f"this-repository@{'a' * 40}"]
        invoke("submit", saved(records, root / "results.jsonl"), "--source", root / "leaderboards", *options)
    invoke("leaderboard", "--source", root / "leaderboards", "--out", root / "site")
    return root / "site"


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["google-chrome", "chromium", "chromium-browser"])), None)
    if found is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture
def page(browser):
    """A phone-sized page, on which any console message, dialog or outside request fails the test."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    for event in ("console", "pageerror", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith("file:") or faults.append(request))
    yield page
    page.close()
    assert faults == []


def test_every_page_fits_a_phone_and_its_links_lead_somewhere(site, page):
    linked = set()
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path.name
        links = page.evaluate(
            "[...document.querySelectorAll('a')].map(a => new URL(a.getAttribute('href'), location).href)"
        )
        linked |= {Path(url2pathname(urlparse(link).path)).relative_to(site) for link in links}
    assert linked == set(contents(site)) - {Path("style.css"), Path("sort.js")}


def test_a_board_shows_ties_traits_and_unranked_rows(site, page):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("table").get_by_role("link", name="core").click()
    rows = [row.split() for row in page.locator(".ranking tbody tr").all_inner_texts()]
    tie = "2\N{EN DASH}3"
    assert [row[:2] for row in rows] == [
        ["1", "strong"],
        [tie, "twin"],
        [tie, "narrow"],
        ["oracle", "oracle"],
    ]
    assert [row[-3:-1] for row in rows[:2]] == [["yes", "no"], ["no", "yes"]]
    strong, twin = (
        page.locator("svg a", has_text=name).locator("circle").bounding_box() for name in ("strong", "twin")
    )
    assert strong["x"] > twin["x"] and strong["y"] < twin["y"]
    page.locator("svg circle").first.click()
    page.wait_for_url("**/core/strong.html")
    assert "run lab.method:learn --suite core --name strong" in page.inner_text("pre")


def test_tables_sort_by_value_in_both_directions(site, page):
    def after_pressing(table, heading):
        page.locator(table).get_by_role("button", name=heading).click()
        return page.locator(f"{table} tbody th").all_inner_texts()

    page.goto((site / "core.html").as_uri())
    assert after_pressing(".heatmap", "increment-5") == ["twin", "narrow", "oracle", "strong"]
    assert after_pressing(".heatmap", "increment-5")[0] == "strong"
    assert after_pressing(".heatmap", "learner") == ["narrow", "oracle", "strong", "twin"]
    assert after_pressing(".ranking", "solved") == ["oracle", "strong", "twin", "narrow"]
    assert after_pressing(".ranking", "rank") == ["strong", "twin", "narrow", "oracle"]


def test_awkward_names_stay_text_in_pages_and_commands(site, page):
    page.goto((site / "quick.html").as_uri())
    assert sorted(page.locator(".ranking tbody th").all_inner_texts()) == sorted(AWKWARD)
    for name in AWKWARD:
        page.goto((site / "quick" / f"{slug(name)}.html").as_uri())
        assert page.inner_text("h1") == name and page.title().startswith(name)
        words = shlex.split(page.inner_text("pre").splitlines()[-1])
        assert words[words.index("--name") + 1] == name
        assert json.loads(words[words.index("--set") + 1].removeprefix("a=")) == name
        assert page.locator("img").count() == 0


def test_awkward_names_stay_text_in_paths_and_downloads(site):
    assert {path.name for path in site.parent.iterdir()} == {"leaderboards", "results.jsonl", "site"}
    assert len(list(site.parent.glob("leaderboards/quick/*/entry.toml"))) == len(AWKWARD)
    assert {row["learner"] for row in json.loads((site / "quick.json").read_bytes())["rows"]} == set(AWKWARD)
    with open(site / "quick.csv", encoding="utf-8") as file:
        assert "'=SUM(1,2)" in {row["learner"] for row in csv.DictReader(file)}
    assert r"\textbackslash{}input\{x\} \& \$5\%" in (site / "quick.tex").read_text(encoding="utf-8")
    assert "<img" not in (site.parent / "leaderboards/README.md").read_text(encoding="utf-8")


def test_downloads_hold_the_boards_numbers(site):
    with open(site / "core.csv", encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    listed = json.loads((site / "core.json").read_bytes())["rows"]
    assert [float(row["solved"]) for row in table] == [row["solved"] for row in listed]
    n_tasks = len(listed) // 4 - 1
    assert (listed[0]["learner"], listed[0]["state"]) == ("strong", "self-reported")
    assert listed[0]["solved"] == pytest.approx(1 - 1 / n_tasks, abs=1e-6)


def test_a_ladder_is_drawn_for_a_phone_in_both_themes(made_up, ladder_suite, enter, invoke, page, folder):
    with ladder_suite([AWKWARD[0]]) as suite:
        enter(made_up(AWKWARD[1], lambda task, world: task < 2, suite=suite))
        for out in ("site", "again"):
            invoke("leaderboard", "--out", out)
        assert contents(folder / "site") == contents(folder / "again")
        page.goto((folder / "site/climb.html").as_uri())
        assert page.locator(".rungs:not(.heatmap) tr").all_inner_texts() == [
            f"learner\t{AWKWARD[0]}",
            f"{AWKWARD[1]}\t2",
        ]
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            page.wait_for_function(
                "end => [...document.images].every(img => img.currentSrc.endsWith(end) && img.width > 300)",
                arg=f".{theme}.svg",
            )
        assert page.locator("img").count() == page.locator(".panels img").count() >= 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        shutil.rmtree("leaderboards/climb")
        invoke("leaderboard", "--out", "again")
        assert not list(Path("again").rglob("*.svg"))


def test_two_builds_are_identical(site, cli, folder):
    shutil.copytree(site.parent / "leaderboards", "leaderboards")
    assert cli("leaderboard", "--out", "again", "--check").returncode == 0
    assert contents(folder / "again") == contents(site)


def test_a_rebuild_drops_removed_entries_and_keeps_other_files(site, invoke, folder):
    shutil.copytree(site, "site")
    shutil.copytree(
        site.parent / "leaderboards", "leaderboards", ignore=shutil.ignore_patterns("value", "twin")
    )
    Path("site/CNAME").write_text("mine")
    invoke("leaderboard", "--out", "site", "--repository-url", "https://example.org/boards")
    names = {path.stem for path in contents(folder / "site")}
    assert {"CNAME", "strong"} <= names and not {"twin", "value", "tiles"} & names
    assert 'href="https://example.org/boards"' in Path("site/core/strong.html").read_text(encoding="utf-8")


def test_someone_elses_page_is_not_overwritten(site, invoke, folder):
    Path("index.html").write_text("My home page")
    with pytest.raises(UsageError, match="would be lost"):
        invoke("leaderboard", "--source", site.parent / "leaderboards", "--out", ".")
    assert contents(folder) == {Path("index.html"): b"My home page"}
