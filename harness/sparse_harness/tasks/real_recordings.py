"""The `real` suite's recordings: other people's files, fetched on first use and cut into steps.

The tasks are released, so every bit of the cut is fixed. It therefore shares no code with the reader of
users' logs, and its only arithmetic is a sum in a fixed order and one division.
"""

import hashlib
import io
import os
import pickle
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from sparse_envs.arrays import Array
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.tasks.recordings import RecordedSteps

DATA_VARIABLE = "SPARSE_ENVS_DATA"
HOST = "https://raw.githubusercontent.com"
# To connect, and then between two pieces. Behind a firewall each of the host's addresses takes the first.
TIMEOUTS_S = (3.1, 15)
_N_GO2_ROWS = 9600
_TEMPERATURES = ("temperature_1", "temperature_2")
_HEATERS = ("heater_1", "heater_2")
_KNEES = (2, 5, 8, 11)
_LEG = (0, 1, 2)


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


class ArrayUnpickler(pickle.Unpickler):
    """Builds plain values and NumPy's arrays of numbers, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        """Return one of the two callables that an array needs, or raise `UnpicklingError`."""
        if (module, name) == ("numpy", "dtype"):
            return np.dtype
        if (module, name) == ("numpy.core.numeric", "_frombuffer"):  # NumPy 2 has deprecated that module.
            return lambda buffer, dtype, shape, order: np.frombuffer(buffer, dtype).reshape(
                shape, order=order
            )
        raise pickle.UnpicklingError(f"The pickle names {module}.{name}, and may hold only arrays.")


def _go2_columns(content: bytes) -> dict[str, Array]:
    header, *rows = content.decode("ascii").splitlines()
    # Python's `float` rounds correctly on every machine.
    table = np.array([list(map(float, row.split(","))) for row in rows[:_N_GO2_ROWS]])
    return dict(zip(header.split(","), table.T, strict=True))


def _prbs_columns(content: bytes) -> dict[str, Array]:
    log = ArrayUnpickler(io.BytesIO(content)).load()
    return dict(zip(_TEMPERATURES + _HEATERS, [*log["y"], *log["u"]], strict=True))


def _2022_columns(content: bytes) -> dict[str, Array]:
    from scipy.io import loadmat

    log = loadmat(io.BytesIO(content), variable_names=["data"], simplify_cells=True)["data"]
    return dict(zip(_TEMPERATURES + _HEATERS, [*log["ydat"].T, *log["udat"].T], strict=True))


_READERS = {GO2: _go2_columns, TCLAB_PRBS: _prbs_columns, TCLAB_2022: _2022_columns}


class Cut(NamedTuple):
    """The columns and the rows of a file that make a task's steps.

    Attributes:
        every: the rows that a step spans. Its input is the mean over them.
        delay: how many rows earlier that mean is taken.
    """

    file: SourceFile
    latents: Sequence[str]
    inputs: Sequence[str]
    every: int
    delay: int = 0

    def steps(self) -> Transitions:
        """Return the steps, or raise `UsageError` if the file is not to be had."""
        columns = _READERS[self.file](checked_bytes(self.file))
        states = np.column_stack([columns[name] for name in self.latents])
        inputs = np.column_stack([columns[name] for name in self.inputs])
        starts = np.arange(self.delay, len(states) - self.every, self.every)
        spans = inputs[starts[:, None] - self.delay + np.arange(self.every)]
        # Unlike `sum`, `cumsum` adds in order on any processor.
        means = spans.cumsum(axis=1)[:, -1] / self.every
        return Transitions(
            states[starts],
            means,
            states[starts + self.every],
            observation_names=self.latents,
            input_names=self.inputs,
        )


class FetchedSteps(RecordedSteps):
    """Steps whose number and hash are pinned, so that only reading `latents` needs their file."""

    def __init__(self, cut: Cut, n_steps: int, pinned_hash: str) -> None:
        self.cut = cut
        self.n_steps = n_steps
        self.hash = pinned_hash
        self.sensors = None

    @cached_property
    def latents(self) -> Transitions:  # type: ignore[override]
        """The steps. The first use may download their file, or raise `UsageError`."""
        steps = self.cut.steps()
        if (found := RecordedSteps(steps).hash) != self.hash:
            raise UsageError(
                f"The steps cut from {self.cut.file.name} have the hash {found}, and the released ones "
                f"{self.hash}. Please report this, with your versions of NumPy and SciPy."
            )
        return steps

    def is_at_hand(self) -> bool:
        """Whether the file is in the data folder already."""
        return self.cut.file.stored() is not None

    def __reduce__(self) -> tuple[Callable[[Transitions], RecordedSteps], tuple[Transitions]]:
        """Travel as the steps themselves, so that no worker looks for the file."""
        return RecordedSteps, (self.latents,)


def _joints(numbers: Sequence[int], quantities: Sequence[str], *, every: int, delay: int = 0) -> Cut:
    latents = [f"{quantity}{number}" for quantity in quantities for number in numbers]
    return Cut(GO2, latents, [f"jpos{number}_des" for number in numbers], every, delay)


REAL_STEPS = {
    "go2-knees": FetchedSteps(_joints(_KNEES, ["jpos"], every=8, delay=4), 1199, "72317a3d355c7a59"),
    "go2-knees-8": FetchedSteps(_joints(_KNEES, ["jpos", "jvel"], every=4), 2399, "e10aa25a37037c60"),
    "go2-leg": FetchedSteps(_joints(_LEG, ["jpos", "jvel"], every=4), 2399, "b9d9ef2b199b3f4b"),
    "tclab-prbs": FetchedSteps(Cut(TCLAB_PRBS, _TEMPERATURES, _HEATERS, 60), 84, "d136e61c179be97f"),
    "tclab-2022": FetchedSteps(Cut(TCLAB_2022, _TEMPERATURES, _HEATERS, 60), 118, "07ac03d2e828dbd8"),
}
