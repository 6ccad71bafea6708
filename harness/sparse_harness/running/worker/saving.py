"""Fetches a scored model from the learner's process, as bytes that the harness never unpickles."""

from dataclasses import replace

import psutil

from sparse_harness.running.planning.job import Result
from sparse_harness.running.processes.wire import MAX_MESSAGE_BYTES, ConnectionLost
from sparse_harness.running.worker.host_handle import Host
from sparse_harness.running.worker.remote import LearnerFailed, RemoteLearner
from sparse_harness.running.worker.watchdog import Watchdog
from sparse_harness.tasks import Task
from sparse_harness.tracks.trial import Trial

SAVE_TIME_S = 120
# Room for the largest pickle and a copy of it, beyond the task's own limit.
_SAVE_MEMORY_MB = 2 * MAX_MESSAGE_BYTES // 2**20


def with_model(result: Result, task: Task, trial: Trial, host: Host) -> Result:
    """Return `result` with the model of the run in `host`, or with the reason why it cannot be saved.

    Saving has limits of its own, so that it never changes a record. A host that breaks meanwhile is closed.
    """
    watchdog = None
    try:
        watchdog = Watchdog(host.await_ready(), SAVE_TIME_S, task.memory_limit_mb + _SAVE_MEMORY_MB)
        return replace(result, model=RemoteLearner(host.wire, watchdog, trial).pickled_model())
    except LearnerFailed as failure:
        reason = str(failure)
    except (ConnectionLost, psutil.Error):
        crash = host.close_after_crash()
        reason = watchdog.breach.error if watchdog and watchdog.breach else str(crash.error)
    finally:
        if watchdog is not None:
            watchdog.stop()
    return replace(
        result, unsaved=reason, output=f"The model is not saved. {reason}\n".encode(errors="replace")
    )
