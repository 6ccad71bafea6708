"""Measure what curiosity does on the `lock` ladder, for the table of docs/replication-volodin.md.

    python scripts/curiosity_on_locks.py --results lock-results

Runs that are already in the results folder are not repeated.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from sparse_baselines import curious
from sparse_harness import Model, Problem, Record, evaluate
from sparse_harness.records.results_file import run_file
from sparse_harness.reporting.statistics.intervals import Estimate, difference_interval, wilson
from sparse_harness.tracks.registry import TRACKS

# Both learners have linear decoders, so no play could solve the curved lock of the top rung.
LOCKS = ("lock-3", "lock-6", "lock-12")
LEARNERS = {"curious": curious.learn, "curious-plus": curious.learn_plus}


def learn_and_count(problem: Problem, *, learner: str, **settings: Any) -> Model:
    """Run a learner, and log how many counters its play ever opened. Each has two actions."""
    model = LEARNERS[learner](problem, **settings)
    problem.log(n_opened=problem.history.action_masks.any(axis=0).sum() / 2)
    return model


def measure(out: Path, tasks: list[str], n_worlds: int, **settings: Any) -> list[dict[str, np.ndarray]]:
    """Return, for each task, `solved`, `recovery` and `n_opened` on each of its worlds."""
    records = evaluate(learn_and_count, tasks=tasks, worlds=n_worlds, settings=settings, out=out)
    for record in records:
        if record.status != "ok":
            raise SystemExit(f"{out} has a failure on {record.task}, world {record.world}: {record.error}")
    by_task = [[record for record in records if record.task == task] for task in tasks]
    return [
        {
            "solved": np.array([run.solved for run in runs], dtype=float),
            "recovery": np.array([run.recovery for run in runs]),
            "n_opened": np.array([n_opened(out, run) for run in runs]),
        }
        for runs in by_task
    ]


def n_opened(out: Path, record: Record) -> float:
    with np.load(run_file(out, record.run, ".npz")) as arrays:
        return float(arrays["curve/n_opened"][-1, 1])


def cells(on: dict[str, np.ndarray], off: dict[str, np.ndarray]) -> list[str]:
    """Return the scores with and without curiosity, and their paired differences, with 95% intervals."""
    metrics = TRACKS["recovery"].metrics
    # Any metric without bounds gets Student's interval.
    unbounded = metrics["nnz"]
    row = [shown(wilson(each["solved"]), ".0%") for each in (on, off)]
    for name, metric, digits in ("n_opened", unbounded, 1), ("recovery", metrics["recovery"], 2):
        gain = difference_interval([on[name] - off[name]], metric)
        row += [f"{on[name].mean():.{digits}f} / {off[name].mean():.{digits}f}", shown(gain, f"+.{digits}f")]
    return row


def shown(estimate: Estimate, form: str) -> str:
    return f"{estimate.mean:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=Path, default=Path("lock-results"))
    parser.add_argument("--worlds", type=int, default=10, help="of each task")
    parser.add_argument("--task", action="append", choices=LOCKS, help="by default all")
    options = parser.parse_args()
    print("| learner | task | solved with | solved without | counters opened | gain | recovery | gain |")
    plan = options.task or list(LOCKS), options.worlds
    for learner in LEARNERS:
        with_it = measure(options.results / f"{learner}.jsonl", *plan, learner=learner)
        without = measure(options.results / f"{learner}-without.jsonl", *plan, learner=learner, curiosity=0)
        for task, on, off in zip(plan[0], with_it, without, strict=True):
            print(f"| `{learner}` | `{task}` | {' | '.join(cells(on, off))} |")


if __name__ == "__main__":
    main()
