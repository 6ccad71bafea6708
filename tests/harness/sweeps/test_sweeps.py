"""`sparse-envs sweep`: its grid, its worlds, its resuming and its summary."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Sweep, UsageError, load_records, report, sweep, task_env
from sparse_harness.running.learners.finding import listed_learners
from sparse_harness.sweeps.points import folder_records, point_file

COUNTED = f"{Path(__file__).parents[2] / 'fixtures' / 'counted.py'}:learn"
TYPED = """
from __future__ import annotations
from pathlib import Path
from typing import Literal

def learn(problem, rate=0.1, prior: Literal["laplace", "normal"] = "normal", depth: int | None = 1):
    Path("started").touch()
"""
SMALL = {"tasks": ["increment-5"], "worlds": 2}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def by_run(records):
    return sorted(
        (r.label, r.run, r.model_dump_json(exclude={"wall_time_s", "cpu_time_s", "peak_memory_mb"}))
        for r in records
    )


@pytest.fixture
def at(made_up):
    """Make up a learner's records at a point, with a mcc for each of five worlds."""

    def make(name, mccs, **point):
        fields = {"settings": {k: v for k, v in point.items() if k != "budget"}, "point": point}
        fields["task_hash"] = str(point.get("budget"))
        records = made_up(name, False, tasks=1, worlds=5, **fields)
        return [
            r.model_copy(update={"mcc": mcc})
            for r, mcc in zip(records, np.broadcast_to(mccs, 5).tolist(), strict=True)
        ]

    return make


def test_a_grid_runs_each_point_on_the_same_dev_worlds_and_resumes(folder, invoke):
    axes = ["--vary", "size=2, 5", "--vary", "budget=50,1e2", "--task", "increment-5", "--worlds", "2"]
    command = ["sweep", COUNTED, *axes, "--out", "grid", "--metric", "mcc", "--plot", "curves.svg"]
    done = invoke(*command)
    assert done.exit_code == 0 and "The best for counted is size=5." in done.stdout
    records = load_records("grid/counted,budget=100,size=2.jsonl")
    assert [(r.key, r.settings, r.steps, r.ranked) for r in records] == [("dev", {"size": 2}, 100, False)] * 2
    # This learner's answer depends on the run's seed alone, so equal scores mean equal worlds and probes.
    assert [r.mcc for r in records] == [r.mcc for r in load_records("grid/counted,budget=50,size=2.jsonl")]
    assert "counted, budget=50" in Path("curves.svg").read_text()
    assert invoke(*command).stdout == done.stdout == invoke("report", "grid", "--metric", "mcc").stdout
    assert len(list(Path("starts").iterdir())) == 8

    with pytest.raises(UsageError, match="different axes"):
        sweep("pca", {"budget": [50]}, out="grid")
    with pytest.raises(UsageError, match="different versions of the learner's source"):
        sweep("ica", {"budget": [7], "size": [1]}, out="grid", name="counted", **SMALL)
    with pytest.raises(UsageError, match="part of a sweep"):
        invoke("submit", "grid/counted,budget=100,size=2.jsonl")


@pytest.mark.parametrize(
    ("task", "axis", "values"),
    [
        ("linear-10", "env.process_noise", [0.01, 0.5]),
        ("bandit-10", "env.horizon", [2, 200]),
        ("passive-graph-10", "env.initial_deviation", [0.0, 3.0]),
        ("increment-5", "env.process_noise", [0.0, 0.5]),
        ("linear-10", "env.observation_noise", [0.0, 1.0]),
        ("linear-10", "budget", [100, 1000]),
    ],
)
def test_points_share_their_worlds_matrices(task, axis, values):
    for world in range(3):
        usual = ground_truth(task_env(task, world, "dev"))
        for value in values:
            varied = ground_truth(task_env(task, world, "dev", point={axis: value}))
            assert all(
                np.array_equal(getattr(varied, name), getattr(usual, name)) for name in ("A_s", "A_a", "E")
            )


@pytest.mark.slow
def test_points_share_their_mechanisms_and_the_dynamics_behind_images():
    quiet, noisy = (ground_truth(task_env("sprites-1", point={"env.process_noise": x})) for x in (0.01, 0.5))
    assert np.array_equal(quiet.A_s, noisy.A_s) and np.array_equal(quiet.A_a, noisy.A_a)
    quiet, noisy = (
        ground_truth(task_env("controlled-10", point={"env.process_noise": x})) for x in (0.01, 0.1)
    )
    states, inputs, following = quiet.probes(50, np.random.default_rng(0))
    assert np.allclose(noisy.dynamics.transition(states, inputs), following)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "task", "metric"),
    [
        ("pca", "go2-knees", "recovery"),
        ("fourier", "acrobot", "mapve"),
        ("pca", "time-diagonal", "rank_recovery"),
    ],
)
def test_any_kind_of_task_is_swept_by_its_suites_score(learner, task, metric, folder, needs_tasks):
    needs_tasks(task)
    shown = sweep(learner, {"budget": [100, 200]}, tasks=[task], worlds=1, plot="curves.png")
    assert [(record.status, record.steps) for record in shown.records] == [("ok", 100), ("ok", 200)]
    assert [row[metric] for row in shown.rows[::2]] == pytest.approx(
        [r[metric] for r in shown.records], rel=1e-5
    )
    assert f"{metric}_low" in shown.rows[0]


