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
    """The folder of the three CSV files that docs/real.md describes."""
    place = Path(__file__).parents[2] / "shared" / "data"
    if not (place / "go2.csv").is_file():
        pytest.skip("the whole recordings are absent")
    return place
