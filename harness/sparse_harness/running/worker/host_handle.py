"""The worker's hold on the host, the process in which learners start."""

import subprocess
import threading
from contextlib import suppress

from sparse_harness.running.planning.job import Result
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import Broken, Wire

_GRACE_S = 2.0


class Host:
    """Starts a host whose output goes to the descriptor `output`. Once closed, it is of no more use.

    A process that holds no secret and has no thread yet may be forked, which saves loading NumPy again.
    """

    def __init__(self, preload: tuple[str, ...], output: int, *, may_fork_this_process: bool = False) -> None:
        self.preload, self.closed = preload, False
        arguments = ["fork", *preload] if system.can_fork() else ["spawn"]
        start = system.ForkedPython if may_fork_this_process and system.can_fork() else system.start_python
        self._process = start("sparse_harness.running.host.main", *arguments, stderr=output)
        assert self._process.stdin is not None and self._process.stdout is not None
        system.widen_pipe(self._process.stdin)
        self.wire = Wire(self._process.stdout, self._process.stdin)
        self._pid: int | None = None

    def await_ready(self) -> int:
        """Return the id of the process that waits for the next run."""
        if self._pid is None:
            message = self.wire.receive()
            if message.kind != "ready":
                raise Broken
            self._pid = int(message.fields["pid"])
        return self._pid

    def dismiss(self) -> None:
        """Tell the learner's process to go, and do not wait for it."""
        if self._pid is not None:
            self._pid = None
            with suppress(Broken):
                self.wire.send("end")

    def end_run(self) -> None:
        """See the learner's process off. A host that is fit for another run answers with a fresh fork."""
        # Whatever the learner does on its way out, its result stands and the wait is short.
        timer = threading.Timer(_GRACE_S, system.end_descendants)
        timer.start()
        try:
            self.dismiss()
            self.await_ready()
        except Broken:
            self.close()
        finally:
            timer.cancel()
            timer.join()

    def crash(self) -> Result:
        """Close a host whose wire has broken, and say how the learner's process ended."""
        try:
            code = self._process.wait(_GRACE_S)
            error = f"The learner's process {system.describe_exit(code)}."
        except subprocess.TimeoutExpired:
            code, error = 0, "The learner's process broke its connection to the harness."
        self.close()
        return Result(status="crashed", error=error, interrupted=system.ended_from_outside(code))

    def close(self) -> None:
        """Kill the host, and every other process below this one."""
        if not self.closed:
            self.closed = True
            system.end_group(self._process.pid)
            system.end_descendants()
            for pipe in (self.wire.reader, self.wire.writer):
                with suppress(OSError):
                    pipe.close()
            self._process.wait()
