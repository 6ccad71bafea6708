"""Keeps a second command from writing a results file, on any file system."""

import errno
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from sparse_harness.errors import UsageError
from sparse_harness.records.results_file import runs_folder

LEASE_S = 10.0
# How Lustre, NFS and FUSE file systems say that they have no `flock`. 524 is Linux's own ENOTSUPP.
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524}


@contextmanager
def locked(path: Path) -> Iterator[Callable[[], None]]:
    """Hold the lock of the results file `path`, which a command that was killed does not keep.

    The system frees an `flock` by itself. A file system without those gets a lease: a file that its holder
    keeps touching, and that another command takes over once it has lain untouched for `LEASE_S`.

    Yields:
        A function to call before each write. It raises `UsageError` if the lease has been lost.

    Raises:
        UsageError: if another command holds the lock, or it cannot be taken.
    """
    folder = runs_folder(path.resolve())
    try:
        lock = _take_flock(folder / "lock") or _take_lease(folder / "lease", path)
    except Timeout:
        raise UsageError(f"Another command is writing {path}. Wait for it, or use another --out.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot lock {path}: {error.strerror or error}. Check that you can write in {folder}, or use an "
            "--out on another file system."
        ) from None

    def check_held() -> None:
        if isinstance(lock, SoftFileLease) and lock.compromise is not None:
            raise UsageError(
                f"This command has lost its lock on {path}, which another may now be writing. The finished "
                "runs are kept. Repeat the command."
            )

    try:
        yield check_held
    finally:
        lock.release()


def _take_flock(file: Path) -> BaseFileLock | None:
    """Return None where the file system has no locks."""
    lock = FileLock(file, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return None
        raise
    return lock


def _take_lease(file: Path, results: Path) -> BaseFileLock:
    lease = SoftFileLease(file, lease_duration=LEASE_S, heartbeat_interval=LEASE_S / 10, thread_local=False)
    try:
        lease.acquire(blocking=False)
    except Timeout:
        warnings.warn(
            f"The file system of {results} has no locks. Waiting {LEASE_S:g} s to see whether the command "
            "that last wrote it is still running.",
            stacklevel=1,
        )
        lease.acquire(timeout=1.5 * LEASE_S)
    return lease
