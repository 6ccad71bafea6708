"""`sparse-envs check`."""

import sys
import time
from typing import Any

import typer

from sparse_harness.cli.options import (
    LearnerArgument,
    SettingsOption,
    SuiteOption,
    TasksOption,
    parse_settings,
)
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.running.in_process import run_here
from sparse_harness.running.learners.finding import ORACLE, find_learner
from sparse_harness.running.learners.loading import load, own_traceback
from sparse_harness.running.planning.plan import choose_tasks
from sparse_harness.tracks.registry import TRACKS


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
    if found.entry_point == ORACLE:
        raise UsageError("The oracle is part of the harness. See its scores with: sparse-envs run oracle.")
    _, tasks, _ = choose_tasks(suite, task or (None if suite else ["increment-5"]))
    function = load(found, values)
    n_faults = 0
    for name, chosen in tasks.items():
        start = time.monotonic()
        try:
            scores = run_here(lambda problem: function(problem, **values), chosen).scores
            verdict = _verdict(chosen.track, scores)
            print(f"{name}: the model is well formed ({time.monotonic() - start:.1f} s). {verdict}")
        except Unsupported as error:
            print(f"{name}: the learner declines this task: {error}")
        except UsageError:
            raise
        except InvalidModel as error:
            n_faults += 1
            print(f"{name}: the model cannot be scored. {error}")
        except (Exception, SystemExit) as error:
            n_faults += 1
            print(own_traceback(error), end="", file=sys.stderr)
            print(f"{name}: the learner raised {type(error).__name__}: {error}")
    raise typer.Exit(1 if n_faults else 0)


def _verdict(track: str, scores: dict[str, Any]) -> str:
    verdict = TRACKS[track].verdict(scores)
    return f"{verdict[0].upper()}{verdict[1:]}.\n  {', '.join(TRACKS[track].figures(scores))}"
