"""The examples in docstrings give what they say."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import sparse_baselines
import sparse_envs
import sparse_harness

MODULES = [
    ".".join(file.relative_to(folder.parent).with_suffix("").parts)
    for folder in (
        Path(package.__file__).parent for package in (sparse_envs, sparse_harness, sparse_baselines)
    )
    for file in sorted(folder.rglob("*.py"))
    if b">>> " in file.read_bytes()
]


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted and not failed
