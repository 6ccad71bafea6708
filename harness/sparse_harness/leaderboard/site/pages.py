"""Every file of the site, with its content."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparse_harness.errors import UsageError
from sparse_harness.leaderboard import glossary
from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.entries import RECORDS
from sparse_harness.leaderboard.reproducing import quote
from sparse_harness.leaderboard.site import grids, places
from sparse_harness.leaderboard.site.charts import (
    Climb,
    curve_pictures,
    find_climbs,
    ladder_pictures,
    time_chart,
)
from sparse_harness.leaderboard.site.entry_page import authorship, entry_facts
from sparse_harness.leaderboard.site.places import File
from sparse_harness.leaderboard.site.task_page import task_facts, world_pictures
from sparse_harness.records.results_file import slug
from sparse_harness.reporting.plots import looks
from sparse_harness.reporting.tables import cells, layout
from sparse_harness.reporting.tables.export import ALL_TASKS, csv_text, flat_rows
from sparse_harness.reporting.tables.latex import latex
from sparse_harness.tracks.suites import shipped_suites, shipped_tasks

_ASSETS = ("style.css", "site.js")


class _Renderer:
    def __init__(self, boards: list[SuiteBoard], repository_url: str | None, manual: str | None) -> None:
        self.repository_url = repository_url
        self._templates = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(
            boards={each.suite.name: each for each in boards},
            repository_url=repository_url,
            manual_folder=manual,
            terms=glossary.terms_by_name(),
            authorship_of=authorship,
            cells=cells,
            grids=grids,
            layout=layout,
            looks=looks,
            places=places,
            quote=quote,
            slug=slug,
        )

    def page(self, path: str, template: str | None = None, **variables: Any) -> File:
        """Render the page at `path`, by default from the template of that name."""
        root = "../" * path.count("/")
        return path, self._templates.get_template(template or path).render(root=root, here=path, **variables)


def build_site(boards: list[SuiteBoard], out: Path, repository_url: str | None = None) -> Path:
    """Write the site, and return its first page. It links to a manual that has been built in `out/manual`.

    Raises:
        UsageError: for a bad address, if a file of someone else's is in the way, or if one cannot be written.
    """
    if repository_url and not repository_url.startswith(("https://", "http://")):
        raise UsageError(f"--repository-url is {repository_url!r}. Give an https:// address.")
    address = repository_url and repository_url.rstrip("/").removesuffix(".git")
    manual = places.MANUAL if (out / places.MANUAL / "index.html").is_file() else None
    return places.write_site(site_files(boards, address, manual), out)


def site_files(boards: list[SuiteBoard], repository_url: str | None, manual: str | None) -> Iterator[File]:
    """Yield the path of each file from the root of the site, with its content."""
    renderer = _Renderer(boards, repository_url, manual)
    climbs = find_climbs(boards)
    yield renderer.page("index.html", climbs=climbs, leaders=grids.leaders_grid(boards))
    yield renderer.page("enter.html")
    yield renderer.page(places.GLOSSARY, sections=glossary.sections())
    yield renderer.page("tasks.html", suites=shipped_suites().values())
    for name in _ASSETS:
        yield name, (files(__package__) / "templates" / name).read_bytes()
    for each in boards:
        yield from _board_files(renderer, each, climbs)
        yield from _downloads(each)
    for task in shipped_tasks().values():
        pictures = world_pictures(task.name)
        yield from ((picture.path, picture.content) for picture in pictures or ())
        yield renderer.page(
            places.task_page(task.name), "task.html", pictures=pictures, **task_facts(task, boards)
        )


def _board_files(renderer: _Renderer, each: SuiteBoard, climbs: list[Climb]) -> Iterator[File]:
    suite = each.suite.name
    yield renderer.page(places.board_page(suite), "board.html", each=each, chart=time_chart(each))
    yield from ladder_pictures(each, climbs)
    yield from curve_pictures(each)
    for row in each.board.rows:
        path = places.entry_page(suite, row.result.name)
        yield renderer.page(path, "entry.html", **entry_facts(each, row, renderer.repository_url))
        records = each.entries[row.result.name].folder / RECORDS
        yield f"{path.removesuffix('.html')}.jsonl", records.read_bytes()


def _downloads(each: SuiteBoard) -> Iterator[File]:
    """The rows of a report with the page's own columns, and for a paper the ranking alone."""
    suite = each.suite.name
    standings = {row.result.name: row for row in each.board.rows}
    rows = []
    for row in flat_rows(each.board):
        standing = standings[row["learner"]]
        entry = each.entries[row["learner"]]
        if row["task"] == ALL_TASKS and (lenient := each.board.track.lenient):
            row[lenient.name] = (mean := each.lenient_mean(standing)) and float(f"{mean:.6g}")
        if row["task"] != ALL_TASKS or not each.lower:
            rows.append(row | {"code": entry.card.kind, "state": entry.state})
    yield f"{suite}.csv", csv_text(rows)
    yield f"{suite}.json", json.dumps({"schema_version": 1, "suite": suite, "rows": rows}, indent=1) + "\n"
    tables = each.tables() if each.lower else [each.short_ranking()]
    yield f"{suite}.tex", "\n".join(latex(replace(t, title=f"{suite}: {t.title}")) for t in tables)
