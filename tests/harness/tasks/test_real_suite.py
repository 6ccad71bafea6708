"""The real suite's recordings, and users' own as tasks."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sparse_baselines import controls
from sparse_harness import Model, Transitions, UsageError, evaluate, load_records
from sparse_harness.leaderboard.entry_checks import check_records
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.real_recordings import FetchedSteps
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task, load_suite

N_STEPS = {"go2-knees": 1199, "go2-knees-8": 2399, "go2-leg": 2399, "tclab-prbs": 84, "tclab-2022": 118}
RIG = """
[[tasks]]
name = "rig"
{more}
[tasks.recording]
file = "rig.csv"
latents = ["a", "b"]
inputs = ["u", "v"]
"""


def invert_inputs(problem):
    data = problem.collect()
    weights = np.linalg.lstsq(
        np.c_[data.inputs, data.observations, np.ones(len(data))], data.next_observations
    )
    return Model(np.linalg.inv(weights[0][:2].T))


def trial_of(task, world=0):
    return open_trial(task, run_seeds("dev", task.name, world))


@pytest.fixture
def rig(folder):
    """Write a log of two tanks and two sensors, and return a function that writes a suite file beside it."""
    rng = np.random.default_rng(0)
    pumps = rng.uniform(0, 1, (201, 2))
    levels = np.zeros((201, 2))
    for row in range(200):
        levels[row + 1] = [0.9, 0.6] * levels[row] + pumps[row]
    Path("lab").mkdir()
    table = np.hstack([levels, pumps, levels @ [[1, 1], [1, -2]]])
    np.savetxt("lab/rig.csv", table, delimiter=",", header="a,b,u,v,x,y", comments="")

    def write(task_keys="", recording_keys="", change=("", "")):
        Path("lab/suite.toml").write_text((RIG.format(more=task_keys) + recording_keys).replace(*change))
        return "lab/suite.toml"

    return write


def test_the_suite_has_five_tasks_of_ten_mixings():
    suite = load_suite("real")
    assert {task.name: task.budget for task in suite.tasks} == {n: int(0.7 * N_STEPS[n]) for n in N_STEPS}
    assert suite.n_worlds == 10 and {task.rank_by for task in suite.tasks} == {"recovery"}


def test_the_steps_are_rows_of_the_whole_recordings(real_sources, whole_recordings):
    assert {name: len(find_task(name).recording.latents) for name in N_STEPS} == N_STEPS
    for name in ("tclab-prbs", "tclab-2022"):
        rows = np.loadtxt(whole_recordings / f"{name.replace('-', '_')}.csv", delimiter=",", skiprows=1)
        board = find_task(name).recording.latents
        assert np.array_equal(board.next_observations, rows[60::60, 3:])
        assert board.inputs == pytest.approx(rows[: 60 * len(board), 1:3].reshape(-1, 60, 2).mean(axis=1))
    rows = np.loadtxt(whole_recordings / "go2.csv", delimiter=",", skiprows=1)
    knees = find_task("go2-knees").recording.latents
    assert np.array_equal(knees.next_observations, rows[12::8, 2:6])
    assert knees.inputs == pytest.approx(rows[:9592, 14:].reshape(-1, 8, 4).mean(axis=1))


def test_a_cut_that_differs_from_the_released_one_is_refused(real_sources):
    released = find_task("tclab-prbs").recording
    changed = FetchedSteps(released.cut._replace(delay=1), released.n_steps, released.hash)
    with pytest.raises(UsageError, match=f"the released ones {released.hash}"):
        len(changed.latents)


def test_a_task_takes_its_steps_to_a_process_without_the_files(real_sources, folder, monkeypatch):
    task = find_task("tclab-2022")
    sent = pickle.dumps(task)
    monkeypatch.setenv("SPARSE_ENVS_DATA", str(folder))
    script = "import pickle, sys; t = pickle.load(sys.stdin.buffer); print(t.hash, len(t.recording.latents))"
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert done.stdout.decode().split() == [task.hash, "118"], done.stderr


def test_a_users_suite_cannot_name_a_shipped_recording(folder):
    Path("mine.toml").write_text('[[tasks]]\nname = "mine"\nrecording = "go2-leg"')
    with pytest.raises(UsageError, match="must be a table"):
        load_suite("mine.toml")


@pytest.mark.parametrize("name", N_STEPS)
def test_a_learner_gets_the_first_70_percent_standardised_and_mixed(name, real_sources):
    task = find_task(name)
    states = task.recording.latents.observations[: int(0.7 * N_STEPS[name])]
    standard = (states - states.mean(axis=0)) / states.std(axis=0)
    seen = [trial_of(task, world).problem().collect() for world in range(2)]
    for data in seen:
        mixing = np.linalg.lstsq(standard, data.observations)[0]
        assert standard @ mixing == pytest.approx(data.observations)
        assert np.linalg.cond(mixing) == pytest.approx(5) and data.observation_names is None
    assert not np.allclose(seen[0].observations, seen[1].observations)
    oracle = trial_of(task).references["oracle"]().scores
    assert oracle["recovery"] == pytest.approx(1) and not oracle["solved"] and "recording" in oracle["reason"]


def test_only_steps_that_the_learner_never_saw_are_scored(rig):
    [task] = load_suite(rig(recording_keys='observations = ["x", "y"]')).tasks
    rows = np.loadtxt("lab/rig.csv", delimiter=",", skiprows=1)[:, 4:]
    trial = trial_of(task)
    assert np.array_equal(trial.problem().collect().next_observations, rows[1:141])
    decoded = set()
    trial.judge(Model(lambda seen: decoded.update(map(tuple, seen)) or seen))
    assert decoded == set(map(tuple, rows[141:200]))


@pytest.mark.parametrize("keys", [{}, {"recording_keys": 'observations = ["x", "y"]'}])
def test_a_users_recording_tells_a_good_learner_from_a_control(rig, keys):
    [task] = load_suite(rig(**keys)).tasks
    assert (task.rank_by, task.budget) == ("recovery", 140)
    assert run_here(invert_inputs, task).scores["recovery"] > 0.999
    assert run_here(controls.raw, task).scores["recovery"] < 0.9


def test_a_task_may_widen_its_mixing_and_lower_its_budget(rig):
    [task] = load_suite(rig("budget = 50\nhide_n_latents = true\nsettings = { n_obs = 7 }")).tasks
    problem = trial_of(task).problem()
    assert problem.collect().observations.shape == (50, 7) and problem.n_latents is None


def test_the_hash_covers_the_numbers_and_not_their_file(rig):
    def task_hash(**keys):
        return load_suite(rig(**keys)).tasks[0].hash

    first = task_hash()
    text = Path("lab/rig.csv").read_text()
    Path("lab/other.csv").write_text(text.replace(",", ";").replace(".", ",").upper())
    assert task_hash(change=("rig.csv", "other.csv")) == first
    Transitions.from_table("lab/rig.csv", ["a", "b"], ["u", "v"]).save("lab/rig.npz")
    assert task_hash(change=('.csv"\nlatents = ["a", "b"]\ninputs = ["u", "v"]', '.npz"')) == first
    assert task_hash(recording_keys='observations = ["x", "y"]') != first
    Path("lab/rig.csv").write_text(text[: text.rindex("\n", 0, -1)] + "\n1,2,3,4,5,6\n")
    assert task_hash() != first


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"change": ("rig.csv", "gone.csv")}, "no file .*gone.csv.* suite file's folder"),
        ({"change": ('"b"', '"c"')}, "task 'rig' .* no column 'c'"),
        ({"change": ('latents = ["a", "b"]', "")}, "key 'latents'"),
        ({"recording_keys": "evry = 2"}, "no key 'evry' in the recording in task 'rig'.*'every'"),
        ({"recording_keys": "every = 0"}, "every=0"),
        ({"recording_keys": "every = 20"}, "10 steps leave 2 to score"),
        ({"task_keys": 'env = "SparseLinear-v0"'}, "both an env and a recording"),
        ({"task_keys": "budget = 141"}, "only the first 140"),
        ({"task_keys": "settings = { n_latents = 3 }"}, "no setting of a recording called 'n_latents'"),
        ({"task_keys": "settings = { n_obs = 1 }"}, "n_obs=1"),
    ],
)
def test_a_fault_in_a_recordings_task_is_named(rig, keys, words):
    with pytest.raises(UsageError, match=words):
        load_suite(rig(**keys))


def test_a_latent_that_stops_moving_is_named(rig):
    rows = np.loadtxt("lab/rig.csv", delimiter=",", skiprows=1)
    rows[130:, 1] = 4
    np.savetxt("lab/rig.csv", rows, delimiter=",", header="a,b,u,v,x,y", comments="")
    with pytest.raises(UsageError, match="'b' never varies in the last 30%"):
        load_suite(rig())


@pytest.mark.slow
def test_a_users_recording_runs_is_reported_and_is_drawn(rig, cli):
    name = "$\\frac{<b>"
    Path("lab/rig.csv").write_text(Path("lab/rig.csv").read_text().replace("a,", f"{name},", 1))
    suite = rig(change=('"a"', f"'{name}'"))
    done = cli("run", "oracle", "--suite", suite, "--worlds", 2, "--jobs", 2, "--out", "r.jsonl")
    assert done.returncode == 0 and "recovery" in done.stdout, done.stderr
    assert [record.recovery for record in load_records("r.jsonl")] == pytest.approx([1, 1])
    assert cli("run", "raw", "--suite", suite, "--worlds", 1, "--out", "raw.jsonl").returncode == 0
    assert load_records("raw.jsonl")[0].steps == 140
    assert cli("show", "r.jsonl", "--task", "rig", "--out", "run.svg").returncode == 0
    assert "$\\frac{&lt;b&gt;: 100% of its feature" in Path("run.svg").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_run_of_the_suite_is_admitted_to_its_board_and_supervision_recovers_it(real_sources):
    assert len(check_records(evaluate("pca", suite="real"), load_suite("real")).records) == 50
    assert all(record.recovery > 0.999 for record in evaluate("supervised", suite="real", worlds=1))
