"""Starts and ends processes, in the ways of Linux, macOS and Windows."""

import ctypes
import os
import platform
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from sparse_harness.running.processes import usage

if sys.platform != "win32":
    import resource

LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36
_TRACKER_GRACE_S = 5
_THREAD_VARIABLES = (
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "RAYON")),
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "PJRT_NPROC",  # JAX reads this one, and its older releases the next.
    "NPROC",
)
# glibc then reuses freed memory and asks for huge pages, which spares `basis-search` most of its page faults.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**26}"


def can_fork() -> bool:
    """Whether learners start as forks of a process with their libraries loaded, which is safe on Linux."""
    return LINUX and os.environ.get("SPARSE_ENVS_START") != "spawn"


def start_python(module: str, *arguments: str, stderr: int | None = None) -> subprocess.Popen[bytes]:
    """Start an interpreter with pipes for its input and output, out of reach of the terminal's Ctrl-C.

    It gets one thread for linear algebra and a fixed hash seed, so that no score depends on `--jobs`.

    Args:
        module: the module whose `main` it calls.
        arguments: its `sys.argv[1:]`.
        stderr: the descriptor for its error stream; by default this process's.
    """
    variables = {"GLIBC_TUNABLES": _MALLOC, **os.environ, **dict.fromkeys(_THREAD_VARIABLES, "1")}
    variables |= {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8:replace"}
    own_group: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        own_group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    command = [sys.executable, "-P", "-u", "-c", f"from {module} import main; main()", *arguments]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen(command, env=variables, **pipes, **own_group)


def adopt_orphans() -> None:
    """On Linux, become the parent of every descendant that loses its own, so that none can slip away."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_core_files() -> None:
    """Keep this process and its descendants from writing a core file when they crash."""
    if sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def dump_stack(process: psutil.Process) -> None:
    """Where there are signals, have `faulthandler` write where the process is, which also ends it."""
    if sys.platform != "win32":
        with suppress(psutil.Error):
            process.send_signal(signal.SIGABRT)
            process.wait(0.2)


def end_group(leader: int) -> None:
    """Kill the process group of `leader`, a process id from `start_python`. That reaches orphans too."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def end_descendants() -> None:
    """Kill and reap every process below this one, and any that they start meanwhile.

    Resource trackers go last, after they have had time to free what the others held.
    """
    deadline = time.monotonic() + _TRACKER_GRACE_S
    while descendants := usage.descendants(psutil.Process()):
        overdue_s = time.monotonic() - deadline
        if overdue_s > _TRACKER_GRACE_S:  # A process that is stuck in the kernel cannot be killed.
            return
        doomed = [process for process in descendants if overdue_s > 0 or not is_resource_tracker(process)]
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        with suppress(psutil.Error):
            for process in doomed or descendants:  # Parents come first: only our own can be reaped.
                process.wait(0.1)


def is_resource_tracker(process: psutil.Process) -> bool:
    """Whether this is a helper of `multiprocessing`, joblib or torch that frees shared memory.

    It does so, and exits, once the processes that it serves have gone. Killed, it leaves /dev/shm littered.
    """
    try:
        command = " ".join(process.cmdline())
    except psutil.Error:
        return False
    return "resource_tracker import main" in command or "torch_shm_manager" in command


def exit_with_descendants(code: int) -> NoReturn:
    """Kill every process below this one, and exit with `code` at once, from any thread."""
    end_descendants()
    os._exit(code)


def describe_exit(code: int) -> str:
    """Say how a process ended, given its exit code, which is negative for a signal."""
    if code < 0:
        return f"was killed by a signal: {signal.strsignal(-code)}"
    return f"exited with code {code}"


def ended_from_outside(code: int) -> bool:
    """Whether an exit code is of the kind that a scheduler, a shutdown or a `kill` leaves."""
    return -code in {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGHUP")}


def hardware() -> str:
    """Describe the machine without naming it."""
    listing = Path("/proc/cpuinfo").read_text() if LINUX else ""
    model = re.search(r"^model name\s*:\s*(.+)$", listing, re.MULTILINE)
    processor = model[1] if model else platform.processor() or "unknown processor"
    memory = round(psutil.virtual_memory().total / 2**30)
    return f"{processor}, {os.cpu_count()} cores, {memory} GB, {platform.system()} {platform.machine()}"
