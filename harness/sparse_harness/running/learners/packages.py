"""Tells an installed package's files from a user's own, and finds the version of a package.

A file is installed if a distribution's metadata beside it lists it. So it does not matter whether a library
is reached through site-packages, `PYTHONPATH` or a `.pth` file.
"""

import base64
import csv
import hashlib
import os
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import Distribution, PathDistribution, distributions
from pathlib import Path

import sparse_envs
from sparse_harness.records.record import OWN_BUILD

_OURS = (Path(sparse_envs.__file__).resolve().parent, Path(__file__).resolve().parents[2])
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_SITES = {"site-packages", "dist-packages"}
_CODE = (".py", ".so", ".pyd")
# The top-level name on each line of a distribution's RECORD.
_TOP = re.compile(r"^[^/,.\n]+", re.MULTILINE)


def is_own(file: Path) -> bool:
    """Whether a file is a user's own: in no package, and no part of Python or of the harness."""
    return not is_built_in(file) and owner(file) is None


def is_built_in(file: Path) -> bool:
    """Whether a file is part of the standard library, the environments or the harness."""
    file = file.resolve()
    is_standard = file.is_relative_to(_STANDARD_LIBRARY) and not _SITES.intersection(file.parts)
    return is_standard or any(map(file.is_relative_to, _OURS))


def owner(file: Path) -> Distribution | None:
    """Return the distribution that installed a file. An editable install leaves its files their user's."""
    for path in dict.fromkeys([file.absolute(), file.resolve()]):
        for folder in path.parents:
            relative = path.relative_to(folder)
            with suppress(OSError):
                candidates = _owners(folder, folder.stat().st_mtime_ns).get(relative.parts[0].split(".")[0])
                if candidates:  # Several distributions can share a namespace package.
                    return max(candidates, key=lambda each: len(candidates) > 1 and _lists(each, relative))
    return None


def name_of(package: Distribution) -> str:
    """Return a distribution's name as package indexes compare it."""
    return re.sub(r"[-_.]+", "-", str(package.name)).lower()


def version_of(package: Distribution) -> str:
    """Return a distribution's version, and a hash of its code where the version does not tell that.

    That is so if it was installed from a repository, a folder or a file, or has been edited since.
    """
    listed = {row[0]: row[1] for row in _rows(package) if row[0].endswith(_CODE)}
    is_direct = package.read_text("direct_url.json") and "conda" not in (package.read_text("INSTALLER") or "")
    if listed and not is_direct and not _is_edited(package, listed):
        return package.version
    root = Path(str(package.locate_file("")))
    files = [root / name for name in listed] or [
        file for top in _tops(package) for file in (root / f"{top}.py", *(root / top).rglob("*.py"))
    ]
    return f"{package.version.partition('+')[0]}{OWN_BUILD}{_code_hash(files, root)}"


def installed_versions(names: Iterable[str], folders: list[str]) -> dict[str, str]:
    """Return the version of each distribution of these `names` that is installed in one of the `folders`."""
    found = {name: next(iter(distributions(name=name, path=folders)), None) for name in names}
    return {name: version_of(package) for name, package in found.items() if package is not None}


def own_version() -> str:
    """Return the version of sparse-envs, with a hash of the code of its worlds and its harness."""
    hashes = (_code_hash(root.rglob("*.py"), root) for root in _OURS)
    return f"{sparse_envs.__version__}{OWN_BUILD}{''.join(hashes)}"


@cache
def _owners(folder: Path, modified_ns: int) -> dict[str, list[Distribution]]:
    """Map each top-level name in a folder to the distributions that installed it."""
    # In a project's folder, an .egg-info only says that the project has been built.
    endings = (".dist-info", ".egg-info") if folder.name in _SITES else (".dist-info",)
    owners: dict[str, list[Distribution]] = defaultdict(list)
    for name in sorted(os.listdir(folder)):
        if name.endswith(endings):
            package = PathDistribution(folder / name)
            for top in _tops(package):
                owners[top].append(package)
    return owners


def _tops(package: Distribution) -> set[str]:
    listing = package.read_text("RECORD") or package.read_text("top_level.txt")
    return set(_TOP.findall(listing or name_of(package).replace("-", "_")))


def _rows(package: Distribution) -> list[list[str]]:
    """Return the path and the hash of each installed file. `Distribution.files` takes ten times as long."""
    return [row for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if len(row) > 1]


def _lists(package: Distribution, relative: Path) -> bool:
    return f"{relative.as_posix()}," in (package.read_text("RECORD") or "")


def _is_edited(package: Distribution, listed: dict[str, str]) -> bool:
    """Whether a Python file differs from its `listed` hash. Only those newer than the list are read."""
    root = str(package.locate_file(""))
    record = next((row[0] for row in _rows(package) if row[0].endswith(".dist-info/RECORD")), None)
    installed_ns = 0
    with suppress(OSError):
        installed_ns = os.stat(f"{root}/{record}").st_mtime_ns
    for name, expected in listed.items():
        with suppress(OSError):
            if name.endswith(".py") and os.stat(f"{root}/{name}").st_mtime_ns >= installed_ns:
                found = base64.urlsafe_b64encode(hashlib.sha256(Path(root, name).read_bytes()).digest())
                if expected != f"sha256={found.decode().rstrip('=')}":
                    return True
    return False


def _code_hash(files: Iterable[Path], root: Path) -> str:
    """Hash files and their paths from `root` to 8 digits. Line ends do not count."""
    total = hashlib.sha256()
    for name, file in sorted((file.relative_to(root).as_posix(), file) for file in files):
        with suppress(OSError):
            total.update(os.fsencode(name) + file.read_bytes().replace(b"\r\n", b"\n"))
    return total.hexdigest()[:8]
