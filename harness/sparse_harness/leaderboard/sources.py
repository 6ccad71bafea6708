"""The pinned source of an entry's code: a git commit, a release, or a commit of this repository."""

import re
from typing import NamedTuple

from sparse_harness.errors import UsageError

THIS_REPOSITORY = "this-repository"
FORMS = f"git+https://HOST/REPOSITORY@COMMIT, PACKAGE==VERSION or {THIS_REPOSITORY}@COMMIT"
_COMMIT = re.compile(
    rf"(?:{THIS_REPOSITORY}|git\+(?P<url>(?:https|file)://[\w./~%+:-]+))@(?P<commit>[0-9a-f]{{40}})", re.ASCII
)
_RELEASE = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?==\d[\w.!+]*", re.ASCII)


class Commit(NamedTuple):
    """`url` is None for the repository that holds the leaderboards."""

    url: str | None
    commit: str


def parse_source(install: str) -> Commit | str:
    """Return the commit that `install` names, or the requirement itself if it names a release."""
    if match := _COMMIT.fullmatch(install):
        return Commit(match["url"], match["commit"])
    if _RELEASE.fullmatch(install):
        return install
    if _COMMIT.fullmatch(f"git+{install}"):
        raise UsageError(f"The install source {install!r:.120} lacks git+ at its start.")
    raise UsageError(
        f"The install source {install!r:.120} is not pinned. Use {FORMS}, with all 40 digits of the commit."
    )
