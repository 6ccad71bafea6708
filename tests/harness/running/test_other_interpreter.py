"""A learner under `--python` meets the scores, the limits and the checks of any other."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError, evaluate, sweep
from sparse_harness.leaderboard.entries import load_entry
from sparse_harness.leaderboard.reproducing import shell_script

pytestmark = pytest.mark.skipif(os.name == "nt", reason="links NumPy into another environment")
OUTSIDE = """
import numpy as np

def learn(data, scale=1):
    print("stray" * 50_000)
    effects = np.linalg.lstsq(data["inputs"], data["next_observations"] - data["observations"], rcond=None)[0]
    return lambda observations: print("stray") or scale * observations @ np.linalg.pinv(effects)
"""
INSIDE = """
from outside import learn as fit
from sparse_harness import Model

def learn(problem):
    return Model(fit(vars(problem.collect())))
"""
ONE = {"tasks": ["increment-5"], "worlds": 1}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An interpreter that has NumPy, and nothing of ours."""
    folder = tmp_path_factory.mktemp("env")
    venv.create(folder, symlinks=True)
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        next(folder.glob("lib/*/site-packages")).joinpath(path.name).symlink_to(path)
    return folder / "bin/python"


def run(body, python, **options):
    Path("mine.py").write_text(f"import os, signal, time, numpy as np\ndef learn(data):\n    {body}\n")
    return evaluate("mine.py", python=python, **ONE | options)[0]


def check_same_scores(python):
    Path("outside.py").write_text(OUTSIDE)
    Path("inside.py").write_text(INSIDE)
    options = {"tasks": ["increment-5", "linear-10"], "worlds": 1}
    there, here = evaluate("outside.py", python=python, **options), evaluate("inside.py", **options)
    for one, other in zip(there, here, strict=True):
        assert one.ranked and (one.solved, one.nnz, one.steps) == (other.solved, other.nnz, other.steps)
        assert one.recovery == pytest.approx(other.recovery, abs=1e-9)
        assert one.dependencies == other.dependencies and not other.interpreter
    assert [record.solved for record in there] == [True, False]
    return there[0].interpreter


def test_it_is_ranked_with_the_scores_that_it_has_here(python, folder):
    assert check_same_scores(python) == {"python": sys.version.split()[0], "numpy": np.__version__}


@pytest.mark.slow
def test_so_it_is_under_the_oldest_python_with_numpy_1(folder):
    oldest = shutil.which("python3.9")
    if oldest is None or subprocess.run([oldest, "-m", "venv", "old"], capture_output=True).returncode:
        pytest.skip("needs python3.9 on PATH")
    subprocess.run(["old/bin/pip", "install", "--quiet", "numpy<2"], check=True)
    versions = check_same_scores("old/bin/python")
    assert versions["python"].startswith("3.9.") and versions["numpy"].startswith("1.")


@pytest.mark.parametrize(
    ("body", "options", "status", "words"),
    [
        ("1 / 0", {}, "error", "ZeroDivisionError: division by zero (mine.py, line 3)"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", {}, "crashed", "Segmentation fault"),
        ("os.fork() or time.sleep(60); os._exit(3)", {}, "crashed", "exited with code 3"),
        ("time.sleep(60)", {"time_limit_s": 1}, "timeout", "limit of 1 s"),
        ("kept = np.ones(10**8); time.sleep(60)", {"memory_limit_mb": 500}, "memory", "500 MB"),
        ("return np.eye(5)", {}, "error", "Return a function"),
        ("return lambda rows: rows - rows.mean(axis=0)", {}, "error", "row by row"),
        ("raise type('Unsupported', (Exception,), {})('no')", {}, "unsupported", "no"),
    ],
)
def test_a_failure_there_gets_its_status(body, options, status, words, python, folder):
    record = run(body, python, **options)
    assert record.status == status and words in record.error


def test_it_gets_the_images_and_the_windows_of_an_export(python, folder):
    Path("suite.toml").write_text(
        'schema_version = 1\nname = "s"\n[[tasks]]\nname = "t"\nenv = "SparseLinear-v0"\nbudget = 200\n'
        'window = 3\nsettings = { n_latents = 2, n_targets = 1, mixing = "sprites", image_size = 16 }\n'
    )
    body = """assert data["observations"].shape == (200, 16, 16, 3) and data["window"] == 3
    def decode(frames, inputs):
        assert (frames.dtype, frames.shape[1:], inputs.shape[1]) == (np.uint8, (3, 16, 16, 3), 2)
        return frames[:, -1, :, :, 0].sum(axis=1)[:, 6:8]
    return decode"""
    assert run(body, python, suite="suite.toml", tasks=None).error is None


def test_a_bad_interpreter_or_learner_stops_the_command(python, folder):
    venv.create("bare", symlinks=True)
    Path("script").write_text("#!/bin/sh\necho hello")
    Path("script").chmod(0o755)
    for path, cause in [("none", "no program"), ("./script", "not answer"), ("bare/bin/python", "NumPy")]:
        with pytest.raises(UsageError, match=cause):
            run("pass", path)
    with pytest.raises(UsageError, match=r"path\.py:function"):
        evaluate("pca", python=python)
    with pytest.raises(UsageError, match="cannot be saved"):
        run("pass", python, save_models=True, out="out.jsonl")
    with pytest.raises(UsageError, match="No module named 'scipy'"):
        run("pass\nimport scipy", python)


def test_a_changed_file_is_not_resumed(python, folder):
    Path("scale.txt").write_text("2")
    body = "scale = float(open('scale.txt').read()); return lambda rows: scale * rows"
    assert run(body, python, out="out.jsonl").status == "ok"
    Path("scale.txt").write_text("3")
    with pytest.raises(UsageError, match=r"scale\.txt"):
        run(body, python, out="out.jsonl", worlds=2)


def test_check_and_sweep_take_it(python, cli):
    Path("outside.py").write_text(OUTSIDE)
    assert "Solved" in cli("check", "outside.py", "--python", python).stdout
    assert sweep("outside.py", {"scale": [2]}, python=python, **ONE).rows[0]["solved"] == 1
    with pytest.raises(UsageError, match="size"):
        sweep("outside.py", {"size": [2]}, python=python, **ONE)


def test_its_entry_names_the_interpreter_in_its_commands(made_up, enter, invoke):
    versions = {"python": "3.9.18", "numpy": "1.26.4", "x; rm": "1"}
    entry = enter(made_up("old", True, entry_point="old.py:learn", schema_version=3, interpreter=versions))
    commands = shell_script(load_entry(entry), None)
    assert (
        "python3.9 -m venv .own" in commands and "numpy==1.26.4" in commands and "rm" not in commands.split()
    )
    assert commands.endswith('--python "$own"')
    with pytest.raises(UsageError, match="Name one with --python"):
        invoke("verify", entry, "--rerun")
