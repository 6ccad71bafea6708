"""Spreads jobs over a Dask cluster. Each runs below its Dask worker, which no learner can then crash."""

import queue
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import sparse_envs
from sparse_harness.errors import UsageError
from sparse_harness.running.dispatch.worker_handle import Worker
from sparse_harness.running.learners.loading import missing_extra
from sparse_harness.running.planning.job import Job, Result

_CONNECT_S = 10
_IN_FLIGHT = 1024
# On a Dask worker, the worker processes that are between jobs.
_idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()


def run_on_cluster(jobs: Iterator[Job], keep: Callable[[Job, Result], None], address: str) -> None:
    """Do all the jobs. Dask hands those of a lost worker to another, where they give the same scores.

    Args:
        jobs: are submitted in order.
        keep: gets each job as it finishes, one at a time.
        address: that of the scheduler.

    Raises:
        UsageError: if Dask is not installed, the cluster cannot do a job, or a worker or `keep` raises it.
    """
    try:
        import distributed
    except ImportError:
        raise missing_extra("--cluster", "distributed") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`."
        ) from None
    with client:
        finishing = distributed.as_completed(loop=client.loop)
        submitted = {}

        def submit(n_jobs: int) -> None:
            for job in islice(jobs, n_jobs):
                future = client.submit(_run, job, sparse_envs.__version__, pure=False)
                submitted[future.key] = job
                finishing.add(future)

        submit(_IN_FLIGHT)
        for future in finishing:
            try:
                result = future.result()
            except UsageError as error:
                raise UsageError(str(error)) from None
            except Exception as error:
                raise UsageError(
                    f"The cluster could not do a run ({type(error).__name__}: {error}). The finished runs "
                    "are kept. Check that every worker has sparse-envs, and repeat the command."
                ) from None
            keep(submitted.pop(future.key), result)
            future.release()
            submit(1)
        client.run(_close_idle, on_error="ignore")


def _run(job: Job, version: str) -> Result:
    if version != sparse_envs.__version__:
        raise UsageError(
            f"A worker has sparse-envs {sparse_envs.__version__}, not {version}. Install the same."
        )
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
