"""docs/api.md is current, and the docstrings behind it are complete."""

import re
import runpy
from pathlib import Path

import pytest

import sparse_envs
import sparse_harness

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(DOCS / "make_api.py"))


def test_the_page_is_current_and_has_every_public_name(script):
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    assert page == script["page"](), "Run `make api`."
    headings = "".join(line for line in page.splitlines() if line.startswith("### "))
    assert [name for name in sparse_harness.__all__ + sparse_envs.__all__ if f"`{name}" not in headings] == []
    assert "- `rewards`, `terminated`, `truncated`: `(N,)`" in page
    assert "It also has the attributes and methods of [`FeatureScore`]" in page
    assert "    key: str = 'public',\n" in page


def test_every_argument_is_named_in_its_docstring(script):
    public = [member for members in script["public_objects"]().values() for member in members.values()]
    callables = [each for each in public if each.is_function or "Args:" in each.docstring.value]
    callables += [method for each in public for method in script["methods"](each)]
    unnamed = [
        (each.path, argument.name)
        for each in callables
        for argument in each.parameters
        if argument.name not in ("self", "cls")
        and not re.search(rf"\b{argument.name}\b", each.docstring.value)
    ]
    assert len(callables) > 30 and unnamed == []
