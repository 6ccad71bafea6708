"""Turns results files into an entry, and checks what a pull request does to the entries."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import replacing_folder, restore_folder, write_whole
from sparse_harness.leaderboard.entries import (
    CARD,
    FORMS,
    MAX_FILE_BYTES,
    RECORDS,
    THIS_REPOSITORY,
    VERIFICATION,
    Card,
    Commit,
    Entry,
    card_fields,
    check_card,
    load_entry,
    parse_source,
    validated,
)
from sparse_harness.leaderboard.entry_checks import check_records
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import load_records, slug
from sparse_harness.tasks.task import Suite
from sparse_harness.tracks.suites import shipped_suites
from sparse_harness.tracks.trial import REFERENCES

DEVELOPERS = "The sparse-envs developers"


def write_entry(
    files: Sequence[Path],
    source: Path,
    *,
    suite: str | None = None,
    authors: Sequence[str] = (),
    link: str | None = None,
    install: str | None = None,
    description: str = "",
    assumes: str | None = None,
    code: str | None = None,
    replace: bool = False,
) -> Entry:
    """Check the results files, and only then write their entry in the leaderboards folder `source`."""
    records = [record for file in files for record in load_records(file)]
    chosen = _suite_of(records, suite)
    records = check_records(records, chosen).records
    credit = _credit(records, list(authors), link, install)
    method = {"description": description, "assumes": assumes, "code": code}
    card = validated(Card, card_fields(records[0]) | credit | method, "The entry")
    check_card(card, records[0])
    contents = {
        RECORDS: b"".join(record.line() for record in records),
        CARD: tomli_w.dumps(card.model_dump(exclude_none=True)).encode(),
    }
    if max(map(len, contents.values())) > MAX_FILE_BYTES:
        raise UsageError(f"An entry's records take at most {MAX_FILE_BYTES:,} bytes. Use fewer repeats.")
    folder = source / chosen.name / slug(card.name)
    try:
        restore_folder(folder)
        # The same entry again is no replacement: it is how a command that was cut short is repeated.
        if not all(_holds(folder / name, content) for name, content in contents.items()):
            if folder.exists() and not replace:
                raise UsageError(
                    f"{folder} exists. Pass --replace if it is yours, or run under another --name."
                )
            _write_files(folder, contents)
    except OSError as error:
        raise UsageError(f"Cannot write {folder}: {error.strerror or error}.") from None
    entry = load_entry(folder)
    if entry.verification is None:
        (folder / VERIFICATION).unlink(missing_ok=True)
    return entry


def check_change(entry: Entry, base: Path) -> None:
    """Refuse what a pull request may not do, given `base`, the leaderboards folder that it would replace."""
    if entry.card.install.startswith("git+file:"):
        raise UsageError(f"{entry.folder}: nobody else can install from a file:// address. Publish the code.")
    if not (entry.folder / VERIFICATION).exists():
        return
    before = base / entry.suite.name / slug(entry.card.name)
    # A verification that does not match yet is refused too, or a second request could complete it.
    if not (entry.verification and before.is_dir() and load_entry(before).verification == entry.verification):
        raise UsageError(
            f"{entry.folder}: a pull request cannot add or change {VERIFICATION}, or keep it for a changed "
            "entry. Remove it; a maintainer verifies the entry once it is merged."
        )


def _holds(path: Path, content: bytes) -> bool:
    # Git may change line ends on checkout.
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content


def _write_files(folder: Path, contents: dict[str, bytes]) -> None:
    """Change the files of an entry together. Its verification goes, and any other file stays."""
    with replacing_folder(folder) as draft:
        for name in (*contents, VERIFICATION):
            (draft / name).unlink(missing_ok=True)
        for name, content in contents.items():
            write_whole(draft / name, content)


def _suite_of(records: list[Record], name: str | None) -> Suite:
    suites = shipped_suites()
    if name is None:
        # A file that began as `quick` and went on as `core` belongs to the larger suite.
        named = [suite for suite in suites.values() if any(record.suite == suite.name for record in records)]
        tasks = {record.task for record in records}
        holding = [suite for suite in suites.values() if tasks <= {task.name for task in suite.tasks}]
        if not (named or holding):
            raise UsageError(
                f"The records are of no suite with a leaderboard. Run one of {', '.join(shipped_suites())}."
            )
        return max(named, key=lambda suite: len(suite.tasks)) if named else holding[0]
    if name not in suites:
        raise unknown("suite with a leaderboard named", name, suites)
    return suites[name]


def _credit(
    records: list[Record], authors: list[str], link: str | None, install: str | None
) -> dict[str, Any]:
    """Fill in what follows from the rest: all of it for a shipped learner, and a git source's link."""
    if records[0].entry_point in REFERENCES or records[0].entry_point.startswith("sparse_baselines."):
        authors = authors or [DEVELOPERS]
        link = link or THIS_REPOSITORY
        # The records share one source hash, so any commit that held the code unchanged will do.
        commits = [r.learner_commit for r in records if re.fullmatch("[0-9a-f]{40}", r.learner_commit or "")]
        if install is None and commits:
            install = f"{THIS_REPOSITORY}@{commits[0]}"
    if install and not link and isinstance(pin := parse_source(install), Commit):
        link = THIS_REPOSITORY if pin.url is None else pin.url if pin.url.startswith("https:") else None
    needed = {
        "--author NAME": authors,
        "--link URL (a web page of the paper, the code or your group, unless the source is https)": link,
        f"--install SOURCE ({FORMS})": install,
    }
    if absent := [option for option, value in needed.items() if not value]:
        raise UsageError(f"The records pass their checks, but the entry still needs {' and '.join(absent)}.")
    return {"authors": authors, "link": link, "install": install}
