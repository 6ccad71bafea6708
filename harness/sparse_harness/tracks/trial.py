"""One world of one task, as the harness holds it while a learner is at work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sparse_envs.arrays import Array
from sparse_harness.contract.facts import Facts
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.recording import Recording
from sparse_harness.contract.transitions import Transitions

# Among a run's arrays, the names of the learner's training curves begin with this.
CURVE_PREFIX = "curve/"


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
        facts: what the learner is told.
        source: the ledger that its steps go through, or the recording that it gets instead.
        judge: scores its model, whose decoder and policy may be calls into another process. It raises
            `InvalidModel` for a model that cannot be scored.
        references: for each reference that needs no training, the function that runs and scores it.
        labelled: opens the trial of the `supervised` reference, if the track has one.
        labels: in that trial, the keyword arguments that tell the learner the truth about its steps.
    """

    facts: Facts
    source: Ledger | Transitions
    judge: Callable[[Model], Outcome]
    references: Mapping[str, Callable[[], Outcome]] = field(default_factory=dict)
    labelled: Callable[[], "Trial"] | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)

    def problem(self) -> Problem:
        """Pose the trial to a learner in this process."""
        return Problem(self.source if isinstance(self.source, Ledger) else Recording(self.facts, self.source))
