"""However a command is broken off, repeating it gives the scores of an unbroken one."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from sparse_harness import UsageError, evaluate, load_records
from sparse_harness.running.processes import system
from sparse_harness.running.workers import Worker
from sparse_harness.tasks.task import run_seeds

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")
COUNTED = f"{Path(__file__).parents[2] / 'fixtures' / 'counted.py'}:learn"
RUNS = {"tasks": ["increment-5"], "worlds": 12}
ARGUMENTS = ["run", COUNTED, "--task", "increment-5", "--worlds", "12", "--out", "r.jsonl", "--jobs", "2"]
OUT = Path("r.jsonl")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        return evaluate(COUNTED, **RUNS)


@pytest.fixture
def resumes(unbroken, results):
    def check():
        finished = load_records(OUT)
        starts = [n_starts(record) for record in finished]
        evaluate(COUNTED, out=OUT, **RUNS)
        assert results(load_records(OUT)) == results(unbroken)
        assert [n_starts(record) for record in finished] == starts

    return check


@pytest.fixture
def command(folder):
    with subprocess.Popen(
        [sys.executable, "-m", "sparse_harness", *ARGUMENTS],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        yield process
        process.kill()


def n_starts(record):
    return len(list(Path("starts").glob(f"{run_seeds('public', *record.run).learner}-*")))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", ["ctrl-c", slow("kill"), slow("kill again"), slow("kill everything")])
def test_after_a_signal(command, wait_until, resumes, how):
    wait_until(lambda: OUT.exists() and OUT.stat().st_size)
    time.sleep(random.Random(how).uniform(0, 0.06))
    Path("hold").touch()
    family = psutil.Process(command.pid).children(recursive=True)
    for process in family[::-1] if how == "kill everything" else ():
        with suppress(psutil.NoSuchProcess):
            process.kill()
        time.sleep(0.02)  # A scheduler does not reach them all at once.
    os.killpg(command.pid, signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    message = command.communicate()[1]
    if how == "ctrl-c":
        assert command.returncode == 130 and "repeat the command" in message and "Traceback" not in message
    wait_until(lambda: all(map(is_gone, family)))
    Path("hold").unlink()
    resumes()


@pytest.mark.parametrize(("n_kills", "status"), [(1, "ok"), (2, "crashed")])
@pytest.mark.slow
def test_a_run_that_a_signal_ends_gets_one_more_try(folder, n_kills, status):
    Path("victim.py").write_text(
        "import os, pathlib, signal; from sparse_harness import Model\n"
        "def learn(problem):\n"
        "    pathlib.Path(f'try-{os.getpid()}').touch()\n"
        f"    if len(list(pathlib.Path().glob('try-*'))) <= {n_kills}:\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "    return Model([[1] * problem.n_obs])\n"
    )
    [record] = evaluate("victim.py:learn", tasks=["increment-5"], worlds=1)
    assert record.status == status and len(list(Path().glob("try-*"))) == 2


def test_a_run_that_is_broken_off_is_not_taken_for_a_crash(folder, monkeypatch, wait_until):
    """A worker now and then reports the learner that it kills as it leaves. This stand-in always does."""
    code = (
        "import pathlib, pickle, sys; from sparse_harness.running.job import Result\n"
        "sys.stdin.buffer.peek(); pathlib.Path('working').touch(); sys.stdin.buffer.read()\n"
        "pickle.dump(Result(status='crashed'), sys.stdout.buffer); sys.stdout.flush()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    monkeypatch.setattr(
        system, "start_python", lambda *_: subprocess.Popen([sys.executable, "-c", code], **pipes)
    )
    worker = Worker()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(worker.run, "a job")
        wait_until(Path("working").exists)
        worker.close()
    assert isinstance(run.exception(), InterruptedError)


@pytest.mark.parametrize("cut", [slow(1), 300])
def test_after_a_torn_last_line(folder, resumes, cut):
    evaluate(COUNTED, out=OUT, shard="1/3", **RUNS)
    OUT.write_bytes(OUT.read_bytes()[:-cut])
    assert len(load_records(OUT)) == (4 if cut == 1 else 3)
    resumes()


@pytest.mark.slow
def test_after_a_full_disk(cli, resumes):
    import resource

    done = cli(*ARGUMENTS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)))
    assert done.returncode == 2 and "make room" in done.stderr and "Traceback" not in done.stderr
    assert 0 < len(load_records(OUT)) < 12 and OUT.read_bytes().endswith(b"\n")
    resumes()


@pytest.mark.slow
def test_a_second_command_on_one_file_is_refused(folder, command, wait_until, resumes):
    Path("hold").touch()
    wait_until(Path("starts").exists)
    with pytest.raises(UsageError, match="Another command is writing"):
        evaluate(COUNTED, out=OUT, **RUNS)
    Path("hold").unlink()
    assert command.wait() == 0
    resumes()


@pytest.mark.slow
def test_failures_stay_until_they_are_rerun(cli, unbroken, results):
    Path("fail").touch()
    done = cli(*ARGUMENTS)
    failed = {record.run for record in load_records(OUT) if record.failed}
    assert (
        done.returncode == 1 and f"{len(failed)} of 12 runs failed" in done.stderr and ".log" in done.stderr
    )
    Path("fail").unlink()
    assert {record.run for record in evaluate(COUNTED, out=OUT, **RUNS) if record.failed} == failed
    assert cli(*ARGUMENTS, "--rerun", "failed").returncode == 0
    assert results(load_records(OUT)) == results(unbroken)
    assert [n_starts(record) for record in unbroken] == [1 + (record.run in failed) for record in unbroken]


def test_a_change_is_never_mixed_with_old_records(folder):
    one = {"tasks": ["increment-5"], "worlds": 1, "out": OUT}
    old = evaluate(COUNTED, **one)
    changes = {
        "other settings .size: unset against 2": {"settings": {"size": 2}},
        "the key 'public'": {"key": "dev"},
        "not 'other'": {"name": "other", "rerun": "all"},
        "other limits": {"time_limit_s": 5},
    }
    for message, change in changes.items():
        with pytest.raises(UsageError, match=message):
            evaluate(COUNTED, **one, **change)
    with pytest.raises(UsageError, match="another version of the learner's source"):
        evaluate("raw", name="counted", **one)
    assert load_records(OUT) == old
    assert evaluate(COUNTED, settings={"size": 2}, rerun="all", **one) == load_records(OUT) != old
    assert load_records("r.jsonl.runs/replaced-1.jsonl") == old


@pytest.mark.parametrize("text", ["my notes", "a,b\n1,2\n", '{"not": "ours"}'])
def test_another_kind_of_file_is_left_alone(folder, text):
    OUT.write_text(text)
    with pytest.raises(UsageError, match=r"Line 1 of r\.jsonl is not a record"):
        evaluate(COUNTED, out=OUT, rerun="all", **RUNS)
    assert OUT.read_text() == text


@pytest.mark.parametrize("indices", [(0, 1), (1, 2)])
@pytest.mark.slow
def test_shards_make_up_the_whole(folder, unbroken, results, indices):
    shards = [evaluate(COUNTED, shard=f"{index}/2", **RUNS) for index in indices]
    assert len(shards[0]) == 6 and results(shards[0] + shards[1]) == results(unbroken)
