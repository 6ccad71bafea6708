"""The worker: takes jobs, runs each learner in a fresh process, scores it, and leaves no process behind."""

import io
import pickle
import queue
import sys
import threading
import time
import traceback
import warnings
from collections import defaultdict
from dataclasses import replace
from typing import IO, Any

import numpy as np
import psutil

from sparse_envs.arrays import Array
from sparse_harness.contract.ledger import Ledger
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.running.job import Job, Result
from sparse_harness.running.learners.finding import with_sources_on_disk
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import MAX_MESSAGE_BYTES, ConnectionLost, take_standard_streams
from sparse_harness.running.provenance import machine_fields
from sparse_harness.running.worker.host_handle import Host, Output
from sparse_harness.running.worker.remote import LearnerFailed, RemoteLearner
from sparse_harness.running.worker.watchdog import Watchdog
from sparse_harness.tasks.task import Task, run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.trial import ORACLE, SUPERVISED, Outcome, Trial

# On a cluster nobody tells a worker that the client has gone.
_IDLE_S = 60
SAVE_TIME_S = 120
# Room for the largest pickle and a copy of it, beyond the task's own limit.
_SAVE_MEMORY_MB = 2 * MAX_MESSAGE_BYTES // 2**20


def main() -> None:
    """Answer each pickled `Job` on standard input with a pickled `Result` or `UsageError`."""
    system.adopt_orphans()
    reader, writer = take_standard_streams()
    supervisor = _Supervisor()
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


class _Supervisor:
    """Does jobs. It may kill any process below this one, so it needs a process to itself."""

    def __init__(self) -> None:
        self._host: Host | None = None
        self._output = Output()
        # By learner and task, the libraries on demand that a run has needed. Later runs find them loaded.
        self._needed: dict[tuple[str, str], set[str]] = defaultdict(set)

    def run(self, job: Job) -> Result:
        """Do a job. A learner that fails gives a result with that status.

        Raises:
            UsageError: for a fault that later runs would meet too, such as a learner that cannot be loaded.
        """
        if job.learner.entry_point == ORACLE:
            return run_oracle(_open_trial(job))
        needed = self._needed[job.learner.source_hash, job.task.hash]
        host = self._host_for((*job.learner.preload, *sorted(needed)))
        trial = _open_trial(job)
        if job.learner.entry_point == SUPERVISED:
            if trial.labelled is None:
                return Result(status="unsupported", error="This track has no supervised reference.")
            trial = trial.labelled()
        try:
            watchdog = Watchdog(host.await_ready(), job.task.time_limit_s, job.task.memory_limit_mb)
        except (ConnectionLost, psutil.Error):
            return replace(host.close_after_crash(), output=self._output.take(), interrupted=True)
        self._output.take()  # Drops whatever the libraries printed as they loaded.
        learner = RemoteLearner(host.wire, watchdog, trial)
        result, outcome = _run_to_the_end(job, trial, learner, watchdog, host)
        needed.update(set(learner.used.libraries).intersection(job.learner.on_demand))
        measured = {
            "steps": trial.source.n_steps if isinstance(trial.source, Ledger) else learner.steps,
            "explored": learner.explored,
            "wall_time_s": round(watchdog.wall_time_s, 3),
            "cpu_time_s": round(watchdog.cpu_time_s, 3),
            "peak_memory_mb": round(watchdog.peak_memory_mb, 1),
        }
        return replace(
            result,
            fields=outcome.scores | measured,
            output=self._output.take() + result.output,
            arrays=npz_bytes(outcome.arrays | learner.curves),
            used=learner.used,
        )

    def _host_for(self, preload: tuple[str, ...]) -> Host:
        if self._host is not None and self._host.preload != preload:
            self._host.close()
        if self._host is None or self._host.closed:
            self._host = Host(preload, self._output.descriptor)
        return self._host


def run_oracle(trial: Trial) -> Result:
    """Score the true model, which needs no process of its own."""
    if ORACLE not in trial.references:
        return Result(status="unsupported", error="This track has no oracle.")
    start = time.monotonic()
    cpu_start = time.process_time()
    try:
        outcome = trial.references[ORACLE]()
    except InvalidModel as error:
        return Result(status="error", error=f"The task is at fault, since its true model is refused. {error}")
    times = {
        "wall_time_s": round(time.monotonic() - start, 3),
        "cpu_time_s": round(time.process_time() - cpu_start, 3),
    }
    return Result(status="ok", fields=outcome.scores | times, arrays=npz_bytes(outcome.arrays))


def npz_bytes(arrays: dict[str, Array]) -> bytes:
    """Return a run's arrays as the content of an npz file, or nothing if it has none."""
    file = io.BytesIO()
    if arrays:
        named: dict[str, Any] = {
            name.encode(errors="replace").decode(): array for name, array in arrays.items()
        }
        np.savez_compressed(file, **named)
    return file.getvalue()


def _reply(supervisor: _Supervisor, job: Job) -> Result | UsageError:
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


def _open_trial(job: Job) -> Trial:
    sys.path[:] = dict.fromkeys([*job.env_path, *sys.path])
    # The command showed the task's warnings when it checked the task. Each worker would repeat them.
    with warnings.catch_warnings(action="ignore"):
        return open_trial(job.task, run_seeds(job.key, *job.run))


def _run_to_the_end(
    job: Job, trial: Trial, remote: RemoteLearner, watchdog: Watchdog, host: Host
) -> tuple[Result, Outcome]:
    """Learn, score, and end the learner's processes. A limit that was passed overrides any other result."""
    try:
        result, outcome = _learn_and_score(job, trial, remote, watchdog)
        if job.save_model and result.status == "ok" and watchdog.breach is None:
            result = _with_model(result, job.task, trial, host)
        if not host.closed:
            host.end_run()
    except UsageError:
        host.close()
        raise
    except ConnectionLost:
        result = host.close_after_crash()
        outcome = Outcome({})
    finally:
        watchdog.kill()
    if watchdog.breach is not None:
        return Result(status=watchdog.breach.status, error=watchdog.breach.error), Outcome({})
    return result, outcome


def _learn_and_score(
    job: Job, trial: Trial, remote: RemoteLearner, watchdog: Watchdog
) -> tuple[Result, Outcome]:
    try:
        with with_sources_on_disk(job.learner) as learner:
            settings = {**job.settings, **trial.labels}
            model = remote.learn(learner=learner, settings=settings, folder=job.folder, checks=job.checks)
            return Result(status="ok"), trial.judge(model)
    except LearnerFailed as failure:
        if failure.status == "usage":
            raise UsageError(str(failure)) from None
        result = Result(status=failure.status, error=str(failure))
    except UsageError:  # The judge blames the task.
        raise
    except InvalidModel as error:
        result = Result(status="error", error=f"InvalidModel: {error}", output=f"{error}\n".encode())
    except Exception as error:
        result = Result(
            status="memory" if isinstance(error, MemoryError) else "error",
            error=f"The model cannot be scored: {error}",
            output=traceback.format_exc().encode(errors="replace"),
        )
    finally:
        watchdog.stop()
    return result, Outcome({})


def _with_model(result: Result, task: Task, trial: Trial, host: Host) -> Result:
    """Return `result` with the model of the run in `host`, or with the reason why it cannot be saved.

    The harness never unpickles those bytes. Saving has limits of its own, so that it never
    changes a record. A host that breaks meanwhile is closed.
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
