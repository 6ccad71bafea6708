"""Does a run in the calling process, for `check`, for debuggers and for tests."""

from collections.abc import Callable
from typing import Any

from sparse_harness.contract.model import Model, checked_model
from sparse_harness.seeds import run_seeds
from sparse_harness.suites import find_task
from sparse_harness.tasks import Task
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.trial import CURVE_PREFIX, Outcome


def run_here(
    learn: Callable[..., Model], task: Task | str, world: int = 0, key: str = "dev", **settings: Any
) -> Outcome:
    """Score `learn(problem, **settings)` on one world, without limits or a record. Errors pass through.

    Args:
        task: a task, or the name of a shipped one.
    """
    task = find_task(task) if isinstance(task, str) else task
    trial = open_trial(task, run_seeds(key, task.name, world))
    problem = trial.problem()
    outcome = trial.judge(checked_model(learn(problem, **settings)))
    curves = {CURVE_PREFIX + name: points for name, points in problem.curves.items()}
    return Outcome(outcome.scores, outcome.arrays | curves)
