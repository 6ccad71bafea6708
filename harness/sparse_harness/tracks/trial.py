"""One world of one task, as the harness holds it while a learner is at work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sparse_envs.arrays import Array
from sparse_harness.contract.facts import Facts
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.recording import Recording
from sparse_harness.contract.transitions import Transitions
from sparse_harness.seeds import Seeds, run_seeds
from sparse_harness.suites import find_task
from sparse_harness.tasks import Task

CURVE_PREFIX = "curve/"


@dataclass(frozen=True)
class Outcome:
    """The track's fields of a record, and the arrays that its pictures need."""

    scores: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """What a track offers the runner.

    Attributes:
        facts: what the learner is told.
        source: the ledger that its steps go through, or the recording that it gets instead.
        judge: scores its model, whose decoder and policy may be calls into another process.
        oracle: returns the true model, where the track has one.
    """

    facts: Facts
    source: Ledger | Transitions
    judge: Callable[[Model], Outcome]
    oracle: Callable[[], Model] | None = None

    def problem(self) -> Problem:
        """Pose the trial to a learner in this process."""
        return Problem(self.source if isinstance(self.source, Ledger) else Recording(self.facts, self.source))


def open_trial(task: Task, seeds: Seeds) -> Trial:
    """Build the world of a run, by the task's track."""
    # Imported here because each track imports this module, and a run needs only its own.
    if task.track == "value":
        from sparse_harness.tracks.value.trial import value_trial

        return value_trial(task, seeds)
    from sparse_harness.tracks.recovery.trial import recovery_trial

    return recovery_trial(task, seeds)


def run_here(
    learn: Callable[..., Model], task: Task | str, world: int = 0, key: str = "dev", **settings: Any
) -> Outcome:
    """Do one run in this process, without limits or a record. Errors pass through, so debuggers work."""
    task = find_task(task) if isinstance(task, str) else task
    trial = open_trial(task, run_seeds(key, task.name, world))
    problem = trial.problem()
    outcome = trial.judge(checked_model(learn(problem, **settings)))
    curves = {CURVE_PREFIX + name: points for name, points in problem.curves.items()}
    return Outcome(outcome.scores, outcome.arrays | curves)
