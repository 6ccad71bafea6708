"""Starts, uses and stops workers, the processes that do jobs, and spreads jobs over those of this machine."""

import pickle
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress

from sparse_harness.errors import UsageError
from sparse_harness.running.job import Job, Result
from sparse_harness.running.processes import system

# A scheduler ends a job's processes one by one. A second try that began at once would be caught too.
_PAUSE_BEFORE_RETRY_S = 2


class Worker:
    """The handle of a worker process, which starts when it is needed and dies with this one."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def run(self, job: Job) -> Result:
        """Do a job. One that a signal ended gets a second try, with the same seeds.

        Raises:
            UsageError: for a fault that later jobs would meet too, such as a learner that cannot be loaded.
            InterruptedError: if `close` was called before the job was done.
        """
        result = self._try(job)
        if not result.interrupted:
            return result
        self._closed.wait(_PAUSE_BEFORE_RETRY_S)
        return self._try(job)

    def close(self) -> None:
        """End the process, and any run that it is in. Safe to call from another thread."""
        with self._lock:
            self._closed.set()
        if self._process is not None:
            _end(self._process)

    def _try(self, job: Job) -> Result:
        with self._lock:
            if self._closed.is_set():
                raise InterruptedError
            if self._process is None or self._process.poll() is not None:
                self._process = system.start_python("sparse_harness.running.worker.main")
            process = self._process
        assert process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            reply = None
        if self._closed.is_set():  # Closing kills the learner, which the worker may report as a crash.
            raise InterruptedError
        if reply is None:
            error = f"The process that held the world {system.describe_exit(_end(process))}."
            return Result(status="crashed", error=error, interrupted=True)
        if isinstance(reply, UsageError):
            raise reply
        return reply


def run_locally(jobs: Iterator[Job], keep: Callable[[Job, Result], None], n_workers: int) -> None:
    """Do all the jobs. The first error, or Ctrl-C, ends the workers and is raised.

    Args:
        jobs: are taken in order.
        keep: gets each job as it finishes, one at a time, on a thread that Ctrl-C does not interrupt.
        n_workers: how many jobs run at once.

    Raises:
        UsageError: from `Worker.run`, or from `keep`.
    """
    lock = threading.Lock()
    workers = [Worker() for _ in range(n_workers)]

    def drive(worker: Worker) -> None:
        while True:
            with lock:
                job = next(jobs, None)
            if job is None:
                return worker.close()
            result = worker.run(job)
            with lock:
                keep(job, result)

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            waiting = {pool.submit(drive, worker) for worker in workers}
            while waiting:  # In short waits, which Ctrl-C can break on Windows too.
                done, waiting = wait(waiting, timeout=0.5, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            for worker in workers:
                worker.close()


def _end(process: subprocess.Popen[bytes]) -> int:
    assert process.stdin is not None and process.stdout is not None
    with suppress(OSError):
        process.stdin.close()
    code = process.wait()
    process.stdout.close()
    return code
