"""`sparse-envs check`."""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import typer

from sparse_harness.cli.notices import plain_warnings
from sparse_harness.cli.options import (
    LearnerArgument,
    SettingsOption,
    SuiteOption,
    TasksOption,
    parse_settings,
)
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.references import REFERENCES
from sparse_harness.running.learners.finding import find_learner
from sparse_harness.running.learners.loading import call, load, own_traceback, seed_globals
from sparse_harness.running.learners.snapshot import install_snapshot
from sparse_harness.running.planning.tasks import check_tasks, choose_tasks
from sparse_harness.seeds import DEV_KEY, run_seeds
from sparse_harness.tasks import Task
from sparse_harness.tracks.registry import TRACKS, open_trial


def check(
    learner: LearnerArgument,
    suite: SuiteOption = None,
    task: TasksOption = None,
    settings: SettingsOption = None,
) -> None:
    """Try a learner on one dev world of increment-5, or of the given tasks, and say what is wrong.

    It runs in this process, without limits or records, so debuggers work.
    """
    found = find_learner(learner)
    values = parse_settings(settings)
    if found.entry_point in REFERENCES:
        raise UsageError(
            f"{found.name!r} is part of the harness. See its scores with: sparse-envs run {found.name}."
        )
    with plain_warnings():
        tasks = choose_tasks(suite, task or (None if suite else ["increment-5"])).tasks
        check_tasks(tasks, DEV_KEY)
    install_snapshot(found)
    function = load(found, values, run_seeds(DEV_KEY, next(iter(tasks)), 0).learner)
    passed = [
        _try(function, values, found.name, chosen, reseed=n > 0) for n, chosen in enumerate(tasks.values())
    ]
    raise typer.Exit(0 if all(passed) else 1)


def _try(
    function: Callable[..., Any], settings: dict[str, Any], name: str, task: Task, *, reseed: bool
) -> bool:
    """Do one run, print what came of it, and return whether the learner was without fault."""
    start = time.monotonic()
    with warnings.catch_warnings(action="ignore"):  # They were shown when the task was checked.
        trial = open_trial(task, run_seeds(DEV_KEY, task.name, 0))
    if reseed:
        seed_globals(trial.facts.seed)
    try:
        scores = trial.judge(call(function, trial.problem(), settings, name)).scores
    except Unsupported as error:
        print(f"{task.name}: the learner declines this task: {error}")
        return True
    except UsageError:
        raise
    except InvalidModel as error:
        print(f"{task.name}: the model cannot be scored. {error}")
        return False
    except (Exception, SystemExit) as error:
        print(own_traceback(error), end="", file=sys.stderr)
        print(f"{task.name}: the learner raised {type(error).__name__}: {error}")
        return False
    verdict = _verdict(task.track, scores)
    print(f"{task.name}: the model is well formed ({time.monotonic() - start:.1f} s). {verdict}")
    return True


def _verdict(track: str, scores: dict[str, Any]) -> str:
    verdict = TRACKS[track].verdict(scores)
    return f"{verdict[0].upper()}{verdict[1:]}.\n  {', '.join(TRACKS[track].figures(scores))}"
