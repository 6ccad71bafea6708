"""Each command as a user starts it, beside the same work in one process or the plainest way to do it."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import evaluate

ROOT = Path(__file__).parents[2]
RELEASE = "470158c"
NUMBERS = itertools.count()
IN_ONE_PROCESS = """
import sys
from sparse_baselines.controls import pca
from sparse_harness.running.evaluate import run_here
for world in range(int(sys.argv[2])):
    run_here(pca, sys.argv[1], world)
"""
SAVED_STEPS = """
import sys
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task
open_trial(find_task(sys.argv[1]), run_seeds("dev", sys.argv[1], 0)).problem().collect().save("steps.npz")
"""
PARSED = "import json, sys, sparse_harness.cli; [json.loads(line) for f in sys.argv[1:] for line in open(f)]"
ONE_PLOT = """
import sparse_harness.cli
from matplotlib.figure import Figure
figure = Figure(figsize=(12, 10), layout="constrained")
for axes in figure.subplots(3, 3).flat:
    axes.imshow([[0, 1], [2, 3]])
figure.savefig("plain.png")
"""


def python(*arguments, **options):
    """Return a function that starts an interpreter. Each call has a new number in place of `{}`."""

    def start():
        words = [str(word).replace("{}", str(next(NUMBERS))) for word in arguments]
        subprocess.run([sys.executable, *words], check=True, capture_output=True, **options)

    return start


def command(*arguments, **options):
    return python("-P", "-m", "sparse_harness", *arguments, **options)


@pytest.mark.parametrize("learner", ["pca", "basis-search"])
def test_a_first_run_against_check(learner, ratio, folder):
    run = command("run", learner, "--task", "linear-10", "--key", "dev", "--worlds", 1, "--out", "{}.jsonl")
    assert ratio(run, command("check", learner, "--task", "linear-10"), rounds=5) >= 0.5


@pytest.mark.parametrize(("task", "n_worlds"), [("bandit-dense-10", 3), ("linear-20", 30)])
def test_run_against_one_process(task, n_worlds, ratio, folder):
    run = command("run", "pca", "--task", task, "--key", "dev", "--worlds", n_worlds, "--out", "{}.jsonl")
    assert ratio(run, python("-c", IN_ONE_PROCESS, task, n_worlds), rounds=2) >= 0.4


@pytest.mark.parametrize("n_points", [2, 20])
def test_sweep_against_one_process(n_points, ratio, folder):
    budgets = ",".join(str(10_000 - point) for point in range(n_points))
    sweep = command(
        "sweep", "pca", "--task", "linear-20", "--worlds", 1, "--vary", f"budget={budgets}", "--out", "{}"
    )
    assert ratio(sweep, python("-c", IN_ONE_PROCESS, "linear-20", n_points), rounds=2) >= 0.3


@pytest.mark.parametrize("task", ["linear-20", "sprites-4"])
def test_export_against_saving_the_steps_alone(task, ratio, folder):
    export = command("export", "--task", task, "--worlds", 1, "--out", "{}")
    assert ratio(export, python("-c", SAVED_STEPS, task), rounds=2) >= 0.2


@pytest.mark.parametrize("files", ["real/pca", "core/*"])
def test_report_against_parsing_its_files(files, ratio):
    paths = sorted(ROOT.glob(f"leaderboards/{files}/records.jsonl"))
    assert ratio(command("report", *paths), python("-c", PARSED, *paths), rounds=3) >= 0.25


@pytest.mark.parametrize("task", ["bandit-10", "linear-50"])
def test_show_against_a_plain_figure(task, ratio, folder):
    evaluate("pca", tasks=[task], worlds=1, out="run.jsonl")
    assert ratio(command("show", "run.jsonl", "--out", "run.png"), python("-c", ONE_PLOT), rounds=2) >= 0.25


@pytest.mark.parametrize("boards", ["value", "*"])
def test_the_site_against_a_plain_figure(boards, ratio, folder):
    for board in ROOT.glob(f"leaderboards/{boards}/"):
        shutil.copytree(board, Path("leaderboards", board.name))
    assert ratio(command("leaderboard", "--out", "site{}"), python("-c", ONE_PLOT), rounds=1) >= 0.02


@pytest.mark.parametrize("n_worlds", [1, 5])
def test_pca_on_images_against_the_first_release(n_worlds, ratio, folder, request):
    archive = subprocess.run(["git", "-C", ROOT, "archive", "--output", folder / "old.tar", RELEASE])
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "--extract", "--file", "old.tar", "--one-top-level"], check=True)
    places = ":".join(str(folder / "old" / name) for name in ("", "harness", "baselines"))
    run = ["run", "pca", "--task", "sprites-2", "--worlds", n_worlds, "--out"]
    old = command(*run, "old{}.jsonl", env={"PYTHONPATH": places, "OMP_NUM_THREADS": "1"})
    speed = ratio(command(*run, "{}.jsonl"), old, rounds=3)
    lines = [line for path in folder.glob("old*.jsonl") for line in path.read_text().splitlines()]
    assert {json.loads(line)["version"] for line in lines} == {"0.1.0"}
    # Marked only here, so that a failure above is not taken for the expected one.
    request.applymarker(pytest.mark.xfail(reason="Three interpreters start, and the rows take 246 MB."))
    assert speed >= 2
