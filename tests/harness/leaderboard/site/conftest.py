import html
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

AWKWARD = ["<img src=x onerror=alert(1)></title>", r"\input{x} & $5%", "=SUM(1,2)", "../../up", "W" * 150]
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="session")
def awkward_names():
    """The names of the entries on the board `quick` of `site`."""
    return AWKWARD


@pytest.fixture(scope="session")
def site(tmp_path_factory, made_up, saved, build_site):
    """A site of made-up entries. Its `leaderboards` folder lies beside it."""
    from sparse_harness.leaderboard.submission import write_entry

    root = tmp_path_factory.mktemp("boards")
    recorded = {"suite": "real", "steps": 50, "valid": False, "reason": "a recording has no true graph"}
    entries = [
        made_up("strong", lambda task, world: task > 0, suite="core", explored=True, cpu_time_s=30.0),
        made_up("narrow", lambda task, world: task == 0 or "unsupported", suite="core"),
        made_up("twin", lambda task, world: task == 0, suite="core", fitted_by_harness=False),
        made_up("oracle", True, suite="core", entry_point="oracle"),
        made_up("coarse", lambda task, world: 0.3 + world / 500, suite="value"),
        made_up("tiles", lambda task, world: 0.1 + world / 500, suite="value"),
        made_up("unmixer", False, **recorded),
        *(made_up(name, "error", error=name, hardware=name, settings={"a": name}) for name in AWKWARD),
    ]
    for records in entries:
        name = records[0].learner
        write_entry(
            [saved(records, root / "results.jsonl")],
            root / "leaderboards",
            authors=[name],
            install=f"this-repository@{'a' * 40}",
            description=name,
            assumes=None if name == "narrow" else f"{name} needs actions.",
            code={"strong": "authors", "twin": "reimplementation"}.get(name),
        )
    build_site("--source", root / "leaderboards", "--out", root / "site")
    return root / "site"


@pytest.fixture(scope="session")
def text_of():
    """Return the words of a page without its markup, with single spaces between them."""
    return lambda path: " ".join(html.unescape(re.sub("<[^>]*>", "", Path(path).read_text("utf-8"))).split())


@pytest.fixture(scope="session")
def blocks_of():
    """Return the blocks of code of a page, as a visitor would copy them."""
    pattern = re.compile("<pre[^>]*>(.*?)</pre>", re.DOTALL)
    return lambda path: list(map(html.unescape, pattern.findall(Path(path).read_text("utf-8"))))


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["google-chrome", "chromium", "chromium-browser"])), None)
    if found is None:
        pytest.skip("needs Chromium or Chrome on PATH (Debian: chromium)")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture
def page(browser):
    """A phone-sized page, on which any console message, dialog or outside request fails the test."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    faults = []
    for event in ("console", "pageerror"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    local = ("file:", "http://127.0.0.1:", "data:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request))
    yield page
    page.close()
    assert faults == []


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        """Keep requests out of the tests' output."""


@pytest.fixture(params=["disk", "sub-path"])
def address(request, full_site):
    """The root of the full site, on disk or as GitHub Pages serves a project."""
    if request.param == "disk":
        yield full_site.as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=full_site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{full_site.name}"
        server.shutdown()
