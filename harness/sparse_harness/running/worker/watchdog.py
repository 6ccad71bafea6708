"""Holds a learner's processes to their time and memory limits, from outside."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from sparse_harness.records import Status
from sparse_harness.running.processes import system

_POLL_S = 0.1


class Breach(NamedTuple):
    """The `status` and the `error` of a run that has passed a limit."""

    status: Status
    error: str


class Watchdog:
    """Watches one run from a thread, and kills its processes if they pass a limit.

    Args:
        pid: the learner's process. Those that it starts are watched too.
        time_limit_s: on the time spent inside `clock`.
        memory_limit_mb: on all the processes together.

    Attributes:
        breach: None until a limit has been passed.
        wall_time_s, cpu_time_s, peak_memory_mb: what the learner has used; final after `stop`.

    Raises:
        psutil.Error: if the process has gone.
    """

    def __init__(self, pid: int, time_limit_s: float, memory_limit_mb: int) -> None:
        self.breach: Breach | None = None
        self.wall_time_s = 0.0
        self.cpu_time_s = 0.0
        self.peak_memory_mb = 0.0
        self._process = psutil.Process(pid)
        self._time_limit_s = time_limit_s
        self._memory_limit_mb = memory_limit_mb
        self._cpu_before = sum(self._process.cpu_times()[:4])
        self._family = {self._process}
        self._since: float | None = None
        self._done = threading.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    @contextmanager
    def clock(self) -> Iterator[None]:
        """Count this time as the learner's. The harness's own scoring is not."""
        self._since = since = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self.wall_time_s += time.monotonic() - since
                self._since = None

    def stop(self) -> None:
        """Take the last measurements."""
        self._done.set()
        self._thread.join()
        self.breach = self.breach or self._check()

    def kill(self) -> None:
        """Kill every process of the learner's that was ever seen, for systems that lose track of orphans."""
        for process in self._family:
            with suppress(psutil.Error):
                process.kill()

    def _watch(self) -> None:
        while not self._done.wait(_POLL_S):
            # All below the host: on Linux that includes the processes whose parents have gone.
            for host in psutil.Process().children():
                with suppress(psutil.Error):
                    self._family.update(host.children(recursive=True))
            self.breach = self._check()
            if self.breach is not None:
                system.dump_stack(self._process)
                self.kill()
                return

    def _check(self) -> Breach | None:
        resident = {}
        cpu = -self._cpu_before
        for process in self._family:
            with suppress(psutil.Error):
                resident[process] = process.memory_info().rss
                cpu += sum(process.cpu_times()[:4])
        self._family = {self._process, *resident}
        if len(resident) > 1 and sum(resident.values()) > self.peak_memory_mb * 2**20:
            for process in resident:
                with suppress(psutil.Error):
                    resident[process] = system.unshared_bytes(process)
        self.cpu_time_s = max(self.cpu_time_s, cpu)
        self.peak_memory_mb = max(self.peak_memory_mb, sum(resident.values()) / 2**20)
        if self.peak_memory_mb > self._memory_limit_mb:
            return Breach("memory", f"The learner went past the limit of {self._memory_limit_mb:,} MB.")
        with self._lock:
            spent = self.wall_time_s + (0.0 if self._since is None else time.monotonic() - self._since)
        if spent > self._time_limit_s:
            return Breach("timeout", f"The learner ran past the limit of {self._time_limit_s:g} s.")
        return None
