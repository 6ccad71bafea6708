"""Spreads jobs over worker processes on this machine."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from sparse_harness.running.dispatch.worker_handle import Worker
from sparse_harness.running.planning.job import Job, Result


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
