"""`run --save-models`, `load_model` and `task_env`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import UsageError, evaluate, load_model, score, task_env
from sparse_harness.running.evaluate import run_here

HELPER = """
from functools import cache, cached_property

@cache
def gain():
    return 3.0

class Unmixer:
    def __init__(self, effects):
        self.effects = effects

    @cached_property
    def matrix(self):
        import numpy as np
        return np.linalg.pinv(self.effects) * gain()
"""
CLOSURE = """
import numpy as np
import helper
from sparse_harness import Model

class Tripwire:
    def __reduce__(self):
        return open, ("unpickled", "w")

def learn(problem):
    data = problem.collect(500)
    unmixer = helper.Unmixer(np.linalg.lstsq(data.inputs, data.next_observations - data.observations)[0].T)
    unmixer.others = Tripwire(), problem.env, problem.vector_env(2)
    return Model(lambda seen: (seen @ unmixer.matrix.T)[:, : problem.n_latents])
"""
AWKWARD = """
import os, threading
import numpy as np
from sparse_harness import Model

class Fatal:
    def __reduce__(self):
        os._exit(3)

def learn(problem, kind):
    held = {"lock": threading.Lock(), "fatal": Fatal(), "fine": 1}[kind]
    return Model(lambda seen: seen * (held is not None))
"""
TORCH = """
import torch
from sparse_harness import Model

class Encoder(torch.nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(n_in, n_out)), torch.nn.Dropout()
        )

    def forward(self, seen):
        return self.layers(seen)

class Shift(torch.nn.Module):
    def forward(self, features, inputs):
        return features + inputs.sin()

def learn(problem):
    problem.collect(100)
    return Model(Encoder(problem.n_obs, problem.n_latents), transition=Shift())
"""
ONE = {"tasks": ["increment-5"], "worlds": 1, "out": "r.jsonl"}


def elsewhere(code):
    """Run code in a new interpreter, in a folder that has the results and none of the learner's files."""
    shutil.copytree(".", "moved", ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    done = subprocess.run([sys.executable, "-c", code], cwd="moved", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_closure_comes_back_without_its_files_and_only_load_model_unpickles(folder, invoke):
    Path("helper.py").write_text(HELPER)
    Path("mine.py").write_text(CLOSURE)
    invoke("run", "mine.py", "--task", "increment-5", "--worlds", "2", "--out", "r.jsonl", "--save-models")
    invoke("report", "r.jsonl")
    assert not Path("unpickled").exists()
    code = """
from sparse_harness import load_model, score, task_env
model = load_model("r.jsonl", task="increment-5", world=1)
print([score(model, task_env("increment-5", world)).solved for world in (0, 1)])
"""
    assert elsewhere(code) == "[False, True]\n" and Path("moved/unpickled").exists()

    for options, cause in [({"world": 2}, "no run of 'increment-5' on world 2"), ({"task": "x"}, "no task")]:
        with pytest.raises(UsageError, match=cause):
            load_model("r.jsonl", **options)
    file = Path("r.jsonl.runs/increment-5-w0-r0.pkl")
    for content in (file.read_bytes()[:50], file.with_name("increment-5-w1-r0.pkl").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(UsageError, match="is damaged, or belongs to another run"):
            load_model("r.jsonl")
    assert not Path("unpickled").exists()
    file.unlink()
    with pytest.raises(UsageError, match="--save-models --rerun all"):
        load_model("r.jsonl")
    with pytest.warns(UserWarning, match="1 finished run"):
        evaluate("mine.py", save_models=True, **ONE)


@pytest.mark.slow
def test_torch_modules_come_back_without_their_classes(folder):
    pytest.importorskip("torch")
    Path("mine.py").write_text(TORCH)
    (record,) = evaluate("mine.py", tasks=["action-diagonal"], worlds=1, out="r.jsonl", save_models=True)
    code = """
from sparse_harness import load_model, score, task_env
found = score(load_model("r.jsonl"), task_env("action-diagonal"))
print(found.mcc, found.nnz)
"""
    mcc, nnz = map(float, elsewhere(code).split())
    assert mcc == pytest.approx(record.mcc, abs=0.02)  # On other probes.
    assert nnz == record.nnz == 20  # Each feature reads itself and one input.


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "task"), [("pca", "go2-knees"), ("tile-coding", "mountain-car")])
def test_a_model_of_recorded_steps_comes_back(learner, task, folder, needs_tasks):
    needs_tasks(task)
    (record,) = evaluate(learner, tasks=[task], worlds=1, out="r.jsonl", save_models=True)
    scores = run_here(lambda problem: load_model("r.jsonl"), task, key="public").scores
    assert scores.get("mcc", scores.get("mapve")) == pytest.approx(record.mcc or record.mapve)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "cause"), [("lock", "cannot pickle"), ("fatal", "exited with code 3")])
