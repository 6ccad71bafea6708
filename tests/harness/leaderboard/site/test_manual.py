"""The manual beside the boards, as `make site` builds them."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urldefrag

import pytest

import sparse_envs
import sparse_harness
from sparse_harness.cli import app

ROOT = Path(__file__).parents[4]
ADDRESS = "https://example.org/boards"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def full_site(tmp_path_factory, build_site):
    out = tmp_path_factory.mktemp("server") / "sparse-envs"
    sphinx = ["-m", "sphinx", "--quiet", "--fail-on-warning", "--define", f"repository_url={ADDRESS}"]
    subprocess.run([sys.executable, *sphinx, ROOT / "docs", out / "manual"], check=True)
    build_site("--source", ROOT / "leaderboards", "--out", out, "--repository-url", ADDRESS)
    return out


def test_every_link_leads_to_a_place(full_site):
    def exists(page, link):
        path, anchor = urldefrag(unquote(link))
        if path.startswith(ADDRESS):
            return (ROOT / path.removeprefix(f"{ADDRESS}/blob/HEAD/")).exists()
        target = page.parent / path.partition("?")[0] if path else page
        return target.exists() and (not anchor or f'id="{anchor}"' in target.read_text(encoding="utf-8"))

    broken = [
        (page.name, link)
        for page in full_site.glob("manual/*.html")
        for link in set(re.findall(r'(?:href|src)="([^"]+)"', page.read_text(encoding="utf-8")))
        if (link.startswith(ADDRESS) or not link.startswith(("https:", "data:"))) and not exists(page, link)
    ]
    assert broken == []


def test_the_reference_has_every_name_command_and_setting(full_site, text_of):
    api = (full_site / "manual/api.html").read_text(encoding="utf-8")
    names = [f"{each.__name__}.{name}" for each in (sparse_envs, sparse_harness) for name in each.__all__]
    assert [name for name in names if f'id="{name}' not in api] == []
    commands = text_of(full_site / "manual/commands.html")
    for command in app.registered_commands:
        assert f"Usage: sparse-envs {command.name or command.callback.__name__}" in commands
    assert "n_annealing_steps" in text_of(full_site / "manual/learner-settings.html")


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [375, 1280])
def test_every_page_fits_and_has_its_pictures(width, theme, address, full_site, page):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    for path in full_site.glob("manual/*.html"):
        page.goto(f"{address}/manual/{path.name}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path.name
        assert page.evaluate("[...document.images].every((each) => each.naturalWidth && each.alt)"), path.name


def test_the_keyboard_leads_from_the_boards_through_a_search_and_back(address, page):
    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(f"{address}/index.html")
    tab_to("[href='manual/index.html']")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{address}/manual/index.html")
    tab_to("input[name=q]")
    page.keyboard.type("keypoints\n")
    page.locator("#search-results").get_by_role("link", name="Basis search").first.wait_for()
    tab_to("[href='../index.html']")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{address}/index.html")
