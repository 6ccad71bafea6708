"""Sphinx's settings for the manual, which `make site` builds beside the boards.

The pages are plain Markdown that also reads in the repository. So the links that leave this folder, or that
name a part of the API, are rewritten here for the site.
"""

import posixpath
import re
from importlib.metadata import entry_points
from pathlib import Path

from sphinx.application import Sphinx

from sparse_envs import __version__

ROOT = Path(__file__).parents[1]
# These pages open with a file of the repository, up to the README's own table of contents.
OPENINGS = {"index": "README.md", "changelog": "CHANGELOG.md"}
LINK = re.compile(r"\]\((?!https?:)([^)#\s]+)(#[^)\s]*)?\)")

project = html_title = "sparse-envs"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.typer"]
default_role = "code"
myst_enable_extensions = ["attrs_inline"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # Several names may then share a line.
napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # A browser refuses to fetch the excerpts from disk.
html_theme_options = {
    "top_of_page_buttons": [],
    "announcement": 'Go to <a href="../index.html">the leaderboards</a>',
}


def on_site(text: str, folder: str, repository_url: str) -> str:
    """Return the Markdown of a file in `folder` of the repository, with links that work on the site."""
    pages = {file: f"{page}.md" for page, file in OPENINGS.items()}

    def rewritten(link: re.Match[str]) -> str:
        path, anchor = posixpath.normpath(posixpath.join(folder, link[1])), link[2] or ""
        if anchor.startswith("#sparse_"):
            return f"]({anchor})"
        if path in pages or path.startswith("docs/"):
            return f"]({pages.get(path, path.removeprefix('docs/'))}{anchor})"
        if path == "leaderboards/README.md":
            return f"](../{anchor[1:] or 'index'}.html){{.external}}"
        # Without an address, the site lies in a clone.
        return f"]({f'{repository_url}/blob/HEAD' if repository_url else '../..'}/{path}){{.external}}"

    return LINK.sub(rewritten, text)


def read_page(app: Sphinx, name: str, source: list[str]) -> None:
    address = app.config.repository_url.rstrip("/").removesuffix(".git")
    source[0] = on_site(source[0], "docs", address)
    if name in OPENINGS:
        opening = (ROOT / OPENINGS[name]).read_text(encoding="utf-8").partition("\n## Manual\n")[0]
        source[0] = f"{on_site(opening, '', address)}\n{source[0]}"
    if name == "learner-settings":
        for learner in entry_points(group="sparse_envs.learners"):
            directive = f".. autofunction:: {learner.module}.{learner.attr}"
            source[0] += f"\n## `{learner.name}`\n\n```{{eval-rst}}\n{directive}\n```\n"


def is_noise(app: Sphinx, kind: str, name: str, member: object, *rest: object) -> bool | None:
    """Leave out the members that named tuples and pydantic add by themselves."""
    return name == "model_config" or (member.__doc__ or "").startswith("Alias for field") or None


def ask_for_no_icon(app: Sphinx, name: str, template: str, context: dict[str, object], *rest: object) -> None:
    context["favicon_url"] = "data:,"


def setup(app: Sphinx) -> None:
    app.add_config_value("repository_url", "", "env")
    app.connect("source-read", read_page)
    app.connect("autodoc-skip-member", is_noise)
    app.connect("html-page-context", ask_for_no_icon, priority=900)
