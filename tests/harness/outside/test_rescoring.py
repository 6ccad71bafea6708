"""`sparse-envs export` and `sparse-envs score`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, Transitions, UsageError, load_records, task_env
from sparse_harness.running.evaluate import run_here

KEY = "a-secret-of-ours"
SMALL = 'worlds = 2\n[[tasks]]\nname = "small"\nenv = "SparseLinear-v0"\nbudget = 300\n'
SMALL += "settings = { n_latents = 3, observation_noise = 0.01 }"
OWN = ["--key", KEY, "--out", "r.jsonl"]


def decoder(observations):
    """A few non-linear features that depend on the training steps."""
    axes = np.linalg.svd(observations[:200] - observations[:200].mean(axis=0), full_matrices=False)[2][:3]
    return lambda seen: np.tanh(0.1 * seen.astype(float) @ axes.T.astype(float))


def noise(values, deviations):
    return deviations * values.std(axis=0) * np.random.default_rng(0).normal(size=values.shape)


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
    assert record.reason_figures == pytest.approx(expected.pop("reason_figures", {}))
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
        (lambda values: pd.DataFrame(values).reset_index().to_numpy(), "data frame's index"),
        (lambda values: np.c_[np.tile(values, 20), 1 + np.arange(len(values))], "data frame's index"),
        (lambda values: np.c_[values, noise(values, 1)[:, 0]], "stands twice"),
        (lambda values: values + noise(values, 0.3), "posterior mean"),
        (lambda values: values + noise(values, 0.001) * [0, 0, 1], "posterior mean"),
        (lambda values: 1e200 * (values + noise(values, 0.01)), "posterior mean"),
        (lambda values: (values + noise(values, 0.005)).round(2), "posterior mean"),
        (lambda values: values + noise(values, 0.2) > np.median(values, axis=0), "posterior mean"),
    ],
)
def test_unfit_features_are_refused_and_nothing_is_written(spoil, cause, features, invoke):
    np.save(features, spoil(np.load(features)))
    with pytest.raises(UsageError, match=f"small-w0.*{cause}"):
        invoke("score", "export", *OWN)
    assert not Path("r.jsonl").exists()


@pytest.mark.slow
def test_a_csv_file_scores_the_same_and_an_absent_one_is_missing(features, invoke):
    named = [*OWN, "--name", "mine"]
    invoke("score", "export", *named)
    expected = load_records("r.jsonl")[0].mcc
    np.savetxt(
        features.with_name("r.csv"), np.load(features), delimiter=",", newline="\r\n", encoding="utf-8-sig"
    )
    assert (
        "1 of 2 planned runs are missing" in invoke("score", "export", "--features", "r.csv", *named).output
    )
    assert [record.mcc for record in load_records("r.jsonl")] == [expected]


@pytest.mark.parametrize("digits", ["%.2f", "%.3g", "%.6f"])
def test_features_that_a_csv_file_rounds_are_accepted(digits, features, invoke):
    values = np.load(features)
    np.savetxt(features.with_suffix(".csv"), values + noise(values, 1e-4), fmt=digits, delimiter=",")
    invoke("score", "export", "--features", "features.csv", *OWN)
    assert load_records("r.jsonl")[0].mcc > 0.5


@pytest.mark.parametrize("header", [True, False])
def test_a_csv_file_with_a_frames_index_is_refused_with_the_way_out(header, features, invoke):
    pd.DataFrame(np.load(features)).to_csv(features.with_suffix(".csv"), header=header)
    with pytest.raises(UsageError, match="index=False"):
        invoke("score", "export", "--features", "features.csv", *OWN)


def test_other_features_get_results_of_their_own(features, invoke):
    invoke("score", "export", "--key", KEY)
    (first,) = Path("results").glob("*/*.jsonl")
    before = first.read_bytes()
    np.save(features.with_name("other.npy"), np.load(features)[:, :2])
    invoke("score", "export", "--key", KEY, "--features", "other.npy")
    assert load_records(first.with_name("outside-other.jsonl"))[0].learner == "outside-other"
    with pytest.raises(UsageError, match="another --out"):
        invoke("score", "export", "--key", KEY, "--features", "other.npy", "--out", first)
    assert first.read_bytes() == before


@pytest.mark.parametrize("other", [["copy"], ["export", "--features", "features.csv"]])
def test_other_features_under_the_same_default_name_replace_nothing_unasked(other, features, invoke):
    invoke("score", "export", *OWN)
    before = Path("r.jsonl").read_bytes()
    np.savetxt(features.with_suffix(".csv"), np.load(features), delimiter=",")
    shutil.copytree("export", "copy")
    with pytest.raises(UsageError, match=r"other features, export.\*.features\.npy"):
        invoke("score", *other, *OWN)
    assert Path("r.jsonl").read_bytes() == before
    assert invoke("score", *other, *OWN, "--name", "outside").exit_code == 0


def test_rewritten_features_are_scored_again_and_the_old_records_set_aside(features, invoke):
    invoke("score", "export", *OWN)
    before = Path("r.jsonl").read_bytes()
    np.save(features, np.load(features)[:, :2])
    invoke("score", Path("export").resolve(), *OWN)
    assert len(load_records("r.jsonl")) == 2 and not load_records("r.jsonl")[0].valid
    assert [path.read_bytes() for path in Path("r.jsonl.runs").rglob("*.jsonl")] == [before]


def test_an_export_of_the_first_release_is_scored_over_its_earlier_scores(folder, invoke):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/export_v1", folder, dirs_exist_ok=True)
    (before,) = load_records("scores.jsonl")
    np.save("export/small-w0/features.npy", np.load("export/small-w0/test.npz")["observations"])
    invoke("score", "export", "--out", "scores.jsonl")
    (after,) = load_records("scores.jsonl")
    assert after.mcc == pytest.approx(before.mcc, abs=1e-4) and after.valid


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
