"""An entry on disk: `<suite>/<name>/` with its records, its card, and perhaps its verification.

The card pins the entry's code to a git commit, a release, or a commit of this repository.
"""

import hashlib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from sparse_harness.errors import UsageError, unknown, version_fault
from sparse_harness.leaderboard.entry_checks import check_records
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import load_records, slug
from sparse_harness.reporting.statistics.results import LearnerResult
from sparse_harness.tasks.task import Suite
from sparse_harness.tracks.suites import lower_suite, shipped_suites

RECORDS = "records.jsonl"
CARD = "entry.toml"
VERIFICATION = "verification.toml"
MAX_FILE_BYTES = 5_000_000
_Form = TypeVar("_Form", bound=BaseModel)
THIS_REPOSITORY = "this-repository"
OUR_OWN = "our own"
OUTSIDE_PACKAGE = "outside package"
FORMS = f"git+https://HOST/REPOSITORY@COMMIT, PACKAGE==VERSION or {THIS_REPOSITORY}@COMMIT"
_COMMIT = re.compile(
    rf"(?:{THIS_REPOSITORY}|git\+(?P<url>(?:https|file)://[\w./~%+:-]+))@(?P<commit>[0-9a-f]{{40}})"
    r"(?(url)(?:#(?P<options>[^#]+))?)",
    re.ASCII,
)
_OPTION = re.compile(r"egg=[\w.-]+|subdirectory=(?P<folder>[\w.+/ -]+)")
_RELEASE = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?==\d[\w.!+]*", re.ASCII)


class Card(BaseModel):
    """The content of entry.toml.

    Attributes:
        assumes: what the method takes for granted of a task.
        code: whether the method's own authors wrote the code, or others reimplemented it.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    schema_version: Literal[1] = 1
    name: str
    description: Annotated[str, Field(max_length=500)] = ""
    assumes: Annotated[str, Field(max_length=500)] | None = None
    code: Literal["authors", "reimplementation"] | None = None
    authors: Annotated[
        list[Annotated[str, Field(pattern=r"\S", max_length=200)]], Field(min_length=1, max_length=50)
    ]
    link: Annotated[str, Field(max_length=500)]
    install: str
    entry_point: str
    settings: dict[str, JsonValue] = {}

    @property
    def kind(self) -> str | None:
        """Whose method and code it is, as boards say it. An author's own code is ours if we host it."""
        if self.code == "authors":
            return OUR_OWN if self.link == THIS_REPOSITORY else OUTSIDE_PACKAGE
        if self.code and self.install.startswith(THIS_REPOSITORY):
            return f"our {self.code}"
        return self.code


