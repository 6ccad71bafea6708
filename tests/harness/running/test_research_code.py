"""Ordinary research code runs as it is, wherever it is defined."""

import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import MissingExtraWarning, UsageError, evaluate, load_records
from sparse_harness.records.results_file import run_file
from sparse_harness.running.learners.finding import find_learner
from sparse_harness.running.provenance import public_settings
from sparse_harness.tasks.task import run_seeds

ONE_RUN = {"tasks": ["increment-5"], "worlds": 1}
UNMIX = """
import numpy as np
def unmix(data):
    return np.linalg.pinv(np.linalg.lstsq(data.inputs, data.next_observations - data.observations)[0].T)
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def write(**files):
    for name, text in files.items():
        path = Path(*name.split("__")).with_suffix(".py")
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(text)


@pytest.mark.parametrize("start", ["fork", slow("spawn")])
def test_siblings_own_baselines_pools_and_prints(folder, monkeypatch, start):
    monkeypatch.setenv("SPARSE_ENVS_START", start)
    learner = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import beside
from sparse_harness import Model
def work(data):
    return beside.unmix(data)
def learn(problem):
    print("épée")
    data = problem.collect()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        first = pool.apply(work, [data])
    with ProcessPoolExecutor(2) as pool:
        return Model(first + pool.submit(work, data).result())
"""
    write(lab__method=learner, lab__beside="from baselines.linear import unmix", lab__baselines__linear=UNMIX)
    (record,) = evaluate("lab/method.py:learn", out="r.jsonl", **ONE_RUN)
    assert record.solved, record.error
    assert "épée" in run_file("r.jsonl", record.run, ".log").read_text(encoding="utf-8")
    write(lab__baselines__linear=UNMIX + "# changed")
    assert find_learner("lab/method.py:learn").source_hash != record.source_hash


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_a_learners_cyclic_garbage_is_collected(folder, monkeypatch, start):
    monkeypatch.setenv("SPARSE_ENVS_START", start)
    learner = """
import weakref
from sparse_harness import Model
class Node:
    def __init__(self):
        self.loop = self
def learn(problem):
    nodes = [weakref.ref(Node()) for _ in range(50_000)]
    assert nodes[0]() is None
    return Model([[1] * problem.n_obs])
"""
    write(method=learner)
    (record,) = evaluate("method.py:learn", **ONE_RUN)
    assert record.status == "ok", record.error


@pytest.mark.parametrize("named", ["pkg/method.py:learn", slow("pkg.method:learn"), slow("random.py")])
def test_packages_modules_and_unlucky_names(folder, named):
    body = "\nfrom sparse_harness import Model\nlearn = lambda problem: Model(unmix(problem.collect()))"
    write(pkg__maths=UNMIX, pkg__method="from .maths import unmix" + body, random=UNMIX + body)
    Path("pkg/__init__.py").touch()
    assert evaluate(named, **ONE_RUN)[0].solved


SESSION = (
    UNMIX
    + """
from dataclasses import dataclass
from sparse_harness import Model, evaluate
@dataclass
class Config:
    scale: float = SCALE
    tags: frozenset = frozenset("abcdef")
config = Config()
def learn(problem):
    matrix = unmix(problem.collect()) * config.scale
    return Model(lambda observations: observations @ matrix.T)
print(evaluate(learn, tasks=["increment-5"], worlds=1, out="r.jsonl")[0].solved)
"""
)


@pytest.mark.parametrize("where", [slow("script"), "notebook"])
def test_a_learner_in_main_resumes_until_it_changes(folder, where):
    def session(text):
        write(script=text)
        arguments = ["script.py"] if where == "script" else ["-c", text]
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)

    assert session(SESSION.replace("SCALE", "2.0")).stdout == "True\n"
    written = Path("r.jsonl").read_bytes()
    assert session("\n\n" + SESSION.replace("SCALE", "2.0")).stdout == "True\n"
    assert "another version of the learner's source" in session(SESSION.replace("SCALE", "3.0")).stderr
    assert Path("r.jsonl").read_bytes() == written


@pytest.mark.slow
def test_global_randomness_repeats_whatever_the_jobs_and_differs_between_runs(folder, monkeypatch, results):
    def learn(problem):
        import random

        import numpy as np

        from sparse_harness import Model

        problem.collect()
        return Model(np.random.rand(3, problem.n_obs) - random.random())  # noqa: NPY002

    runs = {"tasks": ["bandit-10", "linear-10"], "worlds": 1, "repeats": 2}
    serial = evaluate(learn, **runs)
    assert results(serial) == results(evaluate(learn, jobs=2, **runs))
    monkeypatch.setenv("SPARSE_ENVS_START", "spawn")
    assert results(serial) == results(evaluate(learn, **runs))
    assert len({record.recovery for record in serial}) == 4


def test_an_edit_during_a_command_does_not_reach_its_runs(folder):
    body = "from sparse_harness import Model\ndef learn(problem):\n    open(__file__, 'w').write('spoilt(')\n"
    write(method=UNMIX + body + "    return Model(unmix(problem.collect()))")
    assert all(record.solved for record in evaluate("method.py", tasks=["increment-5"]))


