"""Remembers where a results file's extra sources lie, so that an edit is noticed before any run."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sparse_harness.records import runs_folder
from sparse_harness.running.learners.extra_sources import source_label
from sparse_harness.running.learners.sources import text_hash


class SourceList:
    """The paths of the files in the `extra_sources` of a results file, whose records name no folder.

    Args:
        results: the results file. The list is in the folder beside it.
        folder: the learner's, from which the paths lead.
    """

    def __init__(self, results: Path, folder: Path) -> None:
        self._file = runs_folder(results) / "sources.txt"
        self._folder = folder
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        self._paths = set(map(os.fsdecode, lines))

    def add(self, paths: Iterable[str]) -> None:
        """List those of the relative `paths` that are new, or raise `OSError`."""
        if new := set(paths) - self._paths:
            with self._file.open("ab") as file:
                file.writelines(os.fsencode(path) + b"\n" for path in sorted(new))
            self._paths |= new

    def current_hashes(self) -> dict[str, str]:
        """Return the hash that each listed file has now, by label. Those that are not here are left out."""
        hashes = {}
        for path in self._paths:
            with suppress(OSError, ValueError):
                hashes[source_label(path)] = text_hash((self._folder / path).read_bytes())
        return hashes
