"""Writes the site in a folder, in place of an earlier build and of nothing else."""

from collections.abc import Collection
from pathlib import Path

from sparse_harness.errors import UsageError
from sparse_harness.files import holds_anything, write_all
from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.site import places, svg
from sparse_harness.leaderboard.site.pages import site_files
from sparse_harness.tracks.suites import shipped_suites

_MARKS = {".html": b'<meta name="generator" content="sparse-envs">', ".svg": svg.MARK}
_BOARD_DOWNLOADS = (".csv", ".json", ".tex")
_ENTRY_DOWNLOADS = (".jsonl",)


def build_site(boards: list[SuiteBoard], out: Path, repository_url: str | None = None) -> Path:
    """Write the site, and return its first page. The earlier one stays until all of the new one is on disk.

    Raises:
        UsageError: for a bad address, if a file of someone else's is in the way, or if one cannot be written.
    """
    if repository_url and not repository_url.startswith(("https://", "http://")):
        raise UsageError(f"--repository-url is {repository_url!r}. Give an https:// address.")
    address = repository_url and repository_url.rstrip("/").removesuffix(".git")
    index = out / "index.html"
    contents = {
        out / name: content if isinstance(content, bytes) else content.encode()
        for name, content in site_files(boards, address)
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
    for name in (*shipped_suites(), places.TASKS):
        for path in [out / f"{name}.html", *out.glob(f"{name}/*")]:
            if path in but or not _is_marked(path):
                continue
            if path.suffix == ".html" and name != places.TASKS:
                for suffix in _BOARD_DOWNLOADS if path.parent == out else _ENTRY_DOWNLOADS:
                    path.with_suffix(suffix).unlink(missing_ok=True)
            path.unlink()
