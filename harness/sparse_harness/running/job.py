"""One run as it is handed to a worker, and as it comes back."""

from dataclasses import dataclass, field
from typing import Any

from sparse_harness.records.record import RunId, Status
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.watching import Used
from sparse_harness.tasks.task import Task

# Ends the error of a run that timed out for want of a core.
STARVED = "It was starved of CPU by a busy machine. Use --rerun failed when it is idle, or with fewer --jobs."


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs for one run.

    Attributes:
        task: with the limits that apply to this run.
        settings: the learner's keyword arguments.
        key: with `run`, decides the seeds.
        folder: the command's working directory, which becomes the learner's.
        env_path: the folders in which to look for the module of a task whose `env` is `module:Id`.
        save_model: whether to bring back the pickle of a model that was scored.
        checks: sets of settings to check the learner against, if any. The job then does no run.
        plan_number: which of its command's plans it belongs to.
    """

    run: RunId
    task: Task
    learner: Learner
    settings: dict[str, Any]
    key: str
    folder: str
    env_path: tuple[str, ...] = ()
    save_model: bool = False
    checks: tuple[dict[str, Any], ...] = ()
    plan_number: int = 0


@dataclass(frozen=True, kw_only=True)
class Result:
    """What came of a job.

    Attributes:
        status, error: as in a record.
        fields: those of the record that the worker measured.
        output: what the learner printed, and its traceback.
        arrays: an npz file for pictures, or nothing.
        model: the learner's pickle of its model, or nothing. The harness only passes it on.
        unsaved: why there is no model, although the job asked for it and it was scored.
        used: what the learner's process used.
        interrupted: a signal from outside ended the run, which may say nothing about the learner.
    """

    status: Status
    error: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    output: bytes = b""
    arrays: bytes = b""
    model: bytes = b""
    unsaved: str | None = None
    used: Used = field(default_factory=Used)
    interrupted: bool = False
