"""The process in which learners start. It is clean of every world, and is either a run or the parent of runs.

Where forking is safe it loads the slow libraries once, and forks for each run. The forks use its pipes in
turn, so after any run that does not end cleanly it goes too, in the same way, and the harness starts another.
"""

import importlib
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import psutil

from sparse_harness.running.host import child
from sparse_harness.running.learners import finding as _finding  # noqa: F401  Each run unpickles a Learner.
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import Broken, Wire, take_standard_streams

_CLEAN_EXIT = 86


def main() -> None:
    mode, *preload = sys.argv[1:]
    wire, harness = Wire(*take_standard_streams()), psutil.Process(os.getppid())
    system.forbid_core_files()
    if mode == "spawn":
        system.finish_imports()
        threading.Thread(target=_follow, args=(harness,), daemon=True).start()
        _run(wire)
    # `Transitions` and torch's optimisers import these on first use, which each fork would repeat.
    for name in [*preload, "numpy.ma", *["torch._dynamo"] * ("torch" in preload)]:
        with suppress(Exception):  # The learner's own import will report it.
            importlib.import_module(name)
    system.finish_imports()
    system.adopt_orphans()
    while (code := _fork(wire, harness)) == _CLEAN_EXIT:
        pass
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _fork(wire: Wire, harness: psutil.Process) -> int:
    pid = os.fork()
    if pid == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        os.setpgid(0, 0)  # A learner that signals its own group must not hit this process.
        _run(wire)
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == harness.pid or _leave())
    signal.setitimer(signal.ITIMER_REAL, 0.25, 0.25)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(ChildProcessError):  # Raised when nothing is left, which saves a scan of all processes.
        os.waitpid(-1, os.WNOHANG)
        system.end_descendants()
    return code


def _run(wire: Wire) -> NoReturn:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _let_go(wire))
    code = 1
    try:
        with suppress(Broken):
            child.serve_run(wire)
            code = _CLEAN_EXIT
    finally:
        os._exit(code)  # Whatever threads the learner left running.


def _let_go(wire: Wire) -> None:
    """Keep a learner's forks off the pipes, so that the harness sees them close when the learner dies."""
    with open(os.devnull, "r+b") as nothing:
        for pipe in (wire.reader, wire.writer):
            with suppress(OSError):
                os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)


def _follow(harness: psutil.Process) -> None:
    harness.wait()
    _leave()


def _leave() -> NoReturn:
    system.end_descendants()
    os._exit(1)
