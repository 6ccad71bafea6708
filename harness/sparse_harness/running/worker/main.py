"""A process that takes jobs, holds their worlds and scores them, so that `--jobs` spreads all the work."""

import pickle
import queue
import threading
import traceback
from dataclasses import replace
from typing import IO

from sparse_harness.errors import UsageError
from sparse_harness.running.job import Job, Result
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import take_standard_streams
from sparse_harness.running.provenance import machine_fields
from sparse_harness.running.worker.supervisor import Supervisor

# On a cluster nobody tells a worker that the client has gone.
_IDLE_S = 60


def main() -> None:
    """Answer each pickled `Job` on standard input with a pickled `Result` or `UsageError`."""
    system.adopt_orphans()
    reader, writer = take_standard_streams()
    supervisor = Supervisor()
    jobs = queue.SimpleQueue[Job]()
    threading.Thread(target=_read_jobs, args=(reader, jobs), daemon=True).start()
    try:
        while True:
            pickle.dump(_reply(supervisor, jobs.get(timeout=_IDLE_S)), writer)
            writer.flush()
    except (queue.Empty, BrokenPipeError):
        pass
    except BaseException:
        traceback.print_exc()
    system.exit_with_descendants(0)


def _reply(supervisor: Supervisor, job: Job) -> Result | UsageError:
    try:
        result = supervisor.run(job)
    except UsageError as error:
        return error
    return replace(result, fields=result.fields | machine_fields(job.task.env))


def _read_jobs(reader: IO[bytes], jobs: queue.SimpleQueue[Job]) -> None:
    """Queue jobs until the pipe closes, as it does however the command ends, even by SIGKILL. Then exit."""
    try:
        while True:
            jobs.put(pickle.load(reader))
    finally:
        system.exit_with_descendants(0)
