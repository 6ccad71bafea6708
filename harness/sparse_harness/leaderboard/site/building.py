"""Writes the site in a folder, in place of an earlier build and of nothing else."""

from pathlib import Path

from sparse_harness.errors import UsageError
from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.site import places, svg
from sparse_harness.leaderboard.site.pages import site_files
from sparse_harness.suites import shipped_suites

_MARKS = {".html": b'<meta name="generator" content="sparse-envs">', ".svg": svg.MARK}


def build_site(boards: list[SuiteBoard], out: Path, repository_url: str | None = None) -> Path:
    """Write the site, and return its first page.

    Raises:
        UsageError: for a bad address, if a file of someone else's is in the way, or if one cannot be written.
    """
    if repository_url and not repository_url.startswith(("https://", "http://")):
        raise UsageError(f"--repository-url is {repository_url!r}. Give an https:// address.")
    address = repository_url and repository_url.rstrip("/").removesuffix(".git")
    contents = {out / name: content for name, content in site_files(boards, address)}
    index = out / "index.html"
    try:
        is_rebuild = _is_ours(index)
        for path in contents:
            # Downloads and assets have no mark of their own.
            if path.exists() and not (_is_ours(path) if path.suffix in _MARKS else is_rebuild):
                raise UsageError(
                    f"{path} is not from an earlier build, and would be lost. Choose a new --out."
                )
        if is_rebuild:
            _remove_pages(out)
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    except OSError as error:
        raise UsageError(f"Cannot write the site in {out}: {error.strerror}.") from None
    return index


def _is_ours(path: Path) -> bool:
    return path.suffix in _MARKS and path.is_file() and _MARKS[path.suffix] in path.read_bytes()


def _remove_pages(out: Path) -> None:
    """Remove the pages and the pictures of an earlier build, each page with its downloads."""
    for name in (*shipped_suites(), places.TASKS):
        for path in filter(_is_ours, [out / f"{name}.html", *out.glob(f"{name}/*")]):
            path.unlink()
            if path.suffix == ".html" and name != places.TASKS:
                for suffix in (".csv", ".json", ".tex") if path.parent == out else (".jsonl",):
                    path.with_suffix(suffix).unlink(missing_ok=True)
