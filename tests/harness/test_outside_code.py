"""`sparse-envs export` and `sparse-envs score`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, Transitions, UsageError, load_records, task_env
from sparse_harness.running.in_process import run_here

KEY = "a-secret-of-ours"
SMALL = 'worlds = 2\n[[tasks]]\nname = "small"\nenv = "SparseLinear-v0"\nbudget = 300\n'
SMALL += "settings = { n_latents = 3, observation_noise = 0.01 }"
OWN = ["--key", KEY, "--out", "r.jsonl"]


def decoder(observations):
    """A few non-linear features that depend on the training steps."""
    axes = np.linalg.svd(observations[:200] - observations[:200].mean(axis=0), full_matrices=False)[2][:3]
    return lambda seen: np.tanh(0.1 * seen.astype(float) @ axes.T.astype(float))


def write_features(place):
    tests = np.load(place / "test.npz")["observations"]
    rows = tests.reshape(len(tests), -1) / np.float32(255) if tests.dtype == np.uint8 else tests
    np.save(place / "features.npy", decoder(Transitions.load(place / "train.npz").observations)(rows))


@pytest.fixture(scope="module")
def original(tmp_path_factory, invoke):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place := tmp_path_factory.mktemp("original"))
        Path("mine.toml").write_text(SMALL)
        invoke("export", "--suite", "mine.toml", "--key", KEY, "--out", "export")
        for run in Path("export").glob("*-w*"):
            write_features(run)
    return place


@pytest.fixture
def features(original, folder):
    """The path of the features of world 0, in a copy of a finished export."""
    shutil.copytree(original, folder, dirs_exist_ok=True)
    return Path("export/small-w0/features.npy")


@pytest.mark.parametrize(
    "task",
    [
        "increment-5",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("go2-knees", "acrobot", "tic-tac-toe", "action-cyclic", "sprites-1")
        ),
    ],
)
def test_exported_features_score_as_the_same_decoder_does_in_a_run(task, folder, invoke, needs_tasks):
    needs_tasks(task)
    invoke("export", "--task", task, "--worlds", "1", "--key", "dev")
    write_features(Path("export", f"{task}-w0"))
    assert "outside code saw" in invoke("score", "export", "--out", "r.jsonl").output
    (record,) = load_records("r.jsonl")
    expected = run_here(lambda problem: Model(decoder(problem.collect().observations)), task).scores
    expected.pop("curve", None)
    assert {name: record[name] for name in expected} == pytest.approx(expected)
    assert not record.ranked and record.steps == record.budget


def test_no_file_holds_a_latent_the_world_or_the_key(features):
    world = ground_truth(task_env("small", 0, KEY, suite="mine.toml"))
    features.unlink()
    assert sorted(path.name for path in features.parent.iterdir()) == [
        "problem.json",
        "test.npz",
        "train.npz",
    ]
    assert KEY not in Path("export/export.json").read_text()
    assert json.loads(features.with_name("problem.json").read_text())["n_latents"] == 3
    for name in ("train.npz", "test.npz"):
        arrays = dict(np.load(features.with_name(name)))
        latents = world.decode(arrays["observations"])
        columns = np.column_stack([a for a in arrays.values() if a.ndim and len(a) == len(latents)])
        columns = columns[:, columns.std(axis=0) > 0]
        assert abs(np.corrcoef(latents.T, columns.T)[:3, 3:]).max() < 0.99
    assert list(arrays) == ["observations"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda values: values[:-1], r"has [\d,]+ rows, but"),
        (lambda values: values.T, "has 3 rows, but"),
        (lambda values: values[::-1], "another order"),
        (lambda values: np.load("export/small-w1/features.npy"), "another world"),
        (lambda values: np.where(values > 0, np.nan, values), "must be finite"),
        (lambda values: values.astype(object), "cannot be read"),
        (lambda values: np.tile(values, 100), "300 features"),
    ],
)
def test_unfit_features_are_refused_and_nothing_is_written(spoil, cause, features, invoke):
    np.save(features, spoil(np.load(features)))
    with pytest.raises(UsageError, match=f"small-w0.*{cause}"):
        invoke("score", "export", *OWN)
    assert not Path("r.jsonl").exists()


@pytest.mark.slow
def test_a_csv_file_scores_the_same_and_an_absent_one_is_missing(features, invoke):
    invoke("score", "export", *OWN)
    expected = load_records("r.jsonl")[0].mcc
    np.savetxt(
        features.with_name("r.csv"), np.load(features), delimiter=",", newline="\r\n", encoding="utf-8-sig"
    )
    assert "1 of 2 planned runs are missing" in invoke("score", "export", "--features", "r.csv", *OWN).output
    assert [record.mcc for record in load_records("r.jsonl")] == [expected]


def test_an_export_is_scored_only_against_its_own_worlds(features, invoke, made_up, saved):
    with pytest.raises(UsageError, match="another key"):
        invoke("score", "export")
    with pytest.raises(UsageError, match="another export"):
        invoke("export", "--suite", "mine.toml", "--out", "export")
    with pytest.raises(UsageError, match="holds the runs of a learner"):
        invoke("score", "export", "--key", KEY, "--out", saved(made_up("outside", True)))
    shutil.copytree("export/small-w1", "export/small-w0", dirs_exist_ok=True)
    with pytest.raises(UsageError, match="does not hold the observations of this world"):
        invoke("score", "export", *OWN)
    Path("mine.toml").write_text(SMALL.replace("300", "400"))
    with pytest.raises(UsageError, match="has changed since"):
        invoke("score", "export", *OWN)


def test_such_runs_cannot_be_submitted(made_up, enter):
    with pytest.raises(UsageError, match="outside code"):
        enter(made_up("mine", True, entry_point="outside", ranked=False))
