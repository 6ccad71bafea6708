"""At ten times the steps, the worlds or the entries, time and memory grow no faster than the work."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from sparse_harness import load_records
from sparse_harness.leaderboard.submission import write_entry

LEADERBOARDS = Path(__file__).parents[2] / "leaderboards"


def measured(*arguments):
    """Return the seconds that a command takes, and the peak megabytes of all its processes together."""
    start, peak = time.perf_counter(), 0
    words = [sys.executable, "-P", "-m", "sparse_harness", *map(str, arguments)]
    process = psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(
                peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            )
        except psutil.Error:
            continue
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**20


def steps(factor):
    Path("s.toml").write_text(
        f'worlds = 1\n[[tasks]]\nname = "t"\nenv = "SparseLinear-v0"\nbudget = {50_000 * factor}\n'
        "settings = { n_latents = 14 }"
    )
    return ["run", "basis-search", "--suite", "s.toml", "--out", f"{factor}.jsonl"]


def worlds(factor):
    return ["run", "pca", "--task", "increment-5", "--worlds", 20 * factor, "--out", f"{factor}.jsonl"]


def entries(factor):
    records = load_records(LEADERBOARDS / "core/dictionary/records.jsonl")
    for number in range(20 * factor):
        renamed = (record.model_copy(update={"learner": f"learner-{number}"}) for record in records)
        Path("entry.jsonl").write_bytes(b"".join(record.line() for record in renamed))
        write_entry([Path("entry.jsonl")], Path(f"boards{factor}"))
    return ["leaderboard", "--source", f"boards{factor}", "--readme"]


@pytest.mark.parametrize("work", [steps, worlds, entries])
def test_ten_times_the_work(work, benchmark, folder):
    usual = measured(*work(1))
    tenfold = benchmark.pedantic(measured, args=work(10))
    times, memory = (large / small for small, large in zip(usual, tenfold, strict=True))
    print(f"\n{work.__name__}: {times:.1f} x {usual[0]:.1f} s, {memory:.1f} x {usual[1]:.0f} MB")
    assert times <= 10 and memory <= 10
