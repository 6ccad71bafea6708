"""Starts and stops the host, the process in which learners start, and keeps what they print."""

import os
import queue
import secrets
import subprocess
import threading
from contextlib import suppress

from sparse_harness.running.job import Result
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import ConnectionLost, Wire

_GRACE_S = 2.0
KEPT_BYTES = 256 * 1024


class Host:
    """Starts a host process. Once closed, it is of no more use.

    Args:
        preload: the libraries that it imports before it forks any run.
        output: the descriptor that gets all that it and its runs print.

    Attributes:
        wire: the connection to the process of the current run.
    """

    def __init__(self, preload: tuple[str, ...], output: int) -> None:
        self.preload = preload
        self.closed = False
        arguments = [str(os.getpid()), *(["fork", *preload] if system.can_fork() else ["spawn"])]
        self._process = system.start_python("sparse_harness.running.host.main", *arguments, stderr=output)
        assert self._process.stdin is not None and self._process.stdout is not None
        self.wire = Wire(self._process.stdout, self._process.stdin)
        self._pid: int | None = None

    def await_ready(self) -> int:
        """Return the id of the process that waits for the next run.

        Raises:
            ConnectionLost: if the host has gone.
        """
        if self._pid is None:
            message = self.wire.receive()
            if message.kind != "ready":
                raise ConnectionLost
            self._pid = int(message.fields["pid"])
        return self._pid

    def end_run(self) -> None:
        """Tell the learner's process to exit, and wait for it. Close the host unless it can do more runs."""
        # Whatever the learner does as it exits, its result stands and the wait is short.
        timer = threading.Timer(_GRACE_S, system.end_descendants)
        timer.start()
        self._pid = None
        try:
            self.wire.send("end")
            self.await_ready()
        except ConnectionLost:
            self.close()
        finally:
            timer.cancel()
            timer.join()

    def close_after_crash(self) -> Result:
        """Close a host whose connection is lost, and return a result that says how the run ended."""
        try:
            code = self._process.wait(_GRACE_S)
            error = f"The learner's process {system.describe_exit(code)}."
        except subprocess.TimeoutExpired:
            code = 0
            error = "The learner's process broke its connection to the harness."
        self.close()
        return Result(status="crashed", error=error, interrupted=system.ended_from_outside(code))

    def close(self) -> None:
        """Kill the host, and every other process below this one."""
        if not self.closed:
            self.closed = True
            system.end_descendants()
            system.end_group(self._process.pid)
            for pipe in (self.wire.reader, self.wire.writer):
                with suppress(OSError):
                    pipe.close()
            self._process.wait()


class Output:
    """A pipe that is always being read. Of long output it keeps the first and the last `KEPT_BYTES`.

    Attributes:
        descriptor: the end to write to.
    """

    def __init__(self) -> None:
        self._reader, self.descriptor = os.pipe()
        self._marker = secrets.token_bytes(16)
        self._taken: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._drain, daemon=True).start()

    def take(self) -> bytes:
        """Return all that has been written since the last call."""
        os.write(self.descriptor, self._marker)  # Once it has been read, so has all that came before it.
        return self._taken.get()

    def _drain(self) -> None:
        kept = bytearray()
        n_dropped = 0
        while chunk := os.read(self._reader, 65536):
            kept += chunk
            end = kept.find(self._marker, max(len(kept) - len(chunk) - len(self._marker), 0))
            if end >= 0:
                gap = f"\n[... {n_dropped:,} bytes left out ...]\n".encode() if n_dropped else b""
                text = bytes(kept[:end])
                self._taken.put(text[:KEPT_BYTES] + gap + text[KEPT_BYTES:])
                kept.clear()
                n_dropped = 0
            elif (excess := len(kept) - 2 * KEPT_BYTES) > 0:
                del kept[KEPT_BYTES : KEPT_BYTES + excess]
                n_dropped += excess
