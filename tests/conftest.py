import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Before NumPy loads: the matrices are small, and test workers would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure():
    """Keep every test off the real host of the recordings."""
    from sparse_harness.tasks import real_recordings as source_files

    # Subprocesses inherit the variable, and nothing is downloaded while it is set, even to an absent folder.
    beside = SHARED_DATA / "sources"
    os.environ["SPARSE_ENVS_DATA"] = str(beside if beside.is_dir() else source_files.data_folder())
    # A test that unsets it must bring its own server.
    source_files.HOST = "no-host-in-tests:"


@pytest.fixture
def real_sources():
    """The folder of the real suite's three source files. Without them the test is skipped."""
    from sparse_harness.tasks.real_recordings import SOURCE_FILES

    place = Path(os.environ["SPARSE_ENVS_DATA"])
    if not all((place / file.name).is_file() for file in SOURCE_FILES):
        pytest.skip("the real suite's source files are absent")
    return place


@pytest.fixture
def needs_tasks(request):
    """Return a function that skips the test if any of the named shipped tasks lacks its recording."""
    from sparse_harness.tracks.suites import find_task

    def need(*names):
        if any(find_task(name).recording for name in names):
            request.getfixturevalue("real_sources")

    return need


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory, outside the checkout."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(folder):
    """Run the command line in a process of its own, in `folder`."""

    def run(*arguments, **options):
        command = [sys.executable, "-P", "-m", "sparse_harness", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait


@pytest.fixture
def results():
    """Reduce records to what must repeat exactly."""
    measured = {"wall_time_s", "cpu_time_s", "peak_memory_mb"}
    return lambda records: [r.model_dump(exclude=measured) for r in sorted(records, key=lambda r: r.run)]


@pytest.fixture
def whole_recordings():
    """The folder of go2.csv, tclab_prbs.csv and tclab_2022.csv: the real suite's sources, as tables."""
    if not (SHARED_DATA / "go2.csv").is_file():
        pytest.skip("the whole recordings are absent")
    return SHARED_DATA
