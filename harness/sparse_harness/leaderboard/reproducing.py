"""Fetches and starts an entry's pinned code: as commands that its page shows, and for `verify --install`.

Installing runs the entry's code.
"""

import glob
import json
import os
import re
import shlex
import site
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sparse_harness.errors import UsageError
from sparse_harness.leaderboard.entries import Commit, Entry, parse_source
from sparse_harness.records.record import OWN_BUILD
from sparse_harness.records.results_file import slug
from sparse_harness.running.learners.packages import installed_versions
from sparse_harness.tracks.suites import shipped_suites

# The extra of sparse-envs that brings each optional package.
_EXTRAS = {"open-spiel": "games", "torch": "torch"}
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==\d[\w.!]*", re.ASCII)
_PIP = "python -m pip install"
_UPDATE_SUBMODULES = ["git", "submodule", "update", "--quiet", "--init", "--recursive"]


class Launch(NamedTuple):
    """How to start a learner: the harness's Python, the working folder, the learner, and any `--python`."""

    python: str
    folder: Path
    learner: str
    own_python: str | None = None


def run_arguments(entry: Entry, learner: str | None = None, tasks: Sequence[str] = ()) -> list[str]:
    """Return the arguments of `sparse-envs` that rerun the entry, or some `tasks`, without `--out`."""
    record = entry.result.records[0]
    arguments = ["run", learner or record.entry_point, "--suite", entry.suite.name, "--name", record.learner]
    if not tasks and len(entry.suite.tasks) < len(shipped_suites()[entry.suite.name].tasks):
        tasks = [task.name for task in entry.suite.tasks]
    arguments += [f"--task={task}" for task in tasks]
    for key, value in record.settings.items():
        arguments += ["--set", f"{key}={json.dumps(value)}"]
    for option, limit in (("--time-limit", "time_limit_s"), ("--memory-limit", "memory_limit_mb")):
        own = {task.name: getattr(task, limit) for task in entry.suite.tasks}
        if any(each[limit] != own[each.task] for each in entry.result.records):
            arguments += [option, str(max(each[limit] for each in entry.result.records))]
    n_repeats = 1 + max(record.repeat for record in entry.result.records)
    return arguments + (["--repeats", str(n_repeats)] if n_repeats > 1 else [])


def shell_script(entry: Entry, repository_url: str | None) -> str:
    """Return commands that fetch the entry's code and versions into a new folder, and run it.

    They can be pasted into bash or zsh. So they hold no comment, and each runs only if the last succeeded.

    Args:
        repository_url: where sparse-envs is cloned from. None stands for the clone that the shell is in.
    """
    pin = parse_source(entry.card.install)
    folder = f"reproduce-{slug(entry.suite.name)}-{slug(entry.card.name)}"
    origin = quote(repository_url) if repository_url else '"$(git rev-parse --show-toplevel)"'
    lines = [f"mkdir {folder}", f"cd {folder}", f"git clone {origin} sparse-envs"]
    is_shipped = isinstance(pin, Commit) and pin.url is None
    if isinstance(pin, Commit) and is_shipped:
        lines += _checkout("git -C sparse-envs", pin.commit)
    lines += ["python3 -m venv .venv", ". .venv/bin/activate", f"{_PIP} {_join(_requirements(entry))}"]
    pip = _PIP
    if program := _own_program(entry):
        pip = '"$own" -m pip install'
        lines += [f"{program} -m venv .own", 'own="$PWD/.own/bin/python"']
        lines.append(f"{pip} {_join(['numpy', *_pins(entry, 'interpreter').values()])}")
    if isinstance(pin, str):
        lines.append(f"{pip} {quote(pin)}")
    elif pin.url is not None:
        lines += [
            f"git clone --no-checkout {quote(pin.url)} learner",
            "cd learner",
            *_checkout("git", pin.commit),
            _join(_UPDATE_SUBMODULES),
            *([f"cd {quote('./' + pin.subdirectory)}"] if pin.subdirectory else []),
            f"if [ -f requirements.txt ]; then {pip} -r requirements.txt; fi",
            f"if [ -f pyproject.toml ] || [ -f setup.py ]; then {pip} .; fi",
        ]
    if (file := entry.card.entry_point.rpartition(":")[0]).endswith(".py"):
        lines += ["cd sparse-envs"] if is_shipped else []
        # A record has only the name of the file, and not its folder.
        listing = f"git -c core.quotePath=off ls-files {quote(_file_pattern(file))}"
        lines.append(f'found="$({listing} --error-unmatch 2>/dev/null || {listing} --recurse-submodules)"')
        lines.append('cd "$(dirname "$found")"')
    command = _join(["sparse-envs", *run_arguments(entry), "--out", f"{slug(entry.card.name)}.jsonl"])
    lines.append(f'{command} --python "$own"' if program else command)
    return " &&\n".join(lines)


def quote(word: str) -> str:
    r"""Quote a word for bash and zsh, also where it is pasted into a terminal.

    >>> print(quote("=ls"), quote("a\tb"))
    '=ls' $'a\x09b'
    """
    if not word.isprintable():  # A terminal would act on a tab or a control code, even between quotes.
        codes = (chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in word.encode())
        return f"$'{''.join(codes)}'"
    quoted = shlex.quote(word)
    return f"'{word}'" if quoted.startswith("=") else quoted  # zsh reads =NAME as the path of a program.


