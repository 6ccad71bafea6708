"""Where a record came from, told without a user's name, secrets or folders."""

import getpass
import json
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import sparse_envs
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.packages import installed_versions, name_of, owner, version_of
from sparse_harness.running.learners.sources import Source, gather, locate
from sparse_harness.running.processes import system
from sparse_harness.text import digest

MAX_ERROR_LENGTH = 400
_SCORING_PACKAGES = ("numpy", "scipy", "gymnasium")
_GAMES = "OpenSpiel-v0"
_SECRET = re.compile(r"(^|_)(token|secret|password|passwd|credentials?|api_?key|access_key)$", re.IGNORECASE)
# The folders of an absolute path. Their names may hold spaces, as in C:\Users\First Last\.
_FOLDERS = re.compile(
    r"(?<![\w.:/\\)\]])(?:[A-Za-z]:|~)?[/\\]+(?:[^\s/\\'\"](?:[^/\\'\"\n:]*[^\s/\\'\":])?[/\\]+)+"
)


@cache
def machine_fields(env: str = "") -> dict[str, Any]:
    """Return the fields of a record that describe this machine, and the packages behind a world of `env`."""
    versions = {"python": platform.python_version(), **installed_versions(_SCORING_PACKAGES, sys.path)}
    for module in env_libraries(env):
        spec = locate(module, sys.path)
        if spec and spec.origin and (package := owner(Path(spec.origin))):
            versions[name_of(package)] = version_of(package)
    return {"version": sparse_envs.__version__, "dependencies": versions, "hardware": system.hardware()}


def env_libraries(env: str) -> set[str]:
    """Return the top-level modules of the packages that an environment needs besides Gymnasium."""
    if env == _GAMES:
        return {"pyspiel"}
    sources: dict[str, Source] = {}
    return {name.partition(".")[0] for name in gather(sources, [env.rpartition(":")[0]], sys.path)}


def learner_commit(learner: Learner) -> str | None:
    """Return the commit that holds the learner's file, with `-dirty` if its sources have changed since.

    For a package that pip installed from git, it is that commit. Anything else gives None.
    """
    if learner.file is None:
        return None
    path = Path(learner.file)
    if git_output(path.parent, "ls-files", "--", path.name) and (
        commit := git_output(path.parent, "rev-parse", "HEAD")
    ):
        root = Path(git_output(path.parent, "rev-parse", "--show-toplevel")).resolve()
        files = (file.resolve() for file in (path, *(source.path for source in learner.sources.values())))
        changed = git_output(
            root, "status", "--porcelain", "--", *(str(f) for f in files if f.is_relative_to(root))
        )
        return f"{commit}-dirty" if changed else commit
    if package := owner(path):
        return json.loads(package.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    return None


def public_settings(value: Any, name: str = "") -> Any:
    """Return settings with secrets hidden, and each absolute path cut to its last part and a hash.

    Args:
        value: the settings, or any JSON value within them.
        name: the key under which `value` stands, which says whether it is a secret.
    """
    if isinstance(value, dict):
        return {key: public_settings(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [public_settings(item, name) for item in value]
    if isinstance(value, str) and _SECRET.search(name):
        return f"<hidden {digest(value)[:4]}>"  # Enough to notice a change, too little to guess from.
    if isinstance(value, str) and os.path.isabs(value):
        return f"<path {digest(value)[:8]}> {public_text(Path(value).name, {})}"
    return value


def public_text(text: str, settings: dict[str, Any]) -> str:
    """Return an error as one short line that can be published. The run's log keeps it whole.

    Args:
        text: loses its folders, the user's name, and the secrets in the environment.
        settings: the learner's, whose secrets are hidden too.
    """
    for name, value in (*os.environ.items(), *settings.items()):
        if _SECRET.search(name) and isinstance(value, str) and len(value) >= 6:
            text = text.replace(value, "<hidden>")
    text = _FOLDERS.sub("", text[: 5 * MAX_ERROR_LENGTH])
    with suppress(OSError, KeyError):  # A container's user need not have a name.
        if (user := getpass.getuser()) not in ("root", "user"):
            text = re.sub(rf"\b{re.escape(user)}\b", "<user>", text)
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= MAX_ERROR_LENGTH else text[: MAX_ERROR_LENGTH - 3] + "..."


def git_output(folder: Path, *arguments: str) -> str:
    """Return what git prints in `folder`, or "" if it fails, as it does without a repository."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=10, check=True, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
