"""Where each file of the site lies, from its root. A build replaces an earlier one, and nothing else."""

from collections.abc import Collection, Iterable
from pathlib import Path

from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, write_all
from sparse_harness.records.results_file import slug
from sparse_harness.tracks.suites import shipped_suites

TASKS = "tasks"
MANUAL = "manual"
GLOSSARY = "glossary.html"
CREATOR = "sparse-envs"
File = tuple[str, str | bytes]
# By these a later build knows the pages and the pictures that it may replace.
_MARKS = {
    ".html": f'<meta name="generator" content="{CREATOR}">'.encode(),
    ".svg": f"<dc:title>{CREATOR}</dc:title>".encode(),
}
_BOARD_DOWNLOADS = (".csv", ".json", ".tex")
_ENTRY_DOWNLOADS = (".jsonl",)


def board_page(suite: str) -> str:
    """Return the path of a suite's board."""
    return f"{suite}.html"


def entry_page(suite: str, learner: str) -> str:
    """Return the path of an entry's page."""
    return f"{suite}/{slug(learner)}.html"


def task_page(task: str) -> str:
    """Return the path of a task's page."""
    return f"{TASKS}/{slug(task)}.html"


def ladder_picture(suite: str, ladder: str, metric: str, theme: str) -> str:
    """Return the path of one metric's curves on a ladder, for the `light` or the `dark` theme."""
    return f"{suite}/{slug(ladder)}.{metric}.{theme}.svg"


def curve_picture(suite: str, theme: str) -> str:
    """Return the path of the curves of a suite's learners, for one theme."""
    return f"{suite}/curves.{theme}.svg"


def write_site(files: Iterable[File], out: Path) -> Path:
    """Write the files, and return the first page. The earlier site stays until all of the new one is on disk.

    Raises:
        UsageError: if a file of someone else's is in the way, or if one cannot be written.
    """
    index = out / "index.html"
    contents = {
        out / name: content if isinstance(content, bytes) else content.encode() for name, content in files
    }
    try:
        for path in contents:
            if path.is_dir() or (holds_anything(path) and not _is_marked(_voucher(path, index))):
                raise UsageError(
                    f"{path} is not from an earlier build, and would be lost. Choose a new --out."
                )
        # Pages go first, so that a build that is killed leaves no file without the page that vouches for it.
        write_all(
            {path: contents[path] for path in sorted(contents, key=lambda path: path.suffix != ".html")}
        )
        _remove_pages(out, but=contents)
    except OSError as error:
        raise UsageError(f"Cannot write the site in {out}: {error.strerror}.") from None
    return index


def _voucher(path: Path, index: Path) -> Path:
    """Return the file whose mark shows that a build wrote `path`. Downloads and assets have none."""
    if path.suffix in _MARKS:
        return path
    return path.with_suffix(".html") if path.suffix in _BOARD_DOWNLOADS + _ENTRY_DOWNLOADS else index


def _is_marked(path: Path) -> bool:
    return path.suffix in _MARKS and path.is_file() and _MARKS[path.suffix] in path.read_bytes()


def _remove_pages(out: Path, but: Collection[Path]) -> None:
    """Remove the pages and the pictures of an earlier build, each page after its downloads."""
    for name in (*shipped_suites(), TASKS):
        for path in [out / f"{name}.html", *out.glob(f"{name}/*")]:
            if path in but or not _is_marked(path):
                continue
            if path.suffix == ".html" and name != TASKS:
                for suffix in _BOARD_DOWNLOADS if path.parent == out else _ENTRY_DOWNLOADS:
                    path.with_suffix(suffix).unlink(missing_ok=True)
            path.unlink()
