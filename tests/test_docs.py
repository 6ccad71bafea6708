"""The manual's snippets run, and its links lead somewhere."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest
from nbclient import NotebookClient

import sparse_envs
import sparse_harness
from sparse_harness import Record
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import shipped_tasks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
GENERATED = ("api", "learner-settings", "commands")


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


# The tutorial has its own tests. paper.md mixes files, commands and scripts, and test_paper_page.py runs it.
WITH_SNIPPETS = [page for page in PAGES if snippets(page) and page.stem not in ("paper", "tutorial")]


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.name)
def test_a_pages_snippets_run(page, folder):
    Path("page.py").write_text("\n".join(snippets(page)), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_tutorial_runs_as_a_notebook_and_prints_what_it_says(folder):
    notebook = jupytext.read(TUTORIAL)
    NotebookClient(notebook, extra_arguments=["--HistoryManager.enabled=False"], timeout=300).execute()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in shown if output.get("name") == "stdout")
    page = TUTORIAL.read_text(encoding="utf-8")
    assert printed.startswith("".join(re.findall(r"^```text\n(.*?)^```", page, re.MULTILINE | re.DOTALL)))
    assert re.search(r"\n1.\d +mine +100%", printed)
    assert sum("image/png" in output.get("data", {}) for output in shown) >= 2
    assert sorted(path.name for path in folder.glob("*.png")) == sorted(re.findall(r"images/(.*png)", page))


def test_the_tutorial_runs_as_a_script(folder):
    test_a_pages_snippets_run(TUTORIAL, folder)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    text = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    def exists(path, anchor):
        target = page.parent / path if path else page
        # Sphinx checks the anchors of the pages that it fills.
        return target.exists() and (not anchor or target.stem in GENERATED or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not exists(*link)] == []


def test_the_written_manual_and_the_way_to_a_first_result_are_short():
    words = {page.stem: len(page.read_text(encoding="utf-8").split()) for page in PAGES}
    assert words["README"] + words["tutorial"] < 3000
    assert sum(words.values()) - words["README"] - words["glossary"] <= 34_000


def test_every_public_argument_is_named_in_its_docstring():
    public = [getattr(package, name) for package in (sparse_envs, sparse_harness) for name in package.__all__]
    classes = list(filter(inspect.isclass, public))
    callables = [each for each in public if inspect.isfunction(each) or "Args:" in each.__doc__]
    for owner in classes:
        methods = (getattr(owner, name, None) for name in vars(owner) if not name.startswith("_"))
        callables += filter(callable, filter(inspect.isroutine, methods))
    unnamed = [
        (each.__qualname__, name)
        for each in callables
        for name in inspect.signature(each).parameters
        if name != "self" and not re.search(rf"\b{name}\b", each.__doc__)
    ]
    assert len(callables) > 30 and unnamed == []


def test_every_page_task_and_record_field_is_listed():
    listed = {
        "README.md": [f"docs/{page.name}" for page in PAGES[1:] if page.stem not in ("index", "changelog")],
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
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in shipped_tasks() if f"`{name}`" not in manual] == []