def test_a_model_that_cannot_be_saved_keeps_its_score(kind, cause, folder, results):
    Path("mine.py").write_text(AWKWARD)
    runs = {"settings": {"kind": kind}, **ONE, "worlds": 2}
    with pytest.warns(UserWarning, match=f"scored, but not saved.*{cause}"):
        records = evaluate("mine.py", save_models=True, **runs)
    assert results(records) == results(evaluate("mine.py", **runs | {"out": None}))
    assert cause in Path("r.jsonl.runs/increment-5-w1-r0.log").read_text()


def test_a_rerun_sets_the_models_aside_with_their_records(folder):
    evaluate("pca", save_models=True, **ONE)
    kept = {file.name: file.read_bytes() for file in Path("r.jsonl.runs").glob("increment-5-*")}
    evaluate("pca", rerun="all", **ONE)
    aside = Path("r.jsonl.runs/replaced-1.jsonl")
    assert {file.name: file.read_bytes() for file in Path(f"{aside}.runs").iterdir()} == kept
    assert score(load_model(aside), task_env("increment-5")).valid
    with pytest.raises(UsageError, match="no saved model"):
        load_model("r.jsonl")


def test_a_model_is_refused_where_it_cannot_be_right(made_up, saved, folder):
    saved(made_up("a", lambda task, world: "timeout" if world else True, dependencies={"python": "3.2.0"}))
    Path("results.jsonl.runs").mkdir()
    Path("results.jsonl.runs/linear-10-w0-r0.pkl").touch()
    for call, cause in [
        (lambda: load_model("results.jsonl"), "4 tasks, so name one"),
        (lambda: load_model("results.jsonl", "linear-10", 1), "ended as timeout"),
        (lambda: load_model("results.jsonl", "linear-10", 0), "Python 3.2.0 saved"),
        (lambda: evaluate("pca", save_models=True), "an out as well"),
        (lambda: evaluate("oracle", save_models=True, out="r.jsonl"), "no model to save"),
    ]:
        with pytest.raises(UsageError, match=cause):
            call()


def test_task_env_tells_worlds_keys_and_own_suites_apart(folder):
    first, again, second, dev = (
        ground_truth(task_env("linear-10", *place)).A_s for place in [(), (0, "public"), (1,), (0, "dev")]
    )
    assert (
        np.array_equal(first, again) and not np.array_equal(first, second) and not np.array_equal(first, dev)
    )
    Path("mine.toml").write_text(
        '[[tasks]]\nname = "two"\nenv = "VectorIncrement-v0"\nsettings = { n_latents = 2 }'
    )
    assert task_env("two", suite="mine.toml").reset(seed=0)[0].shape == (2,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["linear10"], "Did you mean 'linear-10'"),
        (["linear-10", -1], "world=-1"),
        (["linear-10", "dev"], "world='dev'"),
        (["go2-leg"], "is a recording"),
        (["acrobot"], "gets recorded steps"),
    ],
)
def test_task_env_names_why_there_is_no_environment(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        task_env(*arguments)
