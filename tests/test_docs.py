"""The manual's snippets run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import Record
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_tasks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


# That page mixes files, commands and scripts, and test_paper_page.py runs it.
WITH_SNIPPETS = [page for page in PAGES if snippets(page) and page.name != "paper.md"]


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.name)
def test_a_pages_snippets_run(page, folder):
    Path("page.py").write_text("\n".join(snippets(page)), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def anchors(page):
    """The anchors that GitHub gives a page's headings, and those that it declares itself."""
    text = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    named = re.findall(r'<a (?:id|name)="([^"]+)"', text)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings} | set(named)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    def exists(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(*link)] == []


def test_every_page_task_and_record_field_is_listed():
    listed = {
        "README.md": [f"docs/{page.name}" for page in PAGES[1:]],
        "docs/suites.md": [f"`{name}`" for name in shipped_tasks()],
        "docs/submitting.md": [
            f"`{metric.name}`"
            for track in TRACKS.values()
            for metric in track.metrics.values()
            if metric.close
        ],
        "docs/records.md": [f"`{name}`" for name in Record.model_fields],
    }
    for page, names in listed.items():
        assert [name for name in names if name not in (ROOT / page).read_text(encoding="utf-8")] == []
