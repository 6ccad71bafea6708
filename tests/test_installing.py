"""The package as a user installs it: from a wheel, an sdist or a git URL, with no extra."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sparse_harness import load_records

ROOT = Path(__file__).parents[1]


def required(name, found):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        needed = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if needed and canonicalize_name(requirement.name) not in found:
            found.add(canonicalize_name(requirement.name))
            required(requirement.name, found)
    return found


def test_the_wheels_records_are_packed_and_read_without_lzma_or_bz2(tmp_path):
    program = """
import sys, zipfile
from pathlib import Path
zipfile.lzma = zipfile.bz2 = None
import hatch_build
hatch_build.pack(Path("tests/fixtures/entry_v1"), Path(sys.argv[1]))
print(zipfile.ZipFile(sys.argv[1]).read("paper/pca/records.jsonl").decode())
"""
    command = [sys.executable, "-c", program, tmp_path / "published.zip"]
    assert '"learner": "pca"' in subprocess.check_output(command, cwd=ROOT, text=True)


def test_no_workflow_gives_a_pull_request_the_rights_of_the_base_branch():
    for file in (ROOT / ".github/workflows").iterdir():
        workflow = yaml.safe_load(file.read_text(encoding="utf-8"))
        # YAML reads the key `on` as True.
        assert "pull_request_target" not in workflow[True] and workflow["permissions"] == {"contents": "read"}


@pytest.fixture(params=["wheel", "sdist", "git"])
def installed(request, tmp_path_factory):
    """A new environment's command line. Its dependencies are links to ours, so nothing is downloaded."""
    place = tmp_path_factory.mktemp("installed")
    venv.create(place / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": place / "env"}))
    for distribution in map(metadata.distribution, required("sparse-envs", set())):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    source = ROOT
    if request.param == "git":
        if not (ROOT / ".git").exists():
            pytest.skip("not a git checkout")
        source = f"git+{ROOT.as_uri()}"
    elif request.param == "sdist":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", place], cwd=ROOT, check=True
        )
        (source,) = place.glob("*.tar.gz")
    else:
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", place, source], check=True)
        (source,) = place.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--target", packages, source], check=True)
    command = [place / "env" / "bin" / "python", packages / "bin" / "sparse-envs"]
    return lambda *arguments: subprocess.run([*command, *arguments], capture_output=True, text=True)


@pytest.mark.skipif(os.name == "nt", reason="uses symbolic links")
@pytest.mark.slow
def test_the_readmes_learner_solves_its_task_and_missing_extras_are_named(installed, folder):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    Path("mine.py").write_text(blocks[1])
    done = installed("run", "mine.py:learn", "--task", "increment-5", "--worlds", "20", "--out", "r.jsonl")
    records = load_records("r.jsonl")
    assert done.returncode == 0 and [record.solved for record in records] == [True] * 20
    assert "torch" not in records[0].dependencies
    assert installed("show", "r.jsonl", "--task", "increment-5", "--out", "run.png").returncode == 0
    beside = installed("report", "r.jsonl", "--published", "--metric", "mcc", "--against", "mine")
    assert beside.returncode == 0 and "basis-search" in beside.stdout
    assert installed("run", "fourier", "--task", "mountain-car", "--worlds", "1").returncode == 0
    for extra, arguments in [
        ("torch", ["curious"]),
        ("torch", ["curious-plus"]),
        ("torch", ["supervised"]),
        ("games", ["raw", "--task", "tic-tac-toe"]),
        ("cluster", ["raw", "--cluster", "127.0.0.1:1"]),
    ]:
        done = installed("run", *arguments)
        assert done.returncode == 2 and done.stderr.count("\n") == 1 and f"[{extra}]" in done.stderr


@pytest.mark.skipif(os.name == "nt", reason="uses symbolic links")
@pytest.mark.slow
@pytest.mark.parametrize("installed", ["wheel", "git"], indirect=True)
def test_the_readmes_commands_work_in_order_without_any_extra(installed, folder):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    Path("mine.py").write_text(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    rows = ["level,flow,pump,valve"]
    state = np.zeros(2)
    for inputs in np.random.default_rng(0).random((200, 2)):
        rows.append(",".join(map(str, [*state, *inputs])))
        state = state * [0.8, 0.5] + inputs
    Path("log.csv").write_text("\n".join(rows))
    script = readme.replace("\\\n", "").replace("HOST", "example.org").replace("COMMIT", "0" * 40)
    printed = {}
    for line in re.findall(r"^sparse-envs (.*)", script, re.MULTILINE):
        done = installed(*shlex.split(line))
        assert done.returncode == 0, (line, done.stderr)
        printed[line.split()[0]] = done.stdout
    assert "basis-search" in printed["report"] and "0.8 f0" in printed["fit"]
    assert "mine" in Path("site/index.html").read_text(encoding="utf-8")
