"""The host: the process in which learners start. It never holds a world.

Where forking is safe, it loads the slow libraries once and forks for each run. The forks use its pipes in
turn. A run that does not end cleanly may leave half a message in them, so the host then exits as that run
did, and the worker starts another. Elsewhere the host does one run itself.
"""

import importlib
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from sparse_harness.running.host import child
from sparse_harness.running.learners.packages import owner
from sparse_harness.running.learners.watching import Watch
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import ConnectionLost, Wire, take_standard_streams

# An exit code that a learner's own `os._exit` is unlikely to use.
_CLEAN_EXIT = 86
_POLL_S = 0.25


def main() -> None:
    """Serve runs. The arguments are the worker's id, `fork` or `spawn`, and the libraries to load first."""
    # The worker need not be the parent: in a venv on Windows, a launcher stands between them.
    worker_id, mode, *preload = sys.argv[1:]
    wire = Wire(*take_standard_streams())
    worker = psutil.Process(int(worker_id))
    system.forbid_core_files()
    watch = Watch()
    if mode == "spawn":
        threading.Thread(target=_exit_after, args=(worker,), daemon=True).start()
        _run(wire, watch)
    for name in preload:
        with suppress(Exception):  # The learner's own import will report it.
            importlib.import_module(name)
    if "torch" in sys.modules:
        with suppress(Exception):
            importlib.import_module("torch._dynamo")  # The optimisers import it, which takes seconds.
    watch.note_modules()
    owner(Path(psutil.__file__))  # Indexes the installed packages once, which each fork would do again.
    system.adopt_orphans()
    while (code := _run_in_fork(wire, watch, worker)) == _CLEAN_EXIT:
        pass
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _run_in_fork(wire: Wire, watch: Watch, worker: psutil.Process) -> int:
    """Do one run in a fork, kill all that it leaves running, and return its exit code."""
    pid = os.fork()
    if pid == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        os.setpgid(0, 0)  # A learner that signals its own group must not hit this process.
        _run(wire, watch)
    # A timer checks that the worker is alive, since a process that forks must have no threads.
    signal.signal(signal.SIGALRM, lambda *_: _is_alive(worker) or system.exit_with_descendants(1))
    signal.setitimer(signal.ITIMER_REAL, _POLL_S, _POLL_S)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(ChildProcessError):  # Raised when nothing is left, which saves a scan of all processes.
        os.waitpid(-1, os.WNOHANG)
        system.end_descendants()
    return code


def _run(wire: Wire, watch: Watch) -> NoReturn:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _disconnect(wire))
    code = 1
    try:
        with suppress(ConnectionLost):
            child.serve_run(wire, watch)
            code = _CLEAN_EXIT
    finally:
        os._exit(code)  # Whatever threads the learner left running.


def _disconnect(wire: Wire) -> None:
    """Keep a learner's forks off the pipes, so that the worker sees them close when the learner dies."""
    with open(os.devnull, "r+b") as nothing:
        for pipe in (wire.reader, wire.writer):
            with suppress(OSError):
                os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)


def _is_alive(worker: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE
    return False


def _exit_after(worker: psutil.Process) -> None:
    while _is_alive(worker):
        time.sleep(_POLL_S)
    system.exit_with_descendants(1)
