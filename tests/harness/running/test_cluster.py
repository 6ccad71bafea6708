import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

import sparse_envs
from sparse_harness import UsageError, evaluate, load_model, sweep
from sparse_harness.records.record import RunId
from sparse_harness.running.job import Job
from sparse_harness.running.learners.finding import find_learner
from sparse_harness.running.workers import Worker
from sparse_harness.tracks.suites import find_task, load_suite

distributed = pytest.importorskip("distributed")
COUNTED = f"{Path(__file__).parents[2] / 'fixtures' / 'counted.py'}:learn"
ON_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}
WORKER = ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(folder):
    with distributed.LocalCluster(**ON_LOOPBACK, n_workers=2, threads_per_worker=1) as running:
        yield running


@pytest.mark.slow
def test_scores_equal_the_local_ones_when_a_worker_is_killed_midway(cluster, results, wait_until):
    killed = []

    def kill_one():
        wait_until(lambda: len(list(Path("starts").glob("*"))) >= 2)
        victim = psutil.Process(cluster.workers[0].pid)
        killed.extend(victim.children(recursive=True))
        victim.kill()
        Path("hold").unlink()

    Path("hold").touch()
    killer = threading.Thread(target=kill_one)
    killer.start()
    remote = evaluate(COUNTED, cluster=cluster.scheduler_address, out="r.jsonl")
    killer.join()
    assert len(killed) >= 2 and len(list(Path("starts").iterdir())) == 13
    assert results(remote) == results(evaluate(COUNTED))
    with pytest.raises(UsageError, match="no setting of counted called 'sise'"):
        evaluate(COUNTED, settings={"sise": 2}, cluster=cluster.scheduler_address)


@pytest.mark.slow
def test_a_sweep_on_a_cluster_has_the_local_scores_and_brings_its_models_home(cluster):
    runs = {"vary": {"size": [2, 3]}, "tasks": ["increment-5"], "worlds": 2}
    remote = sweep(COUNTED, cluster=cluster.scheduler_address, out="grid", save_models=True, **runs)
    scores = [{(r.label, r.run): r.mcc for r in each.records} for each in (remote, sweep(COUNTED, **runs))]
    assert scores[0] == scores[1] and load_model("grid/counted,size=3.jsonl").decoder.shape == (3, 5)


def test_a_local_learner_reaches_a_machine_without_its_files(folder):
    Path("lab/baselines").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[3] / "examples" / "least_squares.py", "lab/baselines/maths.py")
    Path("lab/method.py").write_text("from baselines.maths import learn")
    job = Job(
        run=RunId("increment-5", 0, 0),
        task=find_task("increment-5"),
        learner=find_learner("lab/method.py"),
        settings={},
        key="dev",
        folder="lab",
    )
    shutil.rmtree("lab")
    with closing(Worker()) as worker:
        assert worker.run(job).fields["solved"]


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("ending", ["SIGKILL", pytest.param("SIGTERM", marks=pytest.mark.slow)])
def test_a_cluster_without_workers_and_then_without_a_scheduler_gets_a_line_each(folder, wait_until, ending):
    start = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--scheduler-file", "scheduler.json"]
    start += ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        scheduler = stack.enter_context(subprocess.Popen(start, stderr=subprocess.DEVNULL))
        stack.callback(scheduler.kill)
        wait_until(lambda: Path("scheduler.json").exists() and "}" in Path("scheduler.json").read_text())
        address = json.loads(Path("scheduler.json").read_text())["address"]
        run = [sys.executable, "-m", "sparse_harness", "run", "raw", "--cluster", address]
        command = stack.enter_context(subprocess.Popen(run, stderr=subprocess.PIPE, text=True))
        stack.callback(command.kill)
        assert command.stderr.readline().startswith("Warning: The Dask cluster has no worker.")
        scheduler.send_signal(getattr(signal, ending))
        [line] = command.communicate(timeout=120)[1].splitlines()
    assert command.returncode == 2 and f"scheduler at {address} was lost" in line and "repeat" in line


@pytest.mark.slow
def test_a_users_recording_reaches_workers_that_cannot_see_its_file(cluster, results, monkeypatch):
    Path("log.csv").write_text("a,b\n" + "".join(f"{row % 7},{row % 5}\n" for row in range(60)))
    Path("own.toml").write_text(
        '[[tasks]]\nname = "log"\nrecording = { file = "log.csv", latents = ["a", "b"] }'
    )
    local = evaluate("raw", suite="own.toml")

    def load_and_remove(source):
        suite = load_suite(source)
        Path("log.csv").unlink()
        return suite

    monkeypatch.setattr("sparse_harness.tracks.suites.load_suite", load_and_remove)
    assert results(evaluate("raw", suite="own.toml", cluster=cluster.scheduler_address)) == results(local)


@pytest.mark.slow
def test_a_worker_at_another_commit_of_the_same_version_is_refused(folder):
    other = folder / "other"
    shutil.copytree(Path(sparse_envs.__file__).parent, other / "sparse_envs")
    with (other / "sparse_envs" / "world.py").open("a") as file:
        file.write("# another commit\n")
    with (
        distributed.LocalCluster(**ON_LOOPBACK, n_workers=0) as cluster,
        subprocess.Popen(
            [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *WORKER],
            env=os.environ | {"PYTHONPATH": str(other)},
            stderr=subprocess.DEVNULL,
        ) as worker,
    ):
        try:
            with pytest.raises(UsageError, match=r"A worker has sparse-envs .*Install the same commit"):
                evaluate("raw", cluster=cluster.scheduler_address, out="r.jsonl")
        finally:
            worker.kill()
    assert not Path("r.jsonl").exists()
