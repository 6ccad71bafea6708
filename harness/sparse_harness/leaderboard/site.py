"""Builds the static site: plain files that work from disk, and depend on nothing but the entries."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparse_harness.errors import UsageError
from sparse_harness.leaderboard import scatter
from sparse_harness.leaderboard.boards import SuiteBoard, headline
from sparse_harness.leaderboard.commands import shell_lines
from sparse_harness.leaderboard.entries import RECORDS
from sparse_harness.leaderboard.sources import THIS_REPOSITORY
from sparse_harness.records import slug
from sparse_harness.reporting import cells, ladder_plot, layout
from sparse_harness.reporting.export import csv_text, flat_rows
from sparse_harness.reporting.ladders import Ladder
from sparse_harness.reporting.latex import latex
from sparse_harness.reporting.standings import Standing
from sparse_harness.suites import shipped_suites
from sparse_harness.tracks.metric import Metric

_MARK = b'<meta name="generator" content="sparse-envs">'
_PICTURE_MARK = f"<dc:title>{ladder_plot.CREATOR}</dc:title>".encode()
_ASSETS = ("style.css", "sort.js")


def build_site(boards: list[SuiteBoard], out: Path, repository_url: str | None = None) -> Path:
    """Write the site in place of any earlier build, and return its first page."""
    if repository_url and not repository_url.startswith(("https://", "http://")):
        raise UsageError(f"--repository-url is {repository_url!r}. Give an https:// address.")
    contents = {out / name: content for name, content in _files(boards, repository_url)}
    index = out / "index.html"
    try:
        if not (index.is_file() and _MARK in index.read_bytes()):
            if taken := next((path for path in contents if path.exists()), None):
                raise UsageError(
                    f"{taken} is not from an earlier build, and would be lost. Choose a new --out."
                )
        else:
            _remove_pages(out)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    except OSError as error:
        raise UsageError(f"Cannot write the site in {out}: {error.strerror}.") from None
    return index


def _remove_pages(out: Path) -> None:
    for suite in shipped_suites():
        for picture in out.glob(f"{suite}/*.svg"):
            if _PICTURE_MARK in picture.read_bytes():
                picture.unlink()
        for page in [*out.glob(f"{suite}.html"), *out.glob(f"{suite}/*.html")]:
            if _MARK in page.read_bytes():
                for suffix in (
                    (".html", ".jsonl") if page.parent != out else (".html", ".csv", ".json", ".tex")
                ):
                    page.with_suffix(suffix).unlink(missing_ok=True)


def _files(boards: list[SuiteBoard], repository_url: str | None) -> Iterator[tuple[str, str | bytes]]:
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals.update(
        boards=boards,
        layout=layout,
        cells=cells,
        plot=ladder_plot,
        panel_path=_panel_path,
        slug=slug,
        frame=scatter,
        root="",
    )
    pages.globals.update(repository_url=repository_url, this_repository=THIS_REPOSITORY, each=None)
    yield "index.html", pages.get_template("index.html").render(headline=headline(boards))
    for name in _ASSETS:
        yield name, (files(__package__) / "templates" / name).read_bytes()
    for each in boards:
        suite = each.suite.name
        rows = _download_rows(each)
        yield from _panels(each)
        yield (
            f"{suite}.html",
            pages.get_template("board.html").render(each=each, chart=scatter.lay_out(each.board)),
        )
        yield f"{suite}.csv", csv_text(rows)
        yield (
            f"{suite}.json",
            json.dumps({"schema_version": 1, "suite": suite, "rows": rows}, indent=1) + "\n",
        )
        yield f"{suite}.tex", "\n".join(latex(replace(t, title=f"{suite}: {t.title}")) for t in each.tables())
        for row in each.board.rows:
            place = f"{suite}/{slug(row.result.name)}"
            yield f"{place}.html", pages.get_template("entry.html").render(_entry_page(each, row))
            yield f"{place}.jsonl", (each.entries[row.result.name].folder / RECORDS).read_bytes()


def _panels(each: SuiteBoard) -> Iterator[tuple[str, bytes]]:
    for ladder, metric, dark in product(each.board.ladders, each.board.track.headline, (False, True)):
        picture = ladder_plot.panel_svg(each.board, ladder, metric, dark=dark)
        yield _panel_path(each, ladder, metric, dark), picture


def _panel_path(each: SuiteBoard, ladder: Ladder, metric: Metric, dark: bool) -> str:
    return f"{each.suite.name}/{slug(ladder.name)}.{metric.name}.{'dark' if dark else 'light'}.svg"


def _download_rows(each: SuiteBoard) -> list[dict[str, Any]]:
    return [row | {"state": each.entries[row["learner"]].state} for row in flat_rows(each.board)]


def _entry_page(each: SuiteBoard, row: Standing) -> dict[str, Any]:
    entry = each.entries[row.result.name]
    records = row.result.records
    packages = {("sparse-envs", record.version) for record in records}
    packages.update(pair for record in records for pair in record.dependencies.items())
    return {
        "root": "../",
        "each": each,
        "row": row,
        "entry": entry,
        "table": layout.learner_table(row),
        "occasional": layout.occasional_table([row]),
        "commands": "\n".join(shell_lines(entry)),
        "settings": json.dumps(records[0].settings, ensure_ascii=False)
        if records[0].settings
        else "the defaults",
        "hardware": sorted({record.hardware for record in records}),
        "packages": [" ".join(pair) for pair in sorted(packages)],
    }
