import json
import subprocess
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError, evaluate
from sparse_harness.leaderboard.agreement import differences, shortfalls
from sparse_harness.leaderboard.entries import load_entry
from sparse_harness.reporting.results import gather
from sparse_harness.seeds import run_seeds
from sparse_harness.suites import find_task
from sparse_harness.tracks.recovery.trial import task_world

# Each does increment-5 alone: the least that the fresh key has to go on.
LEARNER = """
import numpy as np
from sparse_harness import Model, Unsupported

def learn(problem, label=None):
    if problem.n_obs != 5 or label != "1":
        raise Unsupported("only five counters")
    data = problem.collect(200)
    effects = np.linalg.lstsq(data.inputs, data.next_observations - data.observations)[0].T
    return Model(DECODER)
"""
HONEST = LEARNER.replace("DECODER", "np.linalg.inv(effects)")


def run_and_enter(source, enter, *options):
    Path("method.py").write_text(source)
    return enter(evaluate("method.py:learn", settings={"label": "1"}), *options)


def test_an_honest_entry_is_verified(enter, invoke):
    entry = run_and_enter(HONEST, enter)
    assert load_entry(entry).state == "self-reported"
    assert invoke("verify", entry, "--rerun").exit_code == 0
    mark = load_entry(entry).verification
    assert (mark.fresh_score, mark.fresh_worlds, mark.installed) == (0.25, 20, False)
    assert "| verified |" in Path("leaderboards/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "source_hash", "cause"),
    [
        (["--task", "increment-5"], "abc", "without --task and --worlds"),
        (["--worlds", "3"], "abc", "without --task and --worlds"),
        ([], "changed", "not that of the records"),
    ],
)
def test_agreement_in_part_or_of_other_code_verifies_nothing(
    options, source_hash, cause, made_up, enter, invoke, monkeypatch
):
    (agreeing,) = gather(made_up("mine", True, source_hash=source_hash))
    monkeypatch.setattr("sparse_harness.leaderboard.rerun._run", lambda *arguments: agreeing)
    entry = enter(made_up("mine", True))
    assert cause in invoke("verify", entry, "--rerun", *options).output
    assert load_entry(entry).state == "self-reported"


