"""Spreads jobs over a Dask cluster. Each runs below its Dask worker, which no learner can then crash."""

import queue
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from sparse_harness.errors import UsageError
from sparse_harness.running.job import Job, Result
from sparse_harness.running.learners.loading import missing_extra
from sparse_harness.running.learners.packages import own_version
from sparse_harness.running.workers import Worker

CONNECT_S = 10
_IN_FLIGHT = 1024
# After this long without a finished job, the scheduler is asked whether it has any worker.
_QUIET_S = 2
# On a Dask worker, the worker processes that are between jobs.
_idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()


def run_on_cluster(jobs: Iterator[Job], keep: Callable[[Job, Result], None], address: str) -> None:
    """Do all the jobs. Dask hands those of a lost worker to another, where they give the same scores.

    While the cluster has no worker this warns and waits, since workers may still be in a batch queue.

    Args:
        jobs: are submitted in order.
        keep: gets each job as it finishes, one at a time.
        address: that of the scheduler.

    Raises:
        UsageError: if Dask is not installed, the scheduler is lost, the cluster cannot do a job, or a worker
            or `keep` raises it.
    """
    version = own_version()
    with _connect(address) as client:
        submitted: dict[str, Job] = {}
        finished = queue.SimpleQueue[Any]()
        while True:
            with _needing_scheduler(address):
                for job in islice(jobs, _IN_FLIGHT - len(submitted)):
                    future = client.submit(_run, job, version, pure=False)
                    future.add_done_callback(finished.put)
                    submitted[future.key] = job
                if not submitted:
                    break
                future = _next_finished(client, finished, address)
                result = _result(future)
            keep(submitted.pop(future.key), result)
            future.release()
        with suppress(Exception):  # Every run is kept by now, and idle processes also exit by themselves.
            client.run(_close_idle, on_error="ignore")


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise missing_extra("--cluster", "distributed") from None
    try:
        return distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`."
        ) from None


@contextmanager
def _needing_scheduler(address: str) -> Iterator[None]:
    """Give one message for the many errors that Dask raises once its scheduler has gone."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"The connection to the Dask scheduler at {address} was lost ({type(error).__name__}). The "
            "finished runs are kept. Start the scheduler again, and repeat the command."
        ) from None


def _next_finished(client: Any, finished: queue.SimpleQueue[Any], address: str) -> Any:
    while True:
        with suppress(queue.Empty):
            return finished.get(timeout=_QUIET_S)
        try:
            if not client.nthreads(callback_timeout=3 * CONNECT_S):
                warnings.warn(
                    f"The Dask cluster has no worker. Waiting for one, such as `dask worker {address}`.",
                    stacklevel=1,
                )
        except TimeoutError:
            warnings.warn(f"The Dask scheduler at {address} does not answer. Waiting for it.", stacklevel=1)


def _result(future: Any) -> Result:
    if future.status != "error":
        return future.result()
    error = future.exception()
    if isinstance(error, UsageError):
        raise UsageError(str(error))
    raise UsageError(
        f"The cluster could not do a run ({type(error).__name__}: {error}). The finished runs are kept. "
        "Check that every worker has this commit of sparse-envs and stays alive, and repeat the command."
    )


def _run(job: Job, version: str) -> Result:
    if (here := own_version()) != version:
        raise UsageError(f"A worker has sparse-envs {here}, not {version}. Install the same commit on all.")
    try:
        worker = _idle.get_nowait()
    except queue.Empty:
        worker = Worker()
    try:
        return worker.run(job)
    finally:
        _idle.put(worker)


def _close_idle() -> None:
    with suppress(queue.Empty):
        while True:
            _idle.get_nowait().close()
