"""A process that takes jobs, holds their worlds and scores them, so that `--jobs` spreads all the work."""

import os
import pickle
import queue
import sys
import threading
import traceback
from dataclasses import replace
from typing import IO, Any, NoReturn

from sparse_harness.errors import UsageError
from sparse_harness.running.planning.job import Job
from sparse_harness.running.planning.provenance import machine_fields
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import take_standard_streams
from sparse_harness.running.worker.host_handle import Host
from sparse_harness.running.worker.output import Output

# On a cluster nobody tells a worker that the client has gone.
_IDLE_S = 60


def main() -> None:
    """Serve jobs. The arguments name the libraries that the first one's learner wants loaded."""
    system.adopt_orphans()
    pipe_out, pipe_in = os.pipe()
    # This must come before any job is read: a fork of this process would then hold the key.
    host = Host(tuple(sys.argv[1:]), pipe_in, may_fork_this_process=True)
    reader, writer = take_standard_streams()
    from sparse_harness.running.worker.supervisor import (
        Supervisor,  # With pydantic, which would swell the host.
    )

    system.finish_imports()
    supervisor, jobs = Supervisor(host, Output(pipe_out, pipe_in)), queue.SimpleQueue[Job]()
    threading.Thread(target=_read_jobs, args=(reader, jobs), daemon=True).start()
    try:
        while True:
            job = jobs.get(timeout=_IDLE_S)
            reply: Any
            try:
                result = supervisor.run(job)
                reply = replace(result, fields=result.fields | machine_fields())
            except UsageError as error:
                reply = error
            pickle.dump(reply, writer)
            writer.flush()
    except (queue.Empty, BrokenPipeError):
        pass
    except BaseException:
        traceback.print_exc()
    _leave()


def _read_jobs(reader: IO[bytes], jobs: queue.SimpleQueue[Job]) -> None:
    """The pipe closes however the parent ends, even by SIGKILL, and then so does all below this process."""
    try:
        while True:
            jobs.put(pickle.load(reader))
    finally:
        _leave()


def _leave() -> NoReturn:
    system.end_descendants()
    os._exit(0)
