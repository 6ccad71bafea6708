"""Packs the leaderboards' records into the wheel, for `report --published`."""

import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ARCHIVE = "sparse_harness/reporting/published.zip"


class PublishedRecords(BuildHookInterface):
    """Makes the archive anew for each wheel. An editable install reads leaderboards/ itself."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version != "editable":
            archive = Path(self._scratch.name, "published.zip")
            pack(Path(self.root, "leaderboards"), archive)
            build_data["force_include"][str(archive)] = ARCHIVE

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def pack(leaderboards: Path, archive: Path) -> None:
    """Write every entry's records, less the value track's curves, which are large and in no report."""
    with zipfile.ZipFile(archive, "w") as packed:
        for file in sorted(leaderboards.glob("*/*/records.jsonl")):
            records = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
            lines = (json.dumps({k: v for k, v in each.items() if k != "curve"}) + "\n" for each in records)
            # A ZipInfo has a fixed date, so that the same records give the same wheel.
            member = zipfile.ZipInfo(file.relative_to(leaderboards).as_posix())
            # Python can be built without lzma or bz2, but pip itself needs zlib.
            packed.writestr(member, "".join(lines), zipfile.ZIP_DEFLATED, 9)
