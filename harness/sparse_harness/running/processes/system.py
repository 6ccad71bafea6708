"""All that the runner does differently on Linux, macOS and Windows."""

import ctypes
import gc
import os
import platform
import re
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import psutil

LINUX = sys.platform == "linux"
PIPE_BYTES = 2**19
_PR_SET_CHILD_SUBREAPER = 36
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# Page faults would take a tenth of a short run. So glibc keeps 64 MB of freed memory, and uses huge pages.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**26}"


def can_fork() -> bool:
    """Whether learners start as forks of a process with their libraries loaded, which is safe on Linux."""
    return LINUX and os.environ.get("SPARSE_ENVS_START") != "spawn"


def start_python(module: str, *arguments: str, stderr: int | None = None) -> subprocess.Popen[bytes]:
    """Run a module's `main` with pipes for its input and output, out of reach of the terminal's Ctrl-C.

    It gets one thread for linear algebra and a fixed hash seed, so that no score depends on `--jobs`.
    Garbage collection, a tenth of the time that imports take, is off until `main` calls `finish_imports`.
    """
    variables = {"GLIBC_TUNABLES": _MALLOC, **os.environ, **dict.fromkeys(_THREAD_VARIABLES, "1")}
    variables |= {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8:replace"}
    apart: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    code = f"import gc; gc.disable(); from {module} import main; main()"
    command = [sys.executable, "-P", "-u", "-c", code, *arguments]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen(command, env=variables, **pipes, **apart)


class ForkedPython:
    """Does what `start_python` does, by forking a process that it started. The fork sees all that is here."""

    def __init__(self, module: str, *arguments: str, stderr: int) -> None:
        main = import_module(module).main
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setsid()
                for standard, descriptor in enumerate((its_input, its_output, stderr)):
                    os.dup2(descriptor, standard)
                os.closerange(3, its_output + 1)  # The last to be opened has the highest number.
                sys.argv[1:] = arguments
                main()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(its_input)
        os.close(its_output)
        self.stdin, self.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        self._process = psutil.Process(self.pid)

    def wait(self, timeout: float | None = None) -> int:
        """As `Popen.wait`, which also gives 0 for a process that was reaped elsewhere."""
        try:
            return int(self._process.wait(timeout) or 0)
        except psutil.TimeoutExpired as error:
            raise subprocess.TimeoutExpired("fork", error.seconds) from None


def finish_imports() -> None:
    """Collect garbage from now on, but not among what is loaded, whose pages each fork would then copy."""
    gc.freeze()
    gc.enable()


def widen_pipe(pipe: IO[bytes]) -> None:
    """On Linux, let a pipe hold a whole piece of played steps, if the user's quota allows."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def adopt_orphans() -> None:
    """On Linux, become the parent of every descendant that loses its own, so that none can slip away."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def limit_memory(limit_mb: int) -> None:
    """On Linux, make this process's allocations fail once they add `limit_mb` to what it has now."""
    if sys.platform == "linux":
        import resource

        # RLIMIT_AS would break torch, which maps far more than it uses, and RLIMIT_RSS does nothing.
        limit = min(psutil.Process().memory_info().data + limit_mb * 2**20, 2**62)
        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def forbid_core_files() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def unshared_bytes(process: psutil.Process) -> int:
    """Return a process's memory without counting in full the pages that it shares with its forks."""
    try:
        memory = process.memory_full_info()
    except psutil.AccessDenied:
        return process.memory_info().rss
    return getattr(memory, "pss", memory.uss)


def dump_stack(process: psutil.Process) -> None:
    """Where there are signals, have `faulthandler` write where the process is, which also ends it."""
    if sys.platform != "win32":
        with suppress(psutil.Error):
            process.send_signal(signal.SIGABRT)
            process.wait(0.2)


def end_group(leader: int) -> None:
    """Kill the processes in the group of one that `start_python` started, orphaned or not."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def end_descendants() -> None:
    """Kill and reap every process below this one, and any that they start meanwhile."""
    for _ in range(100):
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        with suppress(psutil.Error):
            for process in descendants:  # Parents come first: an orphan can be reaped only once it is ours.
                process.wait(0.1)


def describe_exit(code: int) -> str:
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