class Verification(BaseModel):
    """The content of verification.toml. It holds only for the card and the records with this hash."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    schema_version: Literal[1] = 1
    entry_sha256: str
    fresh_key: str
    fresh_worlds: int
    fresh_score: float
    installed: bool
    version: str
    hardware: str


@dataclass(frozen=True)
class Entry:
    """An entry that has passed every check. `verification` is None unless it matches `sha256`.

    Of a suite that grows, `suite` has only the tasks that the entry ran.
    """

    folder: Path
    suite: Suite
    card: Card
    result: LearnerResult
    sha256: str
    verification: Verification | None

    @property
    def state(self) -> str:
        """`verified` or `self-reported`."""
        return "verified" if self.verification else "self-reported"

    @property
    def has_larger_limits(self) -> bool:
        """Whether any run had more time or memory than its task allows, so that the entry has no rank."""
        return not all(record.ranked for record in self.result.records)

    @property
    def score_revision(self) -> int:
        """The revision of the scores that all its records have."""
        return self.result.revisions[0]


class Commit(NamedTuple):
    """A commit of a repository.

    Attributes:
        url: None for the repository that holds the leaderboards.
        subdirectory: the folder of the project within the repository, or "" for its root.
    """

    url: str | None
    commit: str
    subdirectory: str = ""


def entry_folders(source: Path) -> list[Path]:
    """List the entries in a leaderboards folder."""
    if not source.is_dir():
        raise UsageError(f"There is no folder {source}. `sparse-envs submit` starts one.")
    suites = _subfolders(source)
    for folder in suites:
        if folder.name not in shipped_suites():
            raise unknown(
                "suite", folder.name, shipped_suites(), f"{source} may hold only a folder for each suite."
            )
    return [folder for suite in suites for folder in _subfolders(suite)]


def load_entry(folder: Path) -> Entry:
    """Read and check an entry. None of its code is imported."""
    try:
        return _load(folder)
    except UsageError as error:
        raise UsageError(f"{folder}: {error}") from None


def check_card(card: Card, record: Record) -> None:
    """Raise a `UsageError` if the card contradicts a record of its entry, or has a bad link or source."""
    claimed = {"name": card.name, "entry_point": card.entry_point, "settings": card.settings}
    for key, value in card_fields(record).items():
        if claimed[key] != value:
            raise UsageError(f"{CARD} has {key} = {claimed[key]!r:.80}, but the records {value!r:.80}.")
    if card.link != THIS_REPOSITORY and not re.fullmatch(r"https?://[^\s/\"<>][^\s\"<>]*", card.link):
        raise UsageError(f"The link {card.link!r:.120} is neither an https:// address nor {THIS_REPOSITORY}.")
    if isinstance(parse_source(card.install), str) and ".py:" in card.entry_point:
        raise UsageError(
            f"{card.entry_point} is a file, so its install source must be a git commit that has it."
        )


def card_fields(record: Record) -> dict[str, Any]:
    """Return what a card repeats from its records."""
    return {"name": record.learner, "entry_point": record.entry_point, "settings": _no_nulls(record.settings)}


def validated(form: type[_Form], table: dict[str, Any], name: str) -> _Form:
    """Return `table` as a `form`, or raise a `UsageError` that calls it `name` and gives the first fault."""
    try:
        return form.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"{name} is not valid ({'.'.join(map(str, first['loc']))}: {first['msg']})."
        ) from None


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


def _load(folder: Path) -> Entry:
    _check_files(folder)
    place = folder.resolve()
    if place.parent.name not in shipped_suites():
        raise UsageError(f"An entry lies in the folder of its suite: one of {', '.join(shipped_suites())}.")
    suite = shipped_suites()[place.parent.name]
    card = _read_toml(Card, folder / CARD)
    records = load_records(folder / RECORDS)
    if lower_suite(suite) and (ran := {record.task for record in records} & {t.name for t in suite.tasks}):
        suite = suite.model_copy(update={"tasks": tuple(task for task in suite.tasks if task.name in ran)})
    result = check_records(records, suite)
    check_card(card, result.records[0])
    if place.name != slug(card.name):
        raise UsageError(f"The folder of {card.name!r} must be named {slug(card.name)}.")
    # Git may change line ends on checkout.
    contents = ((folder / name).read_bytes().replace(b"\r\n", b"\n") for name in (CARD, RECORDS))
    sha256 = hashlib.sha256(b"\0".join(contents)).hexdigest()
    claim = _read_toml(Verification, folder / VERIFICATION) if (folder / VERIFICATION).exists() else None
    return Entry(
        folder, suite, card, result, sha256, claim if claim and claim.entry_sha256 == sha256 else None
    )


def _check_files(folder: Path) -> None:
    for name in (CARD, RECORDS):
        if not (folder / name).is_file():
            raise UsageError(f"There is no {name}. `sparse-envs submit` writes an entry.")
    for path in _visible(folder):
        if path.name not in (CARD, RECORDS, VERIFICATION) or not path.is_file():
            raise UsageError(f"{path.name} does not belong in an entry. Remove it.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path.name} is over the limit of {MAX_FILE_BYTES:,} bytes.")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if link := next((path for path in paths if path.is_symlink()), None):
        raise UsageError(f"{link} is a symbolic link, which could publish any file. Use a copy.")
    return paths


def _read_toml(form: type[_Form], path: Path) -> _Form:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path.name} is not valid TOML: {error}.") from None
    if fault := version_fault("schema_version", table.get("schema_version", 1), 1):
        raise UsageError(f"In {path.name}, {fault}.")
    return validated(form, table, path.name)


def _no_nulls(value: JsonValue) -> JsonValue:
    """TOML has no null. Reruns take the settings from the records, which have."""
    if isinstance(value, dict):
        return {key: _no_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_no_nulls(item) for item in value]
    return "null" if value is None else value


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
