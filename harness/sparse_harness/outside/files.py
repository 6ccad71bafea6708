"""An export on disk: a manifest, and a folder for each run. Nothing in it tells the truth or the key."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from sparse_harness.errors import UsageError
from sparse_harness.records.results_file import slug
from sparse_harness.text import digest

MANIFEST = "export.json"
FACTS = "problem.json"
TRAIN = "train.npz"
TEST = "test.npz"
FEATURES = "features.npy"


class Manifest(BaseModel):
    """What was exported.

    Attributes:
        suite: as the command named it: a shipped one, the path of a file, or None for single tasks.
        tasks: the hash of each, by name.
        key_hash: from `key_hash`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    schema_version: Literal[1] = 1
    suite: str | None
    tasks: dict[str, str]
    worlds: int
    key_hash: str


def key_hash(key: str) -> str:
    """Return what stands for a key in a manifest."""
    return digest("export", key)


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of the export in `folder`, or raise `UsageError`."""
    path = folder / MANIFEST
    if not path.is_file():
        raise UsageError(f"{folder} has no {MANIFEST}. Name the folder that `sparse-envs export` wrote.")
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UsageError(
            f"{path} is damaged, or from a later release ({error.errors()[0]['msg']}). Export again."
        ) from None


def run_folder(folder: Path, task: str, world: int) -> Path:
    """Return where the files of one world of a task lie."""
    return folder / f"{slug(task)}-w{world}"