@pytest.mark.slow
def test_runs_meet_the_matrices_that_task_env_shows(folder):
    sweep("oracle", {"env.process_noise": [0.01, 0.5]}, tasks=["linear-10"], worlds=3, out="noise")
    for world in range(3):
        truth = ground_truth(task_env("linear-10", world, "dev"))
        for file in Path("noise").glob(f"*.runs/linear-10-w{world}-r0.npz"):
            # The runs' arrays are in units of the states' spread, which leaves the diagonal as it is.
            assert np.diag(np.load(file)["true_model"]) == pytest.approx(np.diag(truth.A_s))
    assert len(list(Path("noise").glob("*.runs/*.npz"))) == 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "needs an axis"),
        ("--vary rate", "NAME=V1,V2"),
        ("--vary rate=", "no values"),
        ("--vary rate=1,,2", "an empty value"),
        ("--vary rate=[1,2],[3", "not valid JSON"),
        ("--vary rate=1,1.0", "twice"),
        ('--vary rate=1,"1"', "twice"),
        ("--vary rate=1,nan", "finite"),
        ("--vary rate=1 --vary rate=2", "twice"),
        ("--vary rate=1 --set rate=2", "both set and varied"),
        ("--vary budget=100,1k", "budget='1k'"),
        ("--vary budget=1,000", "budget=0"),
        ("--vary env.proces_noise=0,1", "Did you mean 'process_noise'"),
        ("--vary env.process_noise=0,-1", "At env.process_noise=-1"),
        ("--vary env.mixing=linear,curvy", "'curvy' is not known"),
        ("--vary env.world_seed=1,2", "each run derives itself"),
        ("--vary env.horizon=5 --task mountain-car", "different tracks"),
        ("--vary budget=10 --metric mmc", "Did you mean 'mcc'"),
        ("--vary budget=10 --plot curves.gif", "kind of picture"),
        ("--vary budget=10 --format pdf", "no format"),
        ("--vary budget=10 --jobs 0", "jobs=0"),
        ("--vary budget=10 --out typed.py", "not a folder"),
        ("--vary budget=10,20 --worlds 100000 --repeats 6", "1,200,000 runs"),
        (" ".join(f"--vary {axis}=1,2,3,4,5,6" for axis in "abcd"), "over 1,000 points"),
        ("--vary rate=0.1,0.o1", "rate='0.o1' is text"),
        slow("--vary rat=1,2", "Did you mean 'rate'"),
        slow("--vary prior=normal,laplase", "'laplase' does not fit its annotation"),
        slow("--vary depth=None,1.5", "1.5 does not fit its annotation"),
    ],
)
def test_a_mistake_is_refused_before_any_run(arguments, cause, folder, invoke):
    Path("typed.py").write_text(TYPED)
    with pytest.raises(UsageError, match=cause):
        invoke("sweep", "typed.py", "--task", "increment-5", *arguments.split())
    assert {path.name for path in folder.iterdir()} <= {"typed.py", "__pycache__"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learners", "vary", "task", "cause"),
    [
        (["ica"], {"contrast": ["exp", "cub"]}, "linear-10", "contrast='cub'"),
        (["scope"], {"n_atom": [10]}, "acrobot", "no setting of scope called 'n_atom'"),
        ([COUNTED, "pca"], {"size": [1]}, "linear-10", "no setting of pca called 'size'"),
        (["fourier"], {"env.horizon": [5]}, "acrobot", "the value domains take none"),
        (["pca"], {"budget": [100, 10**6]}, "go2-leg", "may get only the first"),
    ],
)
def test_shipped_learners_and_tasks_refuse_their_own_values_first(
    learners, vary, task, cause, folder, needs_tasks
):
    needs_tasks(task)
    assert learners[-1] in listed_learners()
    with pytest.raises(UsageError, match=cause):
        sweep(learners, vary, tasks=[task], out="grid")
    assert list(folder.iterdir()) == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_a_killed_sweep_ends_with_the_scores_of_an_unbroken_one(folder, wait_until):
    vary = {"size": [2, 3, 4], "budget": [50, 100]}
    command = [sys.executable, "-m", "sparse_harness", "sweep", COUNTED, "--out", "grid", "--jobs", "2"]
    command += ["--vary", "size=2,3,4", "--vary", "budget=50,100", "--task", "linear-10", "--worlds", "5"]
    for n_records in (3, 14):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            wait_until(lambda n=n_records: len(folder_records(Path("grid"))) >= n)
            process.kill()
    finished = by_run(folder_records(Path("grid")))
    assert len(finished) < 30
    resumed = sweep(COUNTED, vary, tasks=["linear-10"], worlds=5, out="grid")
    assert len(list(Path("starts").iterdir())) <= 30 + 2 * 2  # Only the runs under way were done again.
    unbroken = sweep(COUNTED, vary, tasks=["linear-10"], worlds=5)
    assert by_run(resumed.records) == by_run(unbroken.records) and resumed.best == unbroken.best


