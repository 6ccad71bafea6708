"""Models that release 0.1.0 saved load and decode alike, and today's name no module that could move."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import evaluate, load_model
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task

pytestmark = pytest.mark.slow
RELEASE = "470158c"
OWN = """
import torch
from sparse_harness import Model

class Encoder(torch.nn.Linear):
    def forward(self, seen):
        return super().forward(seen).tanh()

def learn(problem):
    problem.collect(100)
    return Model(Encoder(problem.n_obs, problem.n_latents))
"""
SAVE = """
import ast, sys
import numpy as np
from sparse_harness import evaluate, load_model
learner, task, n_obs, settings = ast.literal_eval(sys.argv[1])
evaluate(learner, tasks=[task], worlds=1, settings=settings, out="old.jsonl", save_models=True)
features = load_model("old.jsonl").decode(np.random.default_rng(0).random((20, n_obs)))
np.save("features.npy", features if isinstance(features, np.ndarray) else features.toarray())
"""
BRIEF = {"n_mlp_steps": 5, "n_steps": 5}
CASES = [
    ("basis-search", "linear-10", {}),
    ("basis-search", "nonlinear-5", {"effort": 0.25}),
    ("basis-search", "curved-2", {"effort": 0.3}),
    ("sparse-jacobians", "action-diagonal", {"n_steps": 6, "n_layers": 1}),
    ("mechanism-sparsity-vae", "action-diagonal", {"n_steps": 5}),
    ("curious-plus", "increment-5", {}),
    ("ivae", "nonlinear-5", BRIEF | {"encoder": "mlp"}),
    ("ivae", "sprites-1", BRIEF),
    ("tile-coding", "mountain-car", {}),
    ("scope", "mountain-car", {"n_rounds": 1}),
    ("mine.py:learn", "increment-5", {}),
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The environment variables under which Python imports the release."""
    root = tmp_path_factory.mktemp("release")
    archive = ["git", "archive", "-o", root / "release.tar", RELEASE, "sparse_envs", "harness", "baselines"]
    if subprocess.run(archive, cwd=Path(__file__).parents[3]).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "xf", "release.tar"], cwd=root, check=True)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(str(root / part) for part in ("", "harness", "baselines"))
    }


def dense(features):
    return features if isinstance(features, np.ndarray) else features.toarray()


@pytest.mark.parametrize(("learner", "task", "settings"), CASES)
def test_a_model_of_the_release_decodes_alike(learner, task, settings, release, folder):
    Path("mine.py").write_text(OWN)
    n_obs = open_trial(find_task(task), run_seeds("public", task, 0)).spec.n_obs
    subprocess.run(
        [sys.executable, "-c", SAVE, repr((learner, task, n_obs, settings))], env=release, check=True
    )
    assert b'"version":"0.1.0' in Path("old.jsonl").read_bytes()
    observations = np.random.default_rng(0).random((20, n_obs))
    np.testing.assert_allclose(dense(load_model("old.jsonl").decode(observations)), np.load("features.npy"))

    evaluate(learner, tasks=[task], worlds=1, settings=settings, out="new.jsonl", save_models=True)
    (pickled,) = Path("new.jsonl.runs").glob("*.pkl")
    assert not [name for name in imported_by(pickled.read_bytes()) if name.startswith("sparse_")]
    assert len(dense(load_model("new.jsonl").decode(observations))) == 20


def imported_by(pickled):
    modules = []

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.append(module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickled)).load()
    return modules