def test_a_rerun_catches_edited_scores(enter, invoke):
    entry = run_and_enter(LEARNER.replace("DECODER", "np.eye(5)"), enter)
    lines = [json.loads(line) for line in (entry / "records.jsonl").read_text().splitlines()]
    lines[4] |= {"solved": True, "sparse": True, "nnz": 10, "recovery": 1.0, "reason": None}
    (entry / "records.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert invoke("verify").exit_code == 0
    result = invoke("verify", entry, "--rerun", "--task", "increment-5")
    assert result.exit_code == 1 and "increment-5, world 1, repeat 0: solved is False" in result.output
    assert load_entry(entry).state == "self-reported"


@pytest.mark.slow
def test_the_fresh_key_catches_a_learner_that_memorised_the_public_worlds(enter, invoke):
    task = find_task("increment-5")
    known = [task_world(task, run_seeds("public", task.name, world)).E.tolist() for world in range(3)]
    recall = f"np.linalg.inv(min({known}, key=lambda E: abs(effects - E).sum()))"
    entry = run_and_enter(LEARNER.replace("DECODER", recall), enter)
    result = invoke("verify", entry, "--rerun", "--task", "increment-5")
    assert result.exit_code == 1
    assert "solved on increment-5 is 0.000 on fresh worlds, against 1.000" in result.output


def test_nothing_is_imported_or_installed_unasked(made_up, enter, invoke, build_site):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    entry = enter(made_up("trap", True, entry_point="trap.py:learn"))
    assert invoke("verify").exit_code == build_site("--out", "site").exit_code == 0
    for options, cause in [
        ([entry, "--install"], "need --rerun"),
        (["--rerun"], "exactly one entry"),
        ([entry, "--rerun", "--task", "bandit"], "Did you mean 'bandit-10'"),
        ([entry, "--rerun", "--learner", "absent.py"], "fetch it with --install"),
    ]:
        with pytest.raises(UsageError, match=cause):
            invoke("verify", *options)
    assert not Path("sprung").exists()


@pytest.mark.slow
def test_install_runs_the_pinned_commit_in_an_environment_of_its_own(enter, invoke, folder):
    def git(*arguments):
        command = [
            "git",
            "-C",
            "lab",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            *arguments,
        ]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    Path("lab/src").mkdir(parents=True)
    Path("lab/src/method.py").write_text("import lab_needs\n" + HONEST)
    Path("lab/requirements.txt").write_text("--no-index\n./lab_needs-1-py3-none-any.whl\n")
    with zipfile.ZipFile("lab/lab_needs-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lab_needs.py", "")
        wheel.writestr(
            "lab_needs-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lab_needs\nVersion: 1\n"
        )
        wheel.writestr("lab_needs-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("lab_needs-1.dist-info/RECORD", "")
    git("init")
    git("add", ".")
    git("commit", "-m", "Add the method")
    pin = f"git+{(folder / 'lab').as_uri()}@{git('rev-parse', 'HEAD')}"
    Path("lab/src/method.py").write_text("raise SystemExit")
    git("commit", "-am", "Break it")
    entry = run_and_enter(HONEST, enter, "--install", pin, "--link", "https://example.org")
    Path("method.py").unlink()
    result = invoke("verify", entry, "--rerun", "--install", "--task", "increment-5", "--worlds", "1")
    assert "The reruns agree" in result.output and find_spec("lab_needs") is None
    assert "file:// address" in invoke("verify", "--base", "leaderboards").output


@pytest.mark.parametrize(
    ("suite", "change", "agrees"),
    [
        ("quick", {"recovery": 0.5 + 1e-6, "fit_loss": 1e-12, "wall_time_s": 99.0, "reason": "other"}, True),
        ("quick", {"recovery": 0.51}, False),
        ("quick", {"nnz": 29}, False),
        ("quick", {"fit_loss": 1e-4}, False),
        ("quick", {"explored": True}, False),
        ("quick", {"eval_return": 1.0}, False),
        ("quick", {"status": "error"}, False),
        ("quick", {"status": "timeout"}, True),
        ("value", {"mapve": 0.20001}, True),
        ("value", {"mapve": 0.199}, False),
        ("value", {"curve": [0.5, 0.2]}, False),
        ("value", {"curve": [0.2]}, False),
    ],
)
def test_on_a_like_machine_reruns_agree_closely(suite, change, agrees, made_up):
    rerun = made_up("a", 0.2 if suite == "value" else False, suite=suite)[0]
    assert (list(differences([rerun.model_copy(update=change)], [rerun])) == []) == agrees


def test_one_loss_that_repeats_by_chance_does_not_show_a_like_machine(made_up):
    # Two processors order the ties of a step counter differently, and may still agree on its rec_loss.
    rerun = made_up("a", False)[0].model_copy(
        update={"rec_loss": 0.6, "fit_loss": 0.6, "rank_recovery": 0.1272}
    )
    published = rerun.model_copy(update={"rank_recovery": 0.1177})
    assert list(differences([published], [rerun]))
    assert not list(differences([published.model_copy(update={"fit_loss": 0.6 + 1e-15})], [rerun]))


def test_on_another_blas_scores_may_scatter_but_not_flatter(made_up):
    rerun = made_up("a", False, worlds=20)

    def found(change):
        moved = ({"rec_loss": 1e-30} | change(record.world) for record in rerun)
        published = [record.model_copy(update=update) for record, update in zip(rerun, moved, strict=True)]
        return "\n".join(differences(published, rerun))

    assert not found(lambda world: {"recovery": 0.4 + 0.2 * (world % 2), "fit_loss": 0.2, "valid": False})
    assert "throughout, by 0.020" in found(lambda world: {"recovery": 0.52})
    assert "world 3, repeat 0: recovery" in found(lambda world: {"recovery": 0.9} if world == 3 else {})
    assert "world 3, repeat 0: solved" in found(lambda world: {"solved": world == 3})


def test_the_fresh_test_passes_luck_and_catches_a_small_loss_on_every_task(made_up):
    rng = np.random.default_rng(0)

    def result(rate):
        return gather(made_up("a", lambda task, world: bool(rng.random() < rate), worlds=20))[0]

    def exactly(n_solved):
        return gather(made_up("a", lambda task, world: world < n_solved, worlds=20))[0]

    assert not any(list(shortfalls(result(0.6), result(0.6))) for _ in range(3))
    assert not list(shortfalls(exactly(2), exactly(18)))
    found = list(shortfalls(exactly(15), exactly(9)))
    assert found and all("over all tasks" in line for line in found)


def test_the_fresh_test_knows_that_a_lower_mapve_is_better(made_up):
    low, high = (gather(made_up("a", score, suite="value", tasks=1, worlds=10))[0] for score in (0.1, 0.2))
    assert list(shortfalls(low, high)) and not list(shortfalls(high, low))
