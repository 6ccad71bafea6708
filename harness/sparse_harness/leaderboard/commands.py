"""The commands that reproduce an entry. Its page shows them, and `verify` runs the last."""

import glob
import json
import re
import shlex

from sparse_harness.leaderboard.entries import Entry
from sparse_harness.leaderboard.sources import Commit, parse_source
from sparse_harness.records.record import OWN_BUILD
from sparse_harness.records.results_file import slug

# The extra of sparse-envs that brings each optional package.
_EXTRAS = {"open-spiel": "games", "torch": "torch"}
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==\d[\w.!]*", re.ASCII)
_PIP = "python -m pip install"
UPDATE_SUBMODULES = ["git", "submodule", "update", "--quiet", "--init", "--recursive"]


def run_arguments(entry: Entry, learner: str | None = None) -> list[str]:
    """Return the arguments of `sparse-envs` that do the entry's runs again, without `--out`."""
    record = entry.result.records[0]
    arguments = ["run", learner or record.entry_point, "--suite", entry.suite.name, "--name", record.learner]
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
    if isinstance(pin, str):
        lines.append(f"{_PIP} {quote(pin)}")
    elif pin.url is not None:
        lines += [
            f"git clone --no-checkout {quote(pin.url)} learner",
            "cd learner",
            *_checkout("git", pin.commit),
            _join(UPDATE_SUBMODULES),
            *([f"cd {quote('./' + pin.subdirectory)}"] if pin.subdirectory else []),
            f"if [ -f requirements.txt ]; then {_PIP} -r requirements.txt; fi",
            f"if [ -f pyproject.toml ] || [ -f setup.py ]; then {_PIP} .; fi",
        ]
    if (file := entry.card.entry_point.rpartition(":")[0]).endswith(".py"):
        lines += ["cd sparse-envs"] if is_shipped else []
        # A record has only the name of the file, and not its folder.
        listing = f"git -c core.quotePath=off ls-files {quote(file_pattern(file))}"
        lines.append(f'found="$({listing} --error-unmatch 2>/dev/null || {listing} --recurse-submodules)"')
        lines.append('cd "$(dirname "$found")"')
    lines.append(_join(["sparse-envs", *run_arguments(entry), "--out", f"{slug(entry.card.name)}.jsonl"]))
    return " &&\n".join(lines)


def file_pattern(name: str) -> str:
    """Return the pathspec by which git finds a file of this name in any folder."""
    return f":(glob)**/{glob.escape(name)}"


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


def _checkout(git: str, commit: str) -> list[str]:
    """A clone lacks a commit that is on no branch, such as that of a squashed pull request."""
    fetch = f"{{ {git} cat-file -e {commit} || {git} fetch --quiet origin {commit}; }}"
    return [fetch, f"{git} checkout --quiet {commit}"]


def _join(words: list[str]) -> str:
    return " ".join(map(quote, words))


def _requirements(entry: Entry) -> list[str]:
    """Return the clone, with the extras that the entry's runs used, and the versions of their packages."""
    used = (each for record in entry.result.records for each in record.dependencies.items())
    versions = {name.replace("_", "-"): version for name, version in used if name != "python"}
    extras = ",".join(extra for package, extra in _EXTRAS.items() if package in versions)
    # No public index has a build's own label, as in 2.4.0+cpu, or a package that was built from other code.
    pins = [f"{name}=={each.partition('+')[0]}" for name, each in versions.items() if OWN_BUILD not in each]
    return [f"./sparse-envs[{extras}]" if extras else "./sparse-envs", *filter(_PIN.fullmatch, pins)]