def install_entry(entry: Entry, scratch: Path, base_python: str | None = None) -> Launch:
    """Install under `scratch`. The environment sees this one's packages, and leaves them as they are.

    Args:
        base_python: for an entry that ran under `--python`, the interpreter from which to make its own
            environment. By default, the one of its version that is on `PATH`.
    """
    python = _make_environment(scratch / "environment")
    pin = parse_source(entry.card.install)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pins = _pins(entry, "dependencies")
    own = None
    if program := _own_program(entry):
        _call([base_python or program, "-m", "venv", str(scratch / "own")], Path.cwd())
        own = _python_of(scratch / "own")
        _call([own, *install, "numpy", *_pins(entry, "interpreter").values()], scratch)
    pip = [own or python, *install]
    if isinstance(pin, str):
        _call([*pip, pin], scratch)
        return Launch(python, scratch, entry.card.entry_point, own)
    code = _fetch(pin, entry.folder, scratch / "code")
    if (code / "requirements.txt").is_file():
        _call([*pip, "-r", "requirements.txt"], code)
    if (code / "pyproject.toml").is_file() or (code / "setup.py").is_file():
        _call([*(pip if pin.url else [python, *install]), "."], code)
    # An adapter's package is no dependency of this repository, so only the records name it.
    if pin.url is None and (absent := sorted(pins.keys() - installed_versions(pins, sys.path))):
        _call([python, *install, *(pins[name] for name in absent)], code)
    file, _, function = entry.card.entry_point.rpartition(":")
    if not file.endswith(".py"):
        return Launch(python, code, entry.card.entry_point)
    # Building a package leaves copies of its files, so only those of the commit count. A submodule is often
    # someone else's project, so its files count only if the repository has none of that name.
    listing = ["git", "ls-files", "-z", _file_pattern(file)]
    found = (_call(listing, code) or _call([*listing, "--recurse-submodules"], code)).split("\0")[:-1]
    if len(found) != 1:
        raise UsageError(
            f"{entry.card.install} has {len(found)} files named {file}. A rerun needs exactly one."
        )
    return Launch(python, (code / found[0]).parent, f"{file}:{function}", own)


def _file_pattern(name: str) -> str:
    """Return the pathspec by which git finds a file of this name in any folder."""
    return f":(glob)**/{glob.escape(name)}"


def _checkout(git: str, commit: str) -> list[str]:
    """A clone lacks a commit that is on no branch, such as that of a squashed pull request."""
    fetch = f"{{ {git} cat-file -e {commit} || {git} fetch --quiet origin {commit}; }}"
    return [fetch, f"{git} checkout --quiet {commit}"]


def _join(words: list[str]) -> str:
    return " ".join(map(quote, words))


def _requirements(entry: Entry) -> list[str]:
    """Return the clone, with the extras that the entry's runs used, and the versions of their packages."""
    used = {name.replace("_", "-") for record in entry.result.records for name in record.dependencies}
    extras = ",".join(extra for package, extra in _EXTRAS.items() if package in used)
    return [f"./sparse-envs[{extras}]" if extras else "./sparse-envs", *_pins(entry, "dependencies").values()]


def _pins(entry: Entry, field: str) -> dict[str, str]:
    """Return a requirement for each package that this field of the entry's records names, by name."""
    used = (each for record in entry.result.records for each in record[field].items())
    versions = {name.replace("_", "-"): version for name, version in used if name != "python"}
    # No public index has a build's own label, as in 2.4.0+cpu, or a package that was built from other code.
    pins = {
        name: f"{name}=={each.partition('+')[0]}" for name, each in versions.items() if OWN_BUILD not in each
    }
    return {name: pin for name, pin in pins.items() if _PIN.fullmatch(pin)}


def _own_program(entry: Entry) -> str | None:
    """Return the name of the Python that the entry ran under, such as python3.9, if it used `--python`."""
    if not (versions := entry.result.records[0].interpreter):
        return None
    match = re.match(r"3\.\d+", versions.get("python", ""), re.ASCII)
    return f"python{match[0] if match else 3}"


def _python_of(environment: Path) -> str:
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(environment)})
    return str(Path(scripts, "python"))


def _make_environment(folder: Path) -> str:
    venv.create(folder, with_pip=find_spec("pip") is None, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    inherited = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    lines = "".join(f"import site; site.addsitedir({path!a})\n" for path in inherited)
    Path(paths["purelib"], "inherited.pth").write_text(lines, encoding="ascii")
    return _python_of(folder)


def _fetch(pin: Commit, entry_folder: Path, code: Path) -> Path:
    """Check out the commit and its submodules in `code`, as pip does, and return the project's folder."""
    origin = pin.url or _call(["git", "rev-parse", "--show-toplevel"], entry_folder).strip()
    _call(["git", "clone", "--quiet", "--no-checkout", "--", origin, str(code)], code.parent)
    # A clone has only what a branch or a tag reaches, and not every server hands out a commit by its name.
    if subprocess.run(["git", "cat-file", "-e", pin.commit], cwd=code, capture_output=True).returncode:
        _call(["git", "fetch", "--quiet", "origin", pin.commit], code)
    _call(["git", "checkout", "--quiet", "--detach", pin.commit], code)
    _call(_UPDATE_SUBMODULES, code)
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
