"""One run as it is handed to a worker, and as it comes back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sparse_harness.running.learners.finding import Learner

if TYPE_CHECKING:  # These load pydantic, which would swell a host that is forked from its worker.
    from sparse_harness.records import RunId, Status
    from sparse_harness.tasks import Task


@dataclass(frozen=True, kw_only=True)
class Job:
    """`task` carries the limits that apply, and `folder` is the learner's working directory."""

    run: "RunId"
    task: "Task"
    learner: Learner
    settings: dict[str, Any]
    key: str
    folder: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """What came of a job.

    Attributes:
        fields: those of the record that the worker measured.
        output: what the learner printed, and its traceback.
        arrays: an npz file for pictures, or nothing.
        interrupted: a signal from outside ended the run, which may say nothing about the learner.
    """

    status: "Status"
    error: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    output: bytes = b""
    arrays: bytes = b""
    interrupted: bool = False
