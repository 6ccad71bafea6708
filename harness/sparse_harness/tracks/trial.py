"""One world of one task, as the harness holds it while a learner is at work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sparse_envs.arrays import Array
from sparse_harness.contract.ledger import Ledger, Recording
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.contract.transitions import Transitions

# Among a run's arrays, the names of the learner's training curves begin with this.
CURVE_PREFIX = "curve/"

# The references read the truth, so they mark the scale and are never ranked. This one returns the true model.
ORACLE = "oracle"
# This one is trained on the true latents, to show what a task's budget and limits allow.
SUPERVISED = "supervised"
# Each is both a name for `sparse-envs run` and the `entry_point` of its records.
REFERENCES = (ORACLE, SUPERVISED)
# The `entry_point` of features that outside code wrote for exported files. It is no learner that can be run.
OUTSIDE = "outside"


@dataclass(frozen=True)
class Outcome:
    """What a judge finds.

    Attributes:
        scores: the values of the track's metrics, by name.
        arrays: what the picture of the run needs.
    """

    scores: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """What a track offers the runner for one run.

    Attributes:
        spec: what the learner is told.
        source: the ledger that its steps go through, or the recording that it gets instead.
        judge: scores its model, whose decoder and policy may be calls into another process. It raises
            `InvalidModel` for a model that cannot be scored.
        references: for each reference that needs no training, the function that runs and scores it.
        labelled: opens the trial of the `supervised` reference, if the track has one.
        labels: in that trial, the keyword arguments that tell the learner the truth about its steps.
        judge_table: where the rows that `judge` asks about depend on its answers, a judge without those
            questions. It scores features that outside code wrote beforehand.
    """

    spec: ProblemSpec
    source: Ledger | Transitions
    judge: Callable[[Model], Outcome]
    references: Mapping[str, Callable[[], Outcome]] = field(default_factory=dict)
    labelled: Callable[[], "Trial"] | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)
    judge_table: Callable[[Model], Outcome] | None = None

    def problem(self) -> Problem:
        """Pose the trial to a learner in this process."""
        return Problem(self.source if isinstance(self.source, Ledger) else Recording(self.spec, self.source))
