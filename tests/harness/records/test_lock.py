"""One command at a time writes a results file, also where the file system has no `flock`."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import UsageError
from sparse_harness.records import lock

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.filterwarnings("ignore:The file system")
OUT = Path("r.jsonl")
# Holds the lock as a command on another machine would, until it is killed.
OTHER_NODE = """
import errno, fcntl, os, pathlib, socket, time
def flock(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
fcntl.flock = flock
socket.gethostname = lambda: "another-node"
from sparse_harness.records import lock
lock.LEASE_S = 2.0
with lock.locked(pathlib.Path("r.jsonl")):
    print("held", flush=True)
    time.sleep(300)
"""


@pytest.fixture
def flock_fails(folder, monkeypatch):
    def fail_with(number):
        def flock(*_):
            raise OSError(number, os.strerror(number))

        monkeypatch.setattr(fcntl, "flock", flock)

    monkeypatch.setattr(lock, "LEASE_S", 2.0)
    Path("r.jsonl.runs").mkdir()
    return fail_with


@pytest.mark.slow
def test_a_command_on_another_node_keeps_the_file_until_it_is_killed(flock_fails):
    flock_fails(errno.ENOSYS)
    with subprocess.Popen([sys.executable, "-c", OTHER_NODE], stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"held\n"
            with pytest.raises(UsageError, match="Another command is writing"), lock.locked(OUT):
                pass
        finally:
            other.kill()
    with pytest.warns(UserWarning, match="Waiting 2 s"), lock.locked(OUT) as check_held:
        check_held()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_lease_is_taken_and_given_back(flock_fails, number):
    flock_fails(number)
    with lock.locked(OUT):
        assert Path("r.jsonl.runs/lease").exists()
    assert not Path("r.jsonl.runs/lease").exists()


def test_a_command_that_has_lost_its_lease_writes_no_more(flock_fails, wait_until):
    flock_fails(errno.ENOSYS)
    with lock.locked(OUT) as check_held:
        Path("r.jsonl.runs/lease").unlink()
        with pytest.raises(UsageError, match="lost its lock"):
            wait_until(check_held)


def test_another_lock_error_is_named(flock_fails):
    flock_fails(errno.EIO)
    with (
        pytest.raises(UsageError, match=r"Cannot lock r\.jsonl: Input/output error.*--out"),
        lock.locked(OUT),
    ):
        pass
