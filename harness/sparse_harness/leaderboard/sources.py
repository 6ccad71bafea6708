"""The pinned source of an entry's code: a git commit, a release, or a commit of this repository."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from sparse_harness.errors import UsageError

THIS_REPOSITORY = "this-repository"
FORMS = f"git+https://HOST/REPOSITORY@COMMIT, PACKAGE==VERSION or {THIS_REPOSITORY}@COMMIT"
_COMMIT = re.compile(
    rf"(?:{THIS_REPOSITORY}|git\+(?P<url>(?:https|file)://[\w./~%+:-]+))@(?P<commit>[0-9a-f]{{40}})"
    r"(?(url)(?:#(?P<options>[^#]+))?)",
    re.ASCII,
)
_OPTION = re.compile(r"egg=[\w.-]+|subdirectory=(?P<folder>[\w.+/ -]+)")
_RELEASE = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?==\d[\w.!+]*", re.ASCII)


class Commit(NamedTuple):
    """A commit of a repository.

    Attributes:
        url: None for the repository that holds the leaderboards.
        subdirectory: the folder of the project within the repository, or "" for its root.
    """

    url: str | None
    commit: str
    subdirectory: str = ""


def parse_source(install: str) -> Commit | str:
    """Return the commit that `install` names, or the requirement itself if it names a release."""
    if match := _COMMIT.fullmatch(install):
        return Commit(match["url"], match["commit"], _subdirectory(match["options"]))
    if _RELEASE.fullmatch(install):
        return install
    if _COMMIT.fullmatch(f"git+{install}"):
        raise UsageError(f"The install source {install!r:.120} lacks git+ at its start.")
    raise UsageError(
        f"The install source {install!r:.120} is not pinned. Use {FORMS}, with all 40 digits of the commit."
    )


def _subdirectory(options: str | None) -> str:
    """Return the folder that pip's options after `#` name. Its `egg=NAME` only repeats the project's name."""
    folder = PurePosixPath()
    for option in options.split("&") if options else ():
        match = _OPTION.fullmatch(option)
        folder = PurePosixPath(match["folder"] or folder) if match else folder
        if not match or folder.is_absolute() or ".." in folder.parts:
            raise UsageError(
                f"The install source has the option {option!r:.120}. After #, give subdirectory=FOLDER, with "
                "a folder inside the repository."
            )
    return "/".join(folder.parts)
