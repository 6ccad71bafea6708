"""The site's commands, pasted into interactive shells, against local repositories and with no network."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pexpect
import pytest
import yaml

from sparse_harness import evaluate, load_records
from sparse_harness.leaderboard.agreement import differences
from sparse_harness.leaderboard.entries import load_entry
from sparse_harness.leaderboard.reproducing import quote
from sparse_harness.records.results_file import slug

ROOT = Path(__file__).parents[4]
ADDRESS = "https://example.org/boards"
SHELLS = {"bash": ["--norc", "--noprofile", "-i"], "zsh": ["-f", "-i"]}
LEARNER = """
import numpy as np
from sparse_harness import Model

def learn(problem, label):
    assert label == "it's $HOME! # 1"
    return Model(np.eye(problem.n_obs))
"""
CLIMBER = """
from sparse_baselines import basis_search
from sparse_harness import Unsupported

def learn(problem):
    if problem.n_obs > min(problem.n_latents, 20):
        raise Unsupported("It takes only small worlds with a linear mixing.")
    return basis_search.learn(problem)
"""
pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("git"), reason="needs git and a terminal")


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


def commit_all(folder):
    git(folder, "init", "--quiet", "--initial-branch", "main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Change it")
    return git(folder, "rev-parse", "HEAD")


def paste(shell, text, folder):
    """Type `text` into a new terminal, and return its exit status and all that it showed."""
    if not shutil.which(shell):
        pytest.skip(f"needs {shell} on PATH (Debian: {shell})")
    terminal = pexpect.spawn(shell, SHELLS[shell], cwd=folder, encoding="utf-8", timeout=600)
    terminal.send(f"{text}\nexit $?\n")
    shown = terminal.read()
    return terminal.wait(), shown


@pytest.fixture
def upstream(folder, monkeypatch):
    """A repository of this code, which git takes for `ADDRESS`. pip finds all else already installed."""
    for name in ("sparse_envs", "harness", "baselines"):
        shutil.copytree(ROOT / name, f"upstream/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "upstream")
    shutil.copytree(ROOT / "tests/fixtures/entry_v1", "upstream/leaderboards")
    # Anywhere but in a user's own site folder, a run would take the libraries for the learner's source.
    libraries = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": folder / "user"}))
    libraries.mkdir(parents=True)
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(("sparse_", "pip")):
            (libraries / path.name).symlink_to(path)
    Path("gitconfig").write_text(
        f'[user]\nname = test\nemail = test@example.org\n[url "{folder}/upstream"]\ninsteadOf = {ADDRESS}\n'
    )
    variables = {
        "GIT_CONFIG_GLOBAL": folder / "gitconfig",
        "GIT_ALLOW_PROTOCOL": "file",
        "HISTFILE": os.devnull,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_INDEX": 1,
        "PIP_NO_BUILD_ISOLATION": 0,  # pip reads this one the other way round.
        "PYTHONPATH": libraries,
        "PYTHONUSERBASE": folder / "user",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    commit_all("upstream")
    return folder / "upstream"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_quoted_word_reaches_the_program_as_it_is(shell, folder, monkeypatch):
    monkeypatch.setenv("HISTFILE", os.devnull)
    words = ["=ls", "a!b", "#x", "~", "*", "$HOME", "it's", "[a]", "a\tb", "\x15'; touch x #", "^a^b"]
    assert paste(shell, f"printf '%s\\n' {' '.join(map(quote, words))} > words", folder)[0] == 0
    assert Path("words").read_text().split("\n")[:-1] == words


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_a_shipped_entry_is_reproduced_from_its_commit(shell, upstream, enter, build_site, blocks_of):
    records = evaluate("pca")
    enter(records, "--install", f"this-repository@{git(upstream, 'rev-parse', 'HEAD')}")
    (upstream / "baselines/sparse_baselines/controls.py").write_text("raise SystemExit")
    commit_all(upstream)
    build_site("--out", "site")
    (commands,) = blocks_of("site/quick/pca.html")
    assert f" numpy=={records[0].dependencies['numpy']} " in commands
    status, shown = paste(shell, commands, upstream)
    assert status == 0, shown
    again = load_records(upstream / "reproduce-quick-pca/pca.jsonl")
    assert len(again) == 12 and list(differences(records, again)) == []
    assert list(upstream.glob("reproduce-quick-pca/.venv/lib/*/site-packages/sparse_baselines/controls.py"))


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_a_labs_file_is_reproduced_with_its_settings(shell, upstream, enter, build_site, blocks_of, folder):
    method = Path("lab/our côde/method.py")
    method.parent.mkdir(parents=True)
    method.write_text(LEARNER)
    name = "=β! #1"
    records = evaluate(f"{method}:learn", name=name, settings={"label": "it's $HOME! # 1"})
    enter(records, "--install", f"git+{(folder / 'lab').as_uri()}@{commit_all('lab')}", "--link", ADDRESS)
    method.write_text("raise SystemExit")
    commit_all("lab")
    build_site("--out", "site", "--repository-url", ADDRESS)
    status, shown = paste(shell, *blocks_of(f"site/quick/{slug(name)}.html"), folder)
    assert status == 0, shown
    again = load_records(*folder.glob("reproduce-*/learner/our côde/*.jsonl"))
    assert {(record.learner, record.status) for record in again} == {(name, "ok")}
    assert len(again) == 12 and list(differences(records, again)) == []


def check_pull_request(fork, upstream, runner):
    """Push the fork's branch as GitHub would hold it, and run the workflow's steps on the base branch."""
    git(fork, "push", "--quiet", "--force", upstream, "HEAD:refs/pull/1/head")
    runner.mkdir()
    git(runner, "clone", "--quiet", upstream.as_uri(), "checkout")
    workflow = yaml.safe_load((ROOT / ".github/workflows/submissions.yml").read_text(encoding="utf-8"))
    install, *steps = (step["run"] for step in workflow["jobs"]["submissions"]["steps"] if "run" in step)
    assert "pip install" in install  # The tests' own environment stands in for that step.
    variables = {"HEAD_SHA": git(fork, "rev-parse", "HEAD"), "RUNNER_TEMP": str(runner)}
    variables["PYTHONPATH"] = os.pathsep.join(str(runner / "checkout" / name) for name in ("", "harness"))
    command = ["bash", "-ec", "\n".join(steps)]
    return subprocess.run(
        command, cwd=runner / "checkout", env=os.environ | variables, capture_output=True, text=True
    )


@pytest.mark.slow
def test_the_way_to_enter_leads_through_the_pull_requests_check(upstream, build_site, blocks_of, folder):
    pytest.importorskip("pyspiel")
    build_site("--source", upstream / "leaderboards", "--out", "site", "--repository-url", ADDRESS)
    install, learner, *later = blocks_of("site/enter.html")
    Path("mine.py").write_text(learner)
    commands = " &&\n".join([install, "cp ../mine.py .", *later]).replace("--suite ladder", "--suite quick")
    status, shown = paste(
        "bash", commands.replace("HOST/REPOSITORY@COMMIT", f"example.org/a@{'a' * 40}"), folder
    )
    assert status == 0, shown
    fork = folder / "sparse-envs"
    entry = load_entry(fork / "leaderboards/quick/my-method")
    assert (entry.card.code, entry.result.n_failed) == ("authors", 0)
    done = check_pull_request(fork, upstream, folder / "first")
    assert done.returncode == 0 and "quick/my-method: in order, self-reported" in done.stdout, done.stderr

    # A request that drops a run is refused, even if it also takes the check out of the code.
    records = entry.folder / "records.jsonl"
    records.write_text("".join(records.read_text().splitlines(keepends=True)[1:]))
    (fork / "harness/sparse_harness/__main__.py").write_text("def main(): pass")
    git(fork, "commit", "--quiet", "--all", "--message", "Drop a run")
    done = check_pull_request(fork, upstream, folder / "second")
    assert done.returncode == 1 and "1 of its 12 runs are missing" in done.stderr


@pytest.mark.slow
def test_a_published_entry_is_reproduced_by_its_pages_commands(upstream, build_site, blocks_of, folder):
    entry = load_entry(ROOT / "leaderboards/paper/action-inverse")
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", entry.card.install.partition("@")[2]]).returncode:
        pytest.skip("needs the repository's history")
    shutil.copytree(entry.folder, "leaderboards/paper/action-inverse")
    build_site("--out", "site")
    git(folder, "clone", "--quiet", ROOT, "clone")
    status, shown = paste("bash", *blocks_of("site/paper/action-inverse.html"), folder / "clone")
    assert status == 0, shown
    again = load_records(folder / "clone/reproduce-paper-action-inverse/action-inverse.jsonl")
    assert len(again) == 40 and list(differences(entry.result.records, again)) == []


@pytest.mark.slow
def test_a_newcomer_takes_the_lead_on_a_board_of_the_ladder(upstream, build_site, blocks_of, folder):
    pytest.importorskip("pyspiel")
    for name in ("dictionary", "pca"):
        shutil.copytree(ROOT / "leaderboards/ladder" / name, upstream / "leaderboards/ladder" / name)
    commit_all(upstream)
    build_site("--source", upstream / "leaderboards", "--out", "site", "--repository-url", ADDRESS)
    install, _, *later = blocks_of("site/enter.html")
    Path("mine.py").write_text(CLIMBER)
    commands = " &&\n".join([install, "cp ../mine.py .", *later, "sparse-envs leaderboard --out site"])
    status, shown = paste(
        "bash", commands.replace("HOST/REPOSITORY@COMMIT", f"example.org/a@{'a' * 40}"), folder
    )
    assert status == 0, shown
    fork = folder / "sparse-envs"
    assert "\n| ladder | my-method | " in (fork / "leaderboards/README.md").read_text(encoding="utf-8")
    assert 'href="ladder/my-method.html"' in (fork / "site/index.html").read_text(encoding="utf-8")
    done = check_pull_request(fork, upstream, folder / "runner")
    assert done.returncode == 0 and "ladder/my-method: in order" in done.stdout, done.stderr
