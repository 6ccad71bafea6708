"""The lowest versions that pyproject.toml allows do work. This downloads them, all but torch."""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
# Between them, these use each of the libraries.
TESTS = [
    "tests/envs",
    "--ignore=tests/envs/test_stable_baselines.py",  # It needs torch.
    "tests/baselines/test_classical_learners.py",
    "tests/harness/cli/test_commands.py",
    "tests/harness/contract/test_own_env.py",
    "tests/harness/leaderboard/test_submitting.py",
    "tests/harness/logs",
    "tests/harness/records",
    "tests/harness/reporting/test_report.py",
    "tests/harness/running/test_cluster.py",
    "tests/harness/tracks/recovery/test_pictures.py",
]


def lowest(requirement):
    parsed = Requirement(requirement)
    [version] = [bound.version for bound in parsed.specifier if bound.operator == ">="]
    return f"{parsed.name}=={version}"


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="old releases have no wheels for newer Pythons")
def test_the_quick_tests_pass_on_the_lowest_versions(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    pins = map(lowest, [*project["dependencies"], *extras["games"], *extras["cluster"]])
    venv.create(tmp_path)
    python = tmp_path / ("Scripts" if os.name == "nt" else "bin") / "python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run(
        [*install, "--only-binary", ":all:", ROOT, *pins, "hypothesis", "openpyxl", "pytest"], check=True
    )
    test = [python, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", *TESTS]
    subprocess.run(test, cwd=ROOT, check=True)
