"""Imports run one way, and the baselines use only what anyone's learner can."""

import ast
import re
import sys
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import sparse_baselines
import sparse_envs
import sparse_harness
from sparse_harness.tracks.registry import TRACKS

PACKAGES = (sparse_envs, sparse_harness, sparse_baselines)
# `Transitions.from_table` reads logs, so these lie below the contract. The rest of their folder lies above.
READING = {
    f"sparse_harness.logs.{name}" for name in ("tables", "cells", "times", "rates", "repairs", "steps")
}


def names_in(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import, which these tests cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported(package):
    return {name for file in Path(package.__file__).parent.rglob("*.py") for name in names_in(file)}


def tops(package):
    return {name.partition(".")[0] for name in imported(package)} - sys.stdlib_module_names


def test_imports_run_one_way():
    assert tops(sparse_envs) <= {"sparse_envs", "numpy", "gymnasium", "pyspiel", "pettingzoo"}
    assert "sparse_baselines" not in tops(sparse_harness)


def test_baselines_see_only_the_public_contract():
    public = {f"{package.__name__}.{name}" for package in PACKAGES[:2] for name in package.__all__}
    ours = {name for name in imported(sparse_baselines) if name.startswith(("sparse_harness", "sparse_envs"))}
    assert ours and ours - public == set()


def test_no_folder_is_a_heap_and_few_modules_are_crumbs():
    files = [file for package in PACKAGES for file in Path(package.__file__).parent.rglob("*.py")]
    assert max(Counter(file.parent for file in files).values()) <= 16
    # An `__init__.py` that holds only a docstring names a folder, and is no module to read.
    lengths = [len(file.read_bytes().splitlines()) for file in files if ast.parse(file.read_bytes()).body[1:]]
    assert sum(length < 50 for length in lengths) < len(lengths) / 10


def test_tests_use_no_private_names():
    private = re.compile(r"sparse_\w+[\w.]*\._(?!shared)[a-z]\w*")
    for file in Path(__file__).parent.rglob("*.py"):
        assert not [name for name in names_in(file) if private.match(name)], file


def import_graph():
    """Map each of our modules to those that it names, also inside functions and under TYPE_CHECKING."""
    files = {}
    for package in PACKAGES:
        root = Path(package.__file__).parents[1]
        for file in Path(package.__file__).parent.rglob("*.py"):
            files[".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")] = file
    return {
        module: {name if name in files else name.rpartition(".")[0] for name in names_in(file)} & files.keys()
        for module, file in files.items()
    }


def test_no_modules_import_each_other():
    graph = import_graph()
    assert "sparse_harness.tracks.registry" in graph["sparse_harness.records.record"]
    TopologicalSorter(graph).prepare()  # Raises CycleError, which lists the circle.


@pytest.mark.parametrize("package", ["sparse_harness", "sparse_harness.running", "sparse_harness.tracks"])
def test_no_folders_import_each_other(package):
    def part(module):
        if module in READING:
            return "reading"
        return module.removeprefix(f"{package}.").partition(".")[0]

    parts = defaultdict(set)
    for module, names in import_graph().items():
        if module.startswith(f"{package}."):
            parts[part(module)] |= {part(name) for name in names if name.startswith(f"{package}.")} - {
                part(module)
            }
    assert any(parts.values())
    TopologicalSorter(parts).prepare()


def test_outside_the_tracks_only_the_default_is_named():
    root = Path(sparse_harness.__file__).parent
    files = [file for pattern in ("*.py", "*.html") for file in root.rglob(pattern)]
    names = "|".join(TRACKS)
    naming = [
        line.strip()
        for file in files
        # `fit` scores no run. It borrows the recovery track's regression and its pictures.
        if {root / "tracks", root / "logs"}.isdisjoint(file.parents)
        for line in file.read_text(encoding="utf-8").splitlines()
        if re.search(rf"""["']({names})["']|tracks[./]({names})\b|tracks import .*\b({names})\b""", line)
    ]
    assert naming == ['DEFAULT_TRACK = "recovery"']