@pytest.mark.slow
def test_shards_take_equal_turns_and_join_in_one_folder(folder):
    vary = {"budget": [50, 60, 70]}
    sizes = [len(sweep("pca", vary, out="grid", shard=f"{i}/3", **SMALL).records) for i in (1, 2, 3)]
    assert sizes == [2, 4, 6]
    assert by_run(folder_records(Path("grid"))) == by_run(sweep("pca", vary, **SMALL).records)


def test_the_best_setting_is_best_over_the_other_axes(at):
    wobble = np.array([0, 0.01, -0.01, 0.02, -0.02])
    records = at("a", 0.9 + 2 * wobble, rate=1, budget=10) + at("a", 0.3 + wobble, rate=1, budget=20)
    records += at("a", 0.7 + wobble, rate=2, budget=10) + at("a", 0.8 + wobble, rate=2, budget=20)
    records += at("a", 0.7 - wobble, rate=3, budget=10) + at("a", 0.79 - wobble, rate=3, budget=20)
    records += at("b", 0.5 + wobble, rate=1, budget=10) + at("b", 0.4 - wobble, rate=2, budget=10)
    shown = Sweep(records, metric="mcc")
    assert shown.best == {"a": {"rate": 2}, "b": {"rate": 1}}
    assert "a is rate=2. Paired 95% intervals do not separate it from rate=3.*" in shown.text("md")
    rows = [
        (r["learner"], r["rate"], r["budget"], r["mcc"], r["best"])
        for r in shown.rows
        if r["task"] == "(all)"
    ]
    assert "more worlds than others" not in shown.text("md")
    fewer = [
        record.model_copy(update={"planned_worlds": 2}) for record in at("c", 0.5, rate=1, budget=10)[:2]
    ]
    assert "more worlds than others" in Sweep(records + fewer).text("md")
    assert rows[1:3] == [("a", 1, 20, 0.3, False), ("a", 2, 10, 0.7, True)] and len(rows) == 8


def test_a_setting_does_not_win_by_failing(made_up):
    def point(rate, scores):
        return made_up("a", scores, settings={"rate": rate}, point={"rate": rate})

    records = point(1, lambda task, world: "timeout" if world else True) + point(2, False)
    assert Sweep(records, metric="nnz").best == {"a": {"rate": 2}}
    assert "a (rate=1): 8 of 12 runs failed" in str(Sweep(records))
    assert [row["learner"] for row in report(records).rows[::5]] == ["a (rate=1)", "a (rate=2)"]


def test_curves_have_the_tables_means_and_intervals(at):
    records = [r for name in "ab" for n in (1000, 10, 100) for r in at(name, n / 2000, budget=n)]
    records = [r.model_copy(update={"mcc": r.mcc * (2 + r.world) / 4}) for r in records]
    shown = Sweep(records, metric="mcc")
    (axes,) = shown.figure().axes
    line, _, (bars,) = axes.containers[0]
    rows = [row for row in shown.rows if row["task"] == "(all)" and row["learner"] == "a"]
    assert line.get_xydata().tolist() == [[10, 0.005], [100, 0.05], [1000, 0.5]]
    ends = [segment[:, 1] for segment in bars.get_segments()]
    assert np.allclose(ends, [[row["mcc_low"], row["mcc_high"]] for row in rows], atol=1e-5)
    assert axes.get_xscale() == "log" and len(axes.containers) == 2


def test_values_stay_text_in_paths_tables_and_pictures(at, folder):
    values = ["=1+1", "../$\\bad{$", "A", "a", [1, 2], None]
    shown = Sweep([r for value in values for r in at("_$x", 0.5, task=value)], metric="mcc")
    shown.figure().savefig("curves.png")
    assert "'=1+1" in [row["point.task"] for row in csv.DictReader(io.StringIO(shown.text("csv")))]
    assert r"\$\textbackslash{}bad\{\$" in shown.text("latex")
    paths = [point_file(folder, "../x", {"task": value}) for value in values]
    assert {path.parent for path in paths} == {folder} and len({path.name.lower() for path in paths}) == 6
