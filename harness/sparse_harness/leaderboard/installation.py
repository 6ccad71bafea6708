"""Installs an entry's pinned source in an environment of its own. This runs the entry's code."""

import os
import site
import subprocess
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sparse_harness.errors import UsageError
from sparse_harness.leaderboard.commands import UPDATE_SUBMODULES, file_pattern
from sparse_harness.leaderboard.entries import Entry
from sparse_harness.leaderboard.sources import Commit, parse_source


class Launch(NamedTuple):
    """How to start a learner: the interpreter, the working folder, and the argument of `run`."""

    python: str
    folder: Path
    learner: str


def install_entry(entry: Entry, scratch: Path) -> Launch:
    """Install under `scratch`. The environment sees this one's packages, and leaves them as they are."""
    python = _make_environment(scratch / "environment")
    pin = parse_source(entry.card.install)
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if isinstance(pin, str):
        _call([*pip, pin], scratch)
        return Launch(python, scratch, entry.card.entry_point)
    code = _fetch(pin, entry.folder, scratch / "code")
    if (code / "requirements.txt").is_file():
        _call([*pip, "-r", "requirements.txt"], code)
    if (code / "pyproject.toml").is_file() or (code / "setup.py").is_file():
        _call([*pip, "."], code)
    file, _, function = entry.card.entry_point.rpartition(":")
    if not file.endswith(".py"):
        return Launch(python, code, entry.card.entry_point)
    # Building a package leaves copies of its files, so only those of the commit count. A submodule is often
    # someone else's project, so its files count only if the repository has none of that name.
    listing = ["git", "ls-files", "-z", file_pattern(file)]
    found = (_call(listing, code) or _call([*listing, "--recurse-submodules"], code)).split("\0")[:-1]
    if len(found) != 1:
        raise UsageError(
            f"{entry.card.install} has {len(found)} files named {file}. A rerun needs exactly one."
        )
    return Launch(python, (code / found[0]).parent, f"{file}:{function}")


def _make_environment(folder: Path) -> str:
    venv.create(folder, with_pip=find_spec("pip") is None, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    inherited = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    lines = "".join(f"import site; site.addsitedir({path!a})\n" for path in inherited)
    Path(paths["purelib"], "inherited.pth").write_text(lines, encoding="ascii")
    return str(Path(paths["scripts"], "python"))


def _fetch(pin: Commit, entry_folder: Path, code: Path) -> Path:
    """Check out the commit and its submodules in `code`, as pip does, and return the project's folder."""
    origin = pin.url or _call(["git", "rev-parse", "--show-toplevel"], entry_folder).strip()
    _call(["git", "clone", "--quiet", "--no-checkout", "--", origin, str(code)], code.parent)
    # A clone has only what a branch or a tag reaches, and not every server hands out a commit by its name.
    if subprocess.run(["git", "cat-file", "-e", pin.commit], cwd=code, capture_output=True).returncode:
        _call(["git", "fetch", "--quiet", "origin", pin.commit], code)
    _call(["git", "checkout", "--quiet", "--detach", pin.commit], code)
    _call(UPDATE_SUBMODULES, code)
    if not (code / pin.subdirectory).is_dir():
        raise UsageError(f"The pinned commit has no folder {pin.subdirectory}. Correct the entry's source.")
    return code / pin.subdirectory


def _call(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise UsageError(
            f"Installing the entry needs {command[0]}, which did not start: {error.strerror}."
        ) from None
    if done.returncode:
        raise UsageError(f"The entry's source could not be installed: {done.stderr.strip()[-600:]}")
    return done.stdout
