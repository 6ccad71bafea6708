import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import evaluate
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites

EXAMPLE = Path(__file__).parents[2] / "examples" / "least_squares.py"


def test_the_harness_against_the_learner_alone(ratio, benchmark, folder):
    """All counts against the harness: its start, drawing and scoring the world, and writing the record."""
    learn, tasks = runpy.run_path(EXAMPLE)["learn"], shipped_suites()["quick"].tasks
    trials = [
        open_trial(task, run_seeds("public", task.name, w))
        for _ in range(2)
        for task in tasks
        for w in range(25)
    ]
    ratio(
        lambda: evaluate(f"{EXAMPLE}:learn", worlds=25, out=f"{len(trials)}.jsonl"),
        lambda: [learn(trials.pop().problem()) for _ in range(100)],
        rounds=2,
    )
    cost_s = (benchmark.stats.stats.min - benchmark.extra_info["peer_s"]) / 100
    print(f"\nThe harness costs {cost_s * 1000:.0f} ms a run")
    assert cost_s < 0.25


def with_jobs(jobs):
    return lambda: evaluate(f"{EXAMPLE}:learn", worlds=40, jobs=jobs)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_two_jobs_against_one(ratio):
    assert ratio(with_jobs(2), with_jobs(1), rounds=3) >= 1.5


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_the_parents_memory_at_2000_runs_against_200(benchmark, folder):
    Path("idle.py").write_text(
        "from sparse_harness import Model\nlearn = lambda problem: Model([[1] * problem.n_obs])"
    )
    code = (
        "import atexit, pathlib; from sparse_harness.cli import main\n"
        "status = pathlib.Path('/proc/self/status').read_text\n"
        "atexit.register(lambda: print(status().split('VmHWM:')[1].split()[0]))\n"
        "main()"
    )

    def peak_mb(n_runs):
        run = f"run idle.py --task increment-5 --worlds {n_runs} --jobs 2 --out {n_runs}.jsonl".split()
        return (
            int(
                subprocess.check_output(
                    [sys.executable, "-c", code, *run], stderr=subprocess.DEVNULL
                ).split()[-1]
            )
            / 1024
        )

    few, many = peak_mb(200), benchmark.pedantic(peak_mb, args=[2000])
    print(f"\nThe parent peaks at {few:.0f} MB for 200 runs, and {many:.0f} MB for 2,000")
    assert many / few < 1.1
