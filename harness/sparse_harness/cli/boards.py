"""The commands of the leaderboards: `submit`, `verify` and `leaderboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparse_harness.errors import UsageError

if TYPE_CHECKING:
    from sparse_harness.leaderboard.entries import Entry
    from sparse_harness.leaderboard.rerun import Verdict

LEADERBOARDS = Path("leaderboards")
_Source = Annotated[Path, typer.Option(metavar="FOLDER", help="The folder of the entries.")]
_MAX_SHOWN = 20


def submit(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="A results file, or all its shards.")
    ],
    author: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Once for each author.")] = None,
    install: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="The code, pinned: git+https://HOST/REPOSITORY@COMMIT, PACKAGE==VERSION "
            "or this-repository@COMMIT.",
        ),
    ] = None,
    link: Annotated[
        str | None, typer.Option(metavar="URL", help="The paper; by default, the git source.")
    ] = None,
    description: Annotated[str, typer.Option(metavar="TEXT", help="The method, in a sentence.")] = "",
    assumes: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the method assumes of a task.")
    ] = None,
    code: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="`authors` if the method's own authors wrote it, or else `reimplementation`."
        ),
    ] = None,
    suite: Annotated[str | None, typer.Option(metavar="S", help="By default, that of the records.")] = None,
    source: _Source = LEADERBOARDS,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the entry of the same name.")] = False,
) -> None:
    """Check a full run of a suite, and write it as a leaderboard entry."""
    from sparse_harness.leaderboard.entries import CARD
    from sparse_harness.leaderboard.submission import write_entry

    entry = write_entry(
        files,
        source,
        suite=suite,
        authors=author or (),
        link=link,
        install=install,
        description=description,
        assumes=assumes,
        code=code,
        replace=replace,
    )
    _say(f"Wrote {entry.folder}, which is {entry.state}.")
    if not (entry.card.assumes and entry.card.code):
        _say("Readers will want to know what it assumes and who wrote it: see --assumes and --code.")
    if entry.has_larger_limits:
        _say("Its runs had larger limits than the suite's, so its row shows them and has no rank.")
    if list(entry.folder.parent.glob(f"*/{CARD}")) == [entry.folder / CARD]:
        _say(
            f"It is alone on the board of {entry.suite.name} here, so its rank says nothing. "
            "`sparse-envs report FILE --published` sets it beside the published entries."
        )
    _refresh_readme(source)
    if not entry.card.install.startswith("git+file:"):
        _say(
            f"To publish it, commit the folder {source} in your fork of sparse-envs, and open a pull request."
        )


def verify(
    entries: Annotated[
        list[Path] | None, typer.Argument(metavar="[ENTRY]...", help="Entries' folders; by default, all.")
    ] = None,
    source: _Source = LEADERBOARDS,
    base: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Check them as a pull request against this folder.")
    ] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run one entry's code, with two keys.")] = False,
    install: Annotated[bool, typer.Option("--install", help="First install its pinned source.")] = False,
    learner: Annotated[
        str | None, typer.Option("--learner", metavar="LEARNER", help="Where its code is on this machine.")
    ] = None,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The interpreter, if the entry ran under its own.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(metavar="T", help="Rerun only these tasks.")] = None,
    worlds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Rerun only N worlds.")] = None,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs at once.")] = 1,
) -> None:
    """Check entries. Nothing is run without --rerun, and nothing installed without --install."""
    from sparse_harness.leaderboard.entries import entry_folders, load_entry
    from sparse_harness.leaderboard.rerun import rerun_entry

    if not rerun:
        if install or learner or python or task or worlds:
            raise UsageError(
                "--install, --learner, --python, --task and --worlds need --rerun, which runs the code."
            )
        _check(entries or entry_folders(source), base)
        return
    if not entries or len(entries) > 1 or base:
        raise UsageError("--rerun runs an entry's code, so name exactly one entry's folder, and no --base.")
    if install and learner:
        raise UsageError("--install fetches the code, and --learner points at a copy here. Use one of them.")
    entry = load_entry(entries[0])
    _conclude(
        entry,
        rerun_entry(
            entry, install=install, learner=learner, python=python, tasks=task or (), worlds=worlds, jobs=jobs
        ),
    )


def leaderboard(
    source: _Source = LEADERBOARDS,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Build the site here.")] = None,
    readme: Annotated[bool, typer.Option("--readme", help="Write README.md in the entries' folder.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Fail if that README.md is not current.")] = False,
    repository_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the site's visitors can clone this repository.")
    ] = None,
) -> None:
    """Build the leaderboards' static site, or their README."""
    from sparse_harness.leaderboard.boards import README, load_boards, readme_is_current, write_readme
    from sparse_harness.leaderboard.site.pages import build_site

    if not (out or readme or check):
        raise UsageError(
            "Say what to build: --out FOLDER for the site, or --readme or --check for the README."
        )
    boards = load_boards(source)
    if check:
        if not readme_is_current(source, boards):
            _say(f"{source / README} is not current. `sparse-envs leaderboard --readme` writes it.", err=True)
            raise typer.Exit(1)
        _say(f"{source / README} is current.")
    if readme:
        _say(f"Wrote {write_readme(source, boards)}.")
    if out:
        _say("Building the site, with a picture of each task.", err=True)
        _say(f"Open {build_site(boards, out, repository_url)} in a browser.")
        if not repository_url:
            _say("Before you host it, add --repository-url URL, so that visitors find the code.", err=True)


def _check(folders: list[Path], base: Path | None) -> None:
    from sparse_harness.leaderboard.entries import load_entry
    from sparse_harness.leaderboard.submission import check_change

    n_refused = 0
    for folder in folders:
        try:
            entry = load_entry(folder)
            if base:
                check_change(entry, base)
            _say(f"{folder}: in order, {entry.state}.")
        except UsageError as error:
            _say(f"Refused {error}", err=True)
            n_refused += 1
    _say(f"{len(folders) - n_refused} of {len(folders)} entries are in order. Nothing was run.")
    if n_refused:
        raise typer.Exit(1)


def _conclude(entry: "Entry", verdict: "Verdict") -> None:
    if found := verdict.disagreements:
        more = [f"... and {len(found) - _MAX_SHOWN} more."] if len(found) > _MAX_SHOWN else []
        for line in [f"The reruns disagree with {entry.folder}:", *found[:_MAX_SHOWN], *more]:
            _say(line, err=True)
        raise typer.Exit(1)
    if verdict.withheld:
        _say(f"The reruns agree with {entry.folder}. It stays {entry.state}: {verdict.withheld}.")
        return
    _say(f"The reruns agree with {entry.folder}. It is now verified.")
    _refresh_readme(entry.folder.resolve().parents[1])


def _refresh_readme(source: Path) -> None:
    """The entry is written by now, so a fault elsewhere in the folder is only reported."""
    from sparse_harness.leaderboard.boards import load_boards, write_readme

    try:
        _say(f"Wrote {write_readme(source, load_boards(source))}.")
    except UsageError as error:
        _say(f"The README is not updated. {error}", err=True)


def _say(line: str, *, err: bool = False) -> None:
    from sparse_harness.text import printable

    typer.echo(printable(line), err=err)
