"""Measures the baselines' settings for the `ladder` suite against their defaults, on the key `dev`.

    python scripts/tune_baselines_on_ladder.py FOLDER [LEARNER ...]
    python scripts/tune_baselines_on_ladder.py FOLDER [LEARNER ...] --trials

It reads ladder_settings.toml, and prints a Markdown table. With --trials it runs the settings that were
tried on the way instead. The records go in FOLDER, and a second call resumes from them.
"""

import argparse
import tomllib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

from sparse_harness import Record, evaluate

TUNING = tomllib.loads(Path(__file__).with_name("ladder_settings.toml").read_text(encoding="utf-8"))
COLUMNS = ["learner", "settings", "tasks", "runs", "solved", "valid", "recovery", "CPU seconds"]


def row(learner: str, settings: str, tasks: str, records: list[Record]) -> str:
    """Return a line of the table. A run that failed or was unsupported scores 0."""
    cells = [
        f"`{learner}`",
        settings,
        tasks,
        len(records),
        sum(bool(record.solved) for record in records),
        sum(bool(record.valid) for record in records),
        f"{fmean(record.recovery or 0.0 for record in records):.2f}",
        f"{sum(record.cpu_time_s for record in records):.0f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def compare(learner: str, folder: Path, jobs: int) -> Iterator[str]:
    """Yield a row for the defaults and one for the chosen settings, on the first world of the low rungs."""
    tuning = TUNING["learners"][learner]
    candidates = {"default": {}} if tuning.get("with_defaults", True) else {}
    candidates["ladder"] = tuning["settings"]
    for number, tasks in enumerate(TUNING["rungs"][: tuning["n_rungs"]], start=1):
        for name, settings in candidates.items():
            out = folder / f"{learner}-{name}-{number}.jsonl"
            records = evaluate(
                learner, tasks=tasks, worlds=1, key="dev", settings=settings, out=out, jobs=jobs
            )
            yield row(learner, name, f"rung {number}", records)


def repeat_trials(learner: str, folder: Path, jobs: int) -> Iterator[str]:
    """Yield a row for each task of each trial."""
    trials: list[dict[str, Any]] = TUNING["learners"][learner]["trials"]
    for index, trial in enumerate(trials):
        out = folder / f"{learner}-trial-{index}.jsonl"
        records = evaluate(learner, **{"worlds": 1, **trial}, key="dev", out=out, jobs=jobs)
        shown = ", ".join(f"`{name}={value}`" for name, value in trial["settings"].items())
        for task, runs in groupby(records, key=lambda record: record.task):
            yield row(learner, shown, f"`{task}`", list(runs))


def main() -> None:
    known = list(TUNING["learners"])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("learners", nargs="*", help=f"by default {', '.join(known)}")
    parser.add_argument("--trials", action="store_true", help="run the settings that were tried")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.learners if name not in known]:
        parser.error(f"{unknown[0]!r} has no settings for the ladder. Use any of {', '.join(known)}.")
    measure = repeat_trials if arguments.trials else compare
    print(f"| {' | '.join(COLUMNS)} |\n|---|---|---|--:|--:|--:|--:|--:|")
    for learner in arguments.learners or known:
        for line in measure(learner, arguments.folder, arguments.jobs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
