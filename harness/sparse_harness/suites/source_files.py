"""Other people's files, from which the `real` suite is cut: where they are kept, and how they get there."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from sparse_harness.errors import UsageError
from sparse_harness.paths import user_path

DATA_VARIABLE = "SPARSE_ENVS_DATA"
HOST = "https://raw.githubusercontent.com"
# To connect, and then between two pieces. Behind a firewall each of the host's addresses takes the first.
TIMEOUTS_S = (3.1, 15)


class SourceFile(NamedTuple):
    """A file of a GitHub repository at one commit."""

    repository: str
    commit: str
    folder: str
    name: str
    sha256: str

    @property
    def url(self) -> str:
        """The address of its bytes."""
        return "/".join([HOST, self.repository, self.commit, self.folder, self.name])

    def stored(self) -> bytes | None:
        """Return its bytes from the data folder, or None unless it is there, readable and unchanged."""
        try:
            content = (data_folder() / self.name).read_bytes()
        except OSError:
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None


GO2 = SourceFile(
    "lupinjia/genesis_lr",
    "2df485d64f75245704100167f5bb4d5b562c29be",
    "resources/sysid",
    "20250617_motor_response_real_200Hz.csv",
    "0494908bd139efce1a6afed3d9bc1e6710d13c089363d995ea509baf81972826",
)
_TCLAB = "rawlings-group/mlid_2024", "9f1c939c2efb81bc57c7459404fc04dfcf36b910", "data"
TCLAB_PRBS = SourceFile(
    *_TCLAB, "tclab_prbs.pickle", "d3ab3b67bc4686b357a781aee5b67801c94d6207dfa041b5bb98a115984e82d5"
)
TCLAB_2022 = SourceFile(
    *_TCLAB,
    "tclab_kuntz_rawlings_2022.mat",
    "964ffb15c2258d5f239e8da2ce66c8b2702376d6c28034ca52113ac05d6b9b96",
)
SOURCE_FILES = (GO2, TCLAB_PRBS, TCLAB_2022)


def data_folder() -> Path:
    """Return the folder that `SPARSE_ENVS_DATA` names, or else our own in the user's cache."""
    if named := os.environ.get(DATA_VARIABLE):
        return user_path(named).absolute()
    return user_cache_path("sparse-envs")


def checked_bytes(file: SourceFile) -> bytes:
    """Return the very bytes that matched the file's hash. Only our own folder is ever written to.

    Raises:
        UsageError: if the file is absent or wrong, and may not or cannot be downloaded.
    """
    if (content := file.stored()) is not None:
        return content
    if os.environ.get(DATA_VARIABLE):
        raise _lacking(file, f"{DATA_VARIABLE} is set, so nothing is downloaded. Unset it to allow that.")
    try:
        import pooch  # type: ignore[import-untyped]
    except ImportError as error:  # It needs lzma, which some builds of Python lack.
        raise _lacking(file, f"This Python cannot download it: {error}.") from None
    downloader = pooch.HTTPDownloader(timeout=TIMEOUTS_S, chunk_size=2**16)
    try:
        # It moves a whole, checked file into place, so neither a kill nor a second command does harm.
        pooch.retrieve(file.url, f"sha256:{file.sha256}", file.name, data_folder(), downloader=downloader)
    except OSError as error:  # Those of the network are among them.
        raise _lacking(file, f"The download failed: {error}") from None
    except ValueError:
        raise _lacking(file, "The download failed: what arrived has another SHA-256.") from None
    if (content := file.stored()) is None:
        raise _lacking(file, "It changed after it was downloaded.")
    return content


def _lacking(file: SourceFile, cause: str) -> UsageError:
    """Name every file that is lacking, and not only the first, so that one trip fetches them all."""
    folder = data_folder()
    fault = "is not in"
    if os.path.exists(folder / file.name):
        fault = "has another SHA-256, or cannot be read, in"
    wanted = [file, *(other for other in SOURCE_FILES if other != file and other.stored() is None)]
    return UsageError(
        f"The real suite needs the file {file.name}, which {fault} {folder}. Fetch the following, and save "
        f"each unchanged under its own name, there or in a folder that {DATA_VARIABLE} names:\n"
        + "".join(f"  {each.url}\n    SHA-256 {each.sha256}\n" for each in wanted)
        + cause
    )
