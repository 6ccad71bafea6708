"""Whatever a learner does, its run gets the right status, the next one finishes, and no process is left."""

import sys
from pathlib import Path

import psutil
import pytest

from sparse_harness import evaluate
from sparse_harness.records.results_file import run_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults use fork and Linux's limits")
UNRULY = f"{Path(__file__).parents[2] / 'fixtures' / 'unruly.py'}:learn"
EXPECTED = {
    "raises": ("error", "KeyError", "in complain"),
    "declines": ("unsupported", "too hard", ""),
    "overspends": ("error", "BudgetExhausted", ""),
    "segfaults": ("crashed", "Segmentation fault", "in learn"),
    "os._exit": ("crashed", "exited with code 0", ""),
    "sys.exit": ("error", "SystemExit", ""),
    "loops": ("timeout", "limit of 3 s", "in spin"),
    "hoards": ("memory", "", ""),
    "hoards in children": ("memory", "limit of 400 MB", ""),
    "floods": ("ok", "", "the last words"),
    "reads stdin": ("error", "EOFError", ""),
    "litters": ("ok", "", ""),
    "litters and loops": ("timeout", "", ""),
    "litters and segfaults": ("crashed", "", ""),
    "garbles the pipes": ("crashed", "broke its connection", ""),
    "returns rubbish": ("error", "but got str", ""),
    "decodes for ever": ("timeout", "", ""),
    "decodes greedily": ("memory", "", ""),
    "decodes NaN": ("error", "holds nan", ""),
    "studies the batch": ("error", "changes with the batch", ""),
    "steps while decoding": ("error", "once the learner has returned", ""),
    "plays for ever": ("timeout", "", ""),
    "plays rubbish": ("error", "Expected 100 action", ""),
}
SPAWNED = ("raises", "segfaults", "hoards", "litters", "litters and loops", "litters and segfaults")
QUICK = {("segfaults", "fork"), ("hoards", "fork"), ("litters and loops", "fork"), ("litters", "spawn")}
CASES = [(fault, "fork") for fault in EXPECTED] + [(fault, "spawn") for fault in SPAWNED]


@pytest.mark.parametrize(
    ("fault", "start"),
    [case if case in QUICK else pytest.param(*case, marks=pytest.mark.slow) for case in CASES],
)
def test_a_fault_costs_its_own_run_alone(folder, monkeypatch, fault, start):
    monkeypatch.setenv("SPARSE_ENVS_START", start)
    status, error, logged = EXPECTED[fault]
    before = set(psutil.Process().children(recursive=True))
    limits = {"time_limit_s": 3 if status == "timeout" else 60, "memory_limit_mb": 400}
    bad, good = evaluate(
        UNRULY, tasks=["increment-5"], worlds=2, settings={"fault": fault}, out="r.jsonl", **limits
    )
    assert bad.status == status and error in (bad.error or "")
    assert (bad.solved, bad.recovery) == ((True, pytest.approx(1)) if status == "ok" else (False, 0))
    assert good.solved and not good.ranked
    if logged:
        log = run_file("r.jsonl", bad.run, ".log")
        assert logged in log.read_text() and log.stat().st_size < 600_000
    pids = Path("pids").read_text().split() if "litters" in fault or "children" in fault else []
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_record_has_provenance_but_no_folders_or_secrets(folder, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    (record,) = evaluate(UNRULY, tasks=["increment-5"], worlds=1, settings={"fault": "raises"}, out="r.jsonl")
    assert record.error.startswith("KeyError: 'cannot open weights.pt with <hidden>' (unruly.py, line")
    assert "/" not in Path("r.jsonl").read_text()
    assert (
        record.dependencies.keys() >= {"python", "numpy", "scipy", "gymnasium"} and "cores" in record.hardware
    )
