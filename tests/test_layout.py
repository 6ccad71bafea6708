"""Imports run one way, and the baselines use only what anyone's learner can."""

import ast
import sys
from pathlib import Path

import sparse_baselines
import sparse_envs
import sparse_harness


def imported(package):
    for file in Path(package.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def tops(package):
    return {name.partition(".")[0] for name in imported(package)} - sys.stdlib_module_names


def test_imports_run_one_way():
    assert tops(sparse_envs) <= {"sparse_envs", "numpy", "gymnasium", "pyspiel", "pettingzoo"}
    assert "sparse_baselines" not in tops(sparse_harness)


def test_baselines_see_only_the_public_contract():
    public = {f"sparse_harness.{name}" for name in sparse_harness.__all__ if getattr(sparse_harness, name)}
    ours = {name for name in imported(sparse_baselines) if name.startswith(("sparse_harness", "sparse_envs"))}
    harmless = ("sparse_envs.arrays.", "sparse_envs.arguments.")  # Type aliases and checks of settings.
    assert {name for name in ours - public if not name.startswith(harmless)} == set()
