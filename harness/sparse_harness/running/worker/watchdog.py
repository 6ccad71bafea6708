"""Holds a learner's processes to their time and memory limits, from outside."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from sparse_harness.records.record import Status
from sparse_harness.running.job import STARVED
from sparse_harness.running.processes import system, usage

# The learner's own process is measured at each poll. Searching for the others takes longer.
_POLL_S = 0.01
_POLLS_PER_SEARCH = 10
# The share of its time that a run must have spent waiting for a core, to count as starved.
_STARVED_SHARE = 0.4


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
        self.memory_limit_mb = memory_limit_mb
        self._family = {self._process}
        self._cpu_before_s = usage.cpu_time_s(self._process)
        self._queued_before_s = self._queued_time_s()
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
        if self.breach is None:
            self._measure_family()
            self.breach = self._find_breach()

    def kill(self) -> None:
        """Kill the learner's processes that were ever seen, for systems that lose track of orphans."""
        for process in self._family:
            if not system.is_resource_tracker(process):
                with suppress(psutil.Error):
                    process.kill()

    def _watch(self) -> None:
        n_polls = 0
        while not self._done.wait(_POLL_S):
            n_polls += 1
            with suppress(psutil.Error):
                self._note_memory(usage.memory_bytes(self._process))
            if n_polls % _POLLS_PER_SEARCH == 0 or self._find_breach():
                self._find_family()
                self._measure_family()
                self.breach = self._find_breach()
            if self.breach is not None:
                system.dump_stack(self._process)
                self.kill()
                return

    def _find_family(self) -> None:
        # All below the host: on Linux that includes the processes whose parents have gone.
        for child in usage.children(psutil.Process()):
            self._family.update(usage.descendants(child))

    def _measure_family(self) -> None:
        memory = {}
        cpu_time_s = -self._cpu_before_s
        for process in self._family:
            with suppress(psutil.Error):
                cpu_time_s += usage.cpu_time_s(process)
                memory[process] = usage.memory_bytes(process)
        self._family = {self._process, *memory}
        if len(memory) > 1 and sum(memory.values()) > self.peak_memory_mb * 2**20:
            for process in memory:  # Forks share pages, which must count once.
                with suppress(psutil.Error):
                    memory[process] = usage.unshared_bytes(process)
        self.cpu_time_s = max(self.cpu_time_s, cpu_time_s)
        self._note_memory(sum(memory.values()))

    def _note_memory(self, n_bytes: int) -> None:
        self.peak_memory_mb = max(self.peak_memory_mb, n_bytes / 2**20)

    def _find_breach(self) -> Breach | None:
        if self.peak_memory_mb > self.memory_limit_mb:
            return Breach("memory", f"The learner went past the limit of {self.memory_limit_mb:,} MB.")
        with self._lock:
            spent_s = self.wall_time_s + (0.0 if self._since is None else time.monotonic() - self._since)
        if spent_s <= self._time_limit_s:
            return None
        error = f"The learner ran past the limit of {self._time_limit_s:g} s."
        queued_s = self._queued_time_s() - self._queued_before_s
        # A learner that sleeps does not queue for a core, and one that crowds itself out uses much CPU.
        if queued_s > _STARVED_SHARE * spent_s and self.cpu_time_s < (1 - _STARVED_SHARE) * spent_s:
            error += f" {STARVED}"
        return Breach("timeout", error)

    def _queued_time_s(self) -> float:
        """Return how long the learner has waited for a core, or this process, which serves its steps."""
        own_s = usage.queued_time_s(os.getpid(), main_thread_only=True)
        return own_s + sum(usage.queued_time_s(process.pid) for process in self._family)
