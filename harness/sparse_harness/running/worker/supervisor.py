"""Does one run after another, each with its learner in a fresh process, and leaves no process behind."""

import io
import time
import traceback
from dataclasses import replace
from typing import Any

import numpy as np
import psutil

from sparse_envs.arrays import Array
from sparse_harness.contract.ledger import Ledger
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.running.learners.finding import ORACLE, Learner, reachable
from sparse_harness.running.planning.job import Job, Result
from sparse_harness.running.processes.wire import Broken
from sparse_harness.running.worker.host_handle import Host
from sparse_harness.running.worker.output import Output
from sparse_harness.running.worker.remote import LearnerFailed, RemoteLearner
from sparse_harness.running.worker.watchdog import Watchdog
from sparse_harness.seeds import run_seeds
from sparse_harness.tracks.trial import Outcome, Trial, open_trial


class Supervisor:
    """Owns every process below this one, so it needs a process to itself."""

    def __init__(self, first_host: Host, output: Output) -> None:
        self._host, self._output = first_host, output

    def run(self, job: Job) -> Result:
        """Do a run. Only a `UsageError`, which no run of this command could escape, is raised."""
        seeds = run_seeds(job.key, *job.run)
        if job.learner.entry_point == ORACLE:
            return _oracle(open_trial(job.task, seeds))
        host, trial = self._host_for(job.learner), open_trial(job.task, seeds)
        try:
            watchdog = Watchdog(host.await_ready(), job.task.time_limit_s, job.task.memory_limit_mb)
        except (Broken, psutil.Error):
            return replace(host.crash(), output=self._output.take(), interrupted=True)
        self._output.take()  # Whatever the libraries printed as they loaded.
        learner = RemoteLearner(host.wire, watchdog, trial)
        try:
            result, outcome = _examine(job, trial, learner, watchdog, host)
            host.end_run()
        except UsageError:
            host.close()
            raise
        except Broken:
            result, outcome = host.crash(), Outcome({})
        finally:
            watchdog.kill()
        if watchdog.breach is not None:
            result, outcome = Result(status=watchdog.breach[0], error=watchdog.breach[1]), Outcome({})
        measured = {
            "steps": trial.source.n_steps if isinstance(trial.source, Ledger) else learner.steps,
            "explored": learner.explored,
            "wall_time_s": round(watchdog.wall_time_s, 3),
            "cpu_time_s": round(watchdog.cpu_time_s, 3),
            "peak_memory_mb": round(watchdog.peak_memory_mb, 1),
        }
        output, arrays = self._output.take() + result.output, _npz(outcome.arrays | learner.curves)
        return replace(result, fields=outcome.scores | measured, output=output, arrays=arrays)

    def _host_for(self, learner: Learner) -> Host:
        if self._host.preload != learner.preload:
            self._host.close()
        if self._host.closed:
            self._host = Host(learner.preload, self._output.descriptor)
        return self._host


def _examine(
    job: Job, trial: Trial, remote: RemoteLearner, watchdog: Watchdog, host: Host
) -> tuple[Result, Outcome]:
    try:
        with reachable(job.learner) as learner:
            limit_mb = job.task.memory_limit_mb
            model = remote.learn(learner=learner, settings=job.settings, folder=job.folder, limit_mb=limit_mb)
            if not callable(model.decoder) and model.policy is None:  # Nothing is left to ask it.
                watchdog.stop()
                host.dismiss()
            return Result(status="ok"), trial.judge(model)
    except LearnerFailed as failure:
        if failure.status == "usage":
            raise UsageError(str(failure)) from None
        result = Result(status=failure.status, error=str(failure))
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


def _oracle(trial: Trial) -> Result:
    if trial.oracle is None:
        return Result(status="unsupported", error="This track has no oracle.")
    start, cpu_start = time.monotonic(), time.process_time()
    outcome = trial.judge(trial.oracle())
    times = {
        "wall_time_s": round(time.monotonic() - start, 3),
        "cpu_time_s": round(time.process_time() - cpu_start, 3),
    }
    return Result(status="ok", fields=outcome.scores | times, arrays=_npz(outcome.arrays))


def _npz(arrays: dict[str, Array]) -> bytes:
    file = io.BytesIO()
    if arrays:
        named: dict[str, Any] = {
            name.encode(errors="replace").decode(): array for name, array in arrays.items()
        }
        np.savez_compressed(file, **named)
    return file.getvalue()
