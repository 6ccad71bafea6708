"""The site in a real browser."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from sparse_harness.records.results_file import slug

LEADERBOARDS = Path(__file__).parents[4] / "leaderboards"
# What is wrong with a page's layout, as a list of sentences.
FAULTS = """() => {
  const faults = [];
  const box = (element) => element.getBoundingClientRect();
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  if (document.querySelectorAll("h1").length !== 1) faults.push("it needs one title");
  for (const image of document.images) {
    if (!image.naturalWidth || !image.alt) faults.push(`${image.src} is missing, or has no text`);
  }
  for (const scroll of document.querySelectorAll(".scroll")) {
    const isWide = scroll.scrollWidth > scroll.clientWidth;
    if (isWide !== scroll.previousElementSibling.checkVisibility()) faults.push("the cue to scroll is wrong");
    scroll.scrollLeft = 1000;
    const [headings, first] = scroll.querySelector("table").rows;
    [...headings.cells].forEach((heading, column) => {
      const isOver = Math.abs(box(heading).left - box(first.cells[column]).left) < 1;
      if (!isOver) faults.push(`${heading.textContent} is over another column`);
    });
    for (const remark of scroll.querySelectorAll(".remark div")) {
      if (box(remark).left < 0 || box(remark).right > innerWidth) faults.push("a reason is cut off");
    }
  }
  const dots = [...document.querySelectorAll(".chart [id^=dot-]")];
  const labels = document.querySelectorAll(".chart [id^=label-]");
  if (labels.length !== dots.length) faults.push("a dot has no name");
  for (const label of document.querySelectorAll(".chart [id^=label-]")) {
    const { left, right, top, bottom } = box(label);
    const gap = (dot) => {
      const [x, y] = [box(dot).x + box(dot).width / 2, box(dot).y + box(dot).height / 2];
      return Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
    };
    const own = dots.find((dot) => dot.getAttribute("href") === label.getAttribute("href"));
    const isJoined = label.ownerSVGElement.getElementById(label.id.replace("label", "line"));
    if (!isJoined && gap(own) > 15) faults.push(`${label.textContent} is not at its dot`);
    if (dots.some((dot) => !gap(dot))) faults.push(`${label.textContent} covers a dot`);
  }
  for (const text of document.querySelectorAll(".chart text")) {
    const size = parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a;
    if (size < 12) faults.push(`the chart's text has ${size} px`);
  }
  return faults;
}"""
BRIGHTNESS = (
    "(e) => getComputedStyle(e).backgroundColor.match(/\\d+/g).slice(0, 3).reduce((a, b) => +a + +b) / 3"
)


@pytest.fixture(scope="module")
def full_site(tmp_path_factory, site, made_up, saved, invoke):
    """The published entries and the awkward ones, with a climber of the ladder, and every picture."""
    root = tmp_path_factory.mktemp("server")
    source = shutil.copytree(LEADERBOARDS, root / "leaderboards")
    shutil.copytree(site.parent / "leaderboards/quick", source / "quick", dirs_exist_ok=True)
    records = saved(made_up("climber", lambda task, world: task % 4 < 2, suite="ladder"), root / "r.jsonl")
    invoke(
        "submit", records, "--source", source, "--author", "A lab", "--install", f"this-repository@{'a' * 40}"
    )
    invoke("leaderboard", "--source", source, "--out", root / "sparse-envs")
    return root / "sparse-envs"


def after_pressing(page, table, heading):
    page.locator(table).get_by_role("button", name=heading).click()
    return page.locator(f"{table} tbody th").all_inner_texts()


@pytest.mark.slow
@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [375, 1280])
def test_each_kind_of_page_is_laid_out_right(width, theme, address, full_site, page):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    entries = ["core/dictionary.html", "value/scope.html", f"quick/{slug('W' * 150)}.html"]
    tasks = [f"tasks/{name}.html" for name in ("increment-5", "sprites-2", "go2-leg", "acrobot")]
    for path in [*(path.name for path in full_site.glob("*.html")), *entries, *tasks]:
        page.goto(f"{address}/{path}")
        assert page.evaluate(FAULTS) == [], path
    page.get_by_role("link", name="sparse-envs", exact=True).click()
    page.wait_for_url(f"{address}/index.html")
    curves = page.locator(".climb img").evaluate_all("images => images.map(image => image.currentSrc)")
    assert len(curves) >= 5 and all(source.endswith(f".solved.{theme}.svg") for source in curves)
    page.locator(".leaders").get_by_role("link", name="value").click()
    worst_first = [after_pressing(page, ".ranking", "MAPVE") for _ in range(2)][1]
    page.get_by_role("link", name="About MAPVE").click()
    page.wait_for_url(f"{address}/glossary.html#mapve")
    assert page.inner_text("dt:target") == "MAPVE"
    page.go_back()
    assert page.locator(".ranking tbody th").all_inner_texts() == worst_first


def test_pages_fit_a_phone(site, page):
    for path in ("index", "core", "quick", f"quick/{slug('W' * 150)}", "core/twin", "tasks/increment-5"):
        page.goto((site / f"{path}.html").as_uri())
        assert page.evaluate(FAULTS) == [], path


def test_a_board_shows_ties_traits_and_unranked_rows(site, page):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("table").get_by_role("link", name="core", exact=True).click()
    page.wait_for_url("**/core.html")
    rows = [row.split() for row in page.locator(".ranking tbody tr").all_inner_texts()]
    tie = "2\N{EN DASH}3"
    assert [row[:2] for row in rows] == [["1", "strong"], [tie, "twin"], [tie, "narrow"], ["oracle"] * 2]
    assert [row[-4:-1] for row in rows[:2]] == [["no", "our", "own"], ["yes", "our", "reimplementation"]]
    strong, twin = (page.locator(f".chart #dot-{number}").bounding_box() for number in range(2))
    assert strong["x"] > twin["x"] and strong["y"] < twin["y"]
    assert page.locator(".chart [id^=label-] text").all_text_contents() == ["strong", "twin", "narrow"]
    page.locator(".chart #dot-0").click()
    page.wait_for_url("**/core/strong.html")
    assert "run lab.method:learn --suite core --name strong" in page.inner_text("pre")


def test_tables_sort_best_first_and_absent_scores_last(site, page):
    page.goto((site / "core.html").as_uri())
    assert after_pressing(page, ".heatmap", "bandit-10") == ["strong", "twin", "narrow", "oracle"]
    assert after_pressing(page, ".heatmap", "bandit-10") == ["twin", "strong", "narrow", "oracle"]
    assert after_pressing(page, ".heatmap", "learner") == ["narrow", "strong", "twin", "oracle"]
    assert after_pressing(page, ".ranking", "solved") == ["strong", "twin", "narrow", "oracle"]
    assert after_pressing(page, ".ranking", "CPU s/run")[-2:] == ["strong", "oracle"]
    assert after_pressing(page, ".ranking", "rank") == ["strong", "twin", "narrow", "oracle"]
    page.goto((site / "value.html").as_uri())
    for table, heading in [(".ranking", "MAPVE"), (".ranking", "95% CI"), (".heatmap", "acrobot")]:
        assert after_pressing(page, table, heading) == ["tiles", "coarse"]


def test_going_back_keeps_the_order(site, page):
    page.goto((site / "core.html").as_uri())
    order = after_pressing(page, ".ranking", "learner")
    page.locator(".ranking").get_by_role("link", name="twin").click()
    page.wait_for_url("**/core/twin.html")
    page.go_back()
    assert page.locator(".ranking tbody th").all_inner_texts() == order == [*sorted(order[:-1]), "oracle"]
    assert page.locator("[aria-sort=ascending]").inner_text().strip() == "learner"


def test_cells_are_dark_in_the_dark_and_focus_shows(site, page):
    page.emulate_media(color_scheme="dark")
    page.goto((site / "core.html").as_uri())
    worst, best = (page.locator(f".shade-{shade}").first.evaluate(BRIGHTNESS) for shade in (0, 5))
    assert worst < best < 128
    page.get_by_role("link", name="LaTeX").focus()
    while not page.evaluate("document.activeElement.matches('.scroll')"):
        page.keyboard.press("Tab")
    for _ in range(3):  # The table, a heading's button, and its link.
        assert page.evaluate("getComputedStyle(document.activeElement).outline").count("solid")
        page.keyboard.press("Tab")


def test_awkward_names_stay_text_in_pages_and_commands(site, page, awkward_names):
    page.goto((site / "quick.html").as_uri())
    assert sorted(page.locator(".ranking tbody th").all_inner_texts()) == sorted(awkward_names)
    for name in awkward_names:
        page.goto((site / "quick" / f"{slug(name)}.html").as_uri())
        assert page.inner_text("h1") == name and page.title().startswith(name)
        words = shlex.split(page.inner_text("pre").splitlines()[-1])
        assert words[words.index("--name") + 1] == name
        assert json.loads(words[words.index("--set") + 1].removeprefix("a=")) == name
        assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [390, 640])
def test_the_focus_is_never_behind_the_pinned_column(width, site, page):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto((site / "core.html").as_uri())
    page.locator(".heatmap thead a").last.focus()
    is_on_top = """() => {
      const { x, y, width, height } = document.activeElement.getClientRects()[0];
      return document.activeElement.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    n_stops = 0
    while page.evaluate("document.activeElement.closest('.heatmap') !== null"):
        assert page.evaluate(is_on_top), page.evaluate("document.activeElement.outerHTML")
        page.keyboard.press("Shift+Tab")
        n_stops += 1
    assert n_stops == 24


def test_the_leaders_are_links_near_the_top_of_a_phone(site, page):
    page.goto((site / "index.html").as_uri())
    assert page.locator(".leaders").bounding_box()["y"] < 500
    assert (
        page.locator(".leaders").get_by_role("link", name="strong").get_attribute("href")
        == "core/strong.html"
    )


def test_a_button_copies_an_entrys_commands(site, page):
    page.goto((site / "core/twin.html").as_uri())
    page.evaluate("void (navigator.clipboard.writeText = async (text) => { window.copied = text; })")
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("window.copied") == page.inner_text("pre")