def test_nothing_in_the_learners_process_holds_the_world_its_seed_or_the_key(folder):
    def learn(problem):
        import gc
        import os
        import pickle
        import sys

        import numpy as np

        from sparse_harness import Model

        envs = problem.vector_env(2), problem.env.unwrapped
        problem.collect(100)
        seen, pending = {}, [problem, envs, *gc.get_objects(), dict(os.environ), sys.orig_argv]
        while pending:
            item = pending.pop()
            if id(item) not in seen:
                seen[id(item)] = item
                pending += gc.get_referents(item)
        found = {
            "types": {type(item).__name__ for item in seen.values()},
            "values": {item for item in seen.values() if type(item) in (int, str)},
            "shapes": {item.shape for item in seen.values() if type(item) is np.ndarray},
        }
        with open("found.pickle", "wb") as file:
            pickle.dump(found, file)
        return Model(np.eye(problem.n_obs))

    import pickle

    key = "a-private-key"
    assert evaluate(learn, tasks=["increment-noisy-20"], worlds=1, key=key)[0].status == "ok"
    found, seeds = pickle.loads(Path("found.pickle").read_bytes()), run_seeds(key, "increment-noisy-20", 0)
    assert (
        seeds.learner in found["values"] and "Problem" in found["types"] and (100, 64) not in found["shapes"]
    )
    assert not {seeds.world, seeds.episodes, seeds.probes} & found["values"]
    assert not any(
        key in text or "increment-noisy" in text for text in found["values"] if isinstance(text, str)
    )
    assert not {"LinearWorld", "Seeds", "Task", "Job"} & found["types"] and (64, 20) not in found["shapes"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.slow
def test_a_fork_inherits_neither_the_key_nor_the_workers_pipes(folder):
    """Neither the first host nor the one that follows a crash shares anything with the worker."""
    write(
        method=r"""
import ctypes, os, re
def learn(problem):
    spans = re.findall(r"(?m)^(\w+)-(\w+) rw-p", open("/proc/self/maps").read())
    memory = [(ctypes.c_char * (int(b, 16) - int(a, 16))).from_address(int(a, 16)) for a, b in spans]
    words = (rb"a-publi[c]-word", rb"a-privat[e]-key")
    found = [any(re.search(word, span) for span in memory) for word in words]
    with open("found", "a") as file:
        print(*found, len(os.listdir("/proc/self/fd")), file=file)
    os._exit(3)
# a-public-word
"""
    )
    evaluate("method.py", tasks=["increment-5"], worlds=2, key="a-private-key")
    first, second = Path("found").read_text().splitlines()
    assert first == second and first.startswith("True False")


@pytest.mark.slow
def test_the_learners_commit_is_recorded(folder):
    write(method=UNMIX + "from sparse_harness import Model\nlearn = lambda p: Model(unmix(p.collect()))\n")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "method.py"], ["commit", "-m", "Add"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    evaluate("method.py", out="r.jsonl", **ONE_RUN)
    assert load_records("r.jsonl")[0].learner_commit == commit
    Path("method.py").write_text(Path("method.py").read_text() + "\n")
    assert evaluate("method.py", **ONE_RUN)[0].learner_commit == f"{commit}-dirty"


def test_settings_are_published_without_secrets_or_folders(folder):
    shown = public_settings(
        {"hf_token": "abc", "n_tokens": 3, "weights": [str(folder / "w.pt")], "rate": "1/2"}
    )
    assert str(folder) not in str(shown) and shown["weights"][0].endswith("w.pt")
    assert (shown["n_tokens"], shown["rate"]) == (3, "1/2") and "abc" not in shown["hf_token"]
    assert shown["hf_token"] != public_settings({"hf_token": "abd"})["hf_token"]
    assert shown["weights"] != public_settings([str(folder / "other" / "w.pt")])


def test_a_learner_that_cannot_be_sent_is_refused():
    import threading

    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be sent to another process"):
        evaluate(lambda problem: lock, **ONE_RUN)


def test_a_learners_warning_of_a_missing_extra_reaches_the_caller(tmp_path):
    learner = tmp_path / "plain.py"
    learner.write_text(
        "import warnings\n"
        "from sparse_baselines.controls import raw\n"
        "from sparse_harness import MissingExtraWarning\n"
        "def learn(problem):\n"
        "    warnings.warn('It would do better with torch.', MissingExtraWarning)\n"
        "    return raw(problem)\n"
    )
    with pytest.warns(
        MissingExtraWarning, match=r"^It would do better with torch\. Such runs are not ranked"
    ):
        (record,) = evaluate(str(learner), tasks=["increment-5"], worlds=1, out=None)
    assert record.status == "ok"


@pytest.mark.parametrize("way", ["import torch", "torch = __import__('tor' + 'ch')"])
@pytest.mark.slow
def test_torch_is_seeded_when_a_new_interpreter_imports_it_late(folder, monkeypatch, way):
    write(
        late="from sparse_harness import Model\n"
        f"def learn(problem):\n    {way}\n    problem.collect()\n"
        "    return Model(torch.randn(5, problem.n_obs).numpy())"
    )
    forked = evaluate("late.py", **ONE_RUN)
    monkeypatch.setenv("SPARSE_ENVS_START", "spawn")
    spawned = evaluate("late.py", **ONE_RUN)
    assert spawned[0].mcc == forked[0].mcc > 0
    assert "torch" in spawned[0].dependencies


def test_a_host_ends_with_its_worker_although_another_process_is_its_parent():
    """In a venv on Windows, python.exe is a launcher whose child is the real interpreter."""
    host = [sys.executable, "-c", "from sparse_harness.running.host.main import main; main()"]
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as worker:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*host, str(worker.pid), "spawn"], **pipes) as process:
            assert process.stdout.read(1)  # It says that it is ready.
            worker.kill()
            assert process.wait(30) == 1
