"""A limit stops a run for what the learner really uses, and says when the machine was to blame."""

import mmap
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import Model, evaluate, load_records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells these things apart")
ONE_RUN = {"tasks": ["increment-5"], "worlds": 1}


def use_address_space(problem):
    finished = threading.Event()
    for _ in range(64):
        threading.Thread(target=finished.wait).start()
    untouched = np.empty(2**30, np.uint8)
    maps = [np.memmap("big", mode=mode) for mode in ("r", "c")]
    assert not any(each[:: mmap.PAGESIZE].any() for each in maps)
    time.sleep(0.3)
    return Model(np.eye(problem.n_obs) * len(untouched))


def test_threads_mapped_files_and_untouched_arrays_are_not_memory(folder):
    with open("big", "wb") as file:
        file.truncate(400 * 2**20)
    [record] = evaluate(use_address_space, memory_limit_mb=256, **ONE_RUN)
    assert record.status == "ok", record.error
    assert 10 < record.peak_memory_mb < 256


def fill(problem, kind):
    size = 600 * 2**20
    if kind == "private copy of a file":
        np.memmap("big", mode="c")[:] = 1
    elif kind == "shared memory":
        np.frombuffer(mmap.mmap(-1, size), np.uint8)[:] = 1
    else:
        np.ones(size, np.uint8)
    return Model(np.eye(problem.n_obs))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["array", "shared memory", "private copy of a file"])
def test_memory_that_is_filled_counts_although_it_is_freed_at_once(folder, kind):
    with open("big", "wb") as file:
        file.truncate(600 * 2**20)
    [record] = evaluate(fill, settings={"kind": kind}, memory_limit_mb=256, **ONE_RUN)
    assert record.status == "memory" and record.peak_memory_mb > 256


def fill_in_a_grandchild(problem):
    fill = "import time; held = bytes(range(256)) * 2**21; time.sleep(60)"
    start = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {fill!r}])"
    thread = threading.Thread(target=subprocess.run, args=([sys.executable, "-c", start],))
    thread.start()
    thread.join()


def test_the_memory_of_a_grandchild_counts_although_a_thread_started_its_parent(folder):
    [record] = evaluate(fill_in_a_grandchild, memory_limit_mb=256, time_limit_s=30, **ONE_RUN)
    assert record.status == "memory" and record.peak_memory_mb > 256


def test_a_starved_run_says_so_and_how_to_rerun_it(cli):
    Path("mine.py").write_text(
        "import os, time\n"
        "def learn(problem, core):\n"
        "    os.sched_setaffinity(0, {core})\n"
        "    open('started', 'w').close()\n"
        "    while time.process_time() < 0.8: pass\n"
    )
    core = min(os.sched_getaffinity(0))
    hog = (
        "import os, time\n"
        f"os.sched_setaffinity(0, {{{core}}})\n"
        "while not os.path.exists('started'): time.sleep(0.01)\n"
        "os.setsid()\n"  # Linux may share a core out between sessions first.
        "while True: pass"
    )
    arguments = f"run mine.py --task increment-5 --worlds 1 --time-limit 1 --set core={core} --out r.jsonl"
    with ExitStack() as stack:
        for _ in range(3):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-S", "-c", hog]))
            stack.callback(process.kill)
        done = cli(*arguments.split())
    [record] = load_records("r.jsonl")
    assert record.status == "timeout" and "starved" in record.error and "--rerun failed" in record.error
    assert done.returncode == 1 and "1 of them were starved" in done.stderr


@pytest.mark.slow
def test_a_learner_that_sleeps_past_the_limit_was_not_starved(folder):
    [record] = evaluate(lambda problem: time.sleep(60), time_limit_s=5, **ONE_RUN)
    assert record.error == "The learner ran past the limit of 5 s."


def share_memory(problem, ending):
    from multiprocessing import shared_memory

    from joblib import Parallel, delayed

    block = shared_memory.SharedMemory(create=True, size=4096)
    Parallel(2)(delayed(np.sum)(np.ones(500_000)) for _ in range(2))
    own = [*Path("/dev/shm").glob(f"*[-_]{os.getpid()}[-_]*"), Path("/dev/shm", block.name)]
    Path("made").write_text("\n".join(str(path) for path in own if path.exists()))
    if ending == "crashed":
        os._exit(1)
    while ending == "memory":
        own.append(np.ones(2**22))
    return Model(np.eye(problem.n_obs))


@pytest.mark.parametrize(
    ("ending", "start"),
    [("ok", "fork")]
    + [
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [("crashed", "fork"), ("memory", "fork"), ("ok", "spawn"), ("memory", "spawn")]
    ],
)
def test_nothing_is_left_in_shared_memory(folder, monkeypatch, ending, start):
    monkeypatch.setenv("SPARSE_ENVS_START", start)
    [record] = evaluate(share_memory, settings={"ending": ending}, memory_limit_mb=600, **ONE_RUN)
    made = Path("made").read_text().splitlines()
    assert record.status == ending and len(made) > 2
    assert [path for path in made if os.path.exists(path)] == []
