import json
import shutil
import subprocess
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError, evaluate
from sparse_harness.leaderboard.agreement import differences, disputed_tasks, mismatches, shortfalls
from sparse_harness.leaderboard.entries import load_entry, parse_source
from sparse_harness.leaderboard.reproducing import install_entry, shell_script
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.suites import find_task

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


def git(*arguments, folder="lab"):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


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
    monkeypatch.setattr("sparse_harness.leaderboard.rerun.run_again", lambda *arguments: agreeing)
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


@pytest.mark.parametrize("place", ["ours", "ours/vendored"])
def test_a_source_may_have_submodules_a_subdirectory_and_a_commit_on_no_branch(
    place, made_up, enter, folder, monkeypatch
):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    files = {"library/weights.txt": "pinned", "lab/theirs/method.py": "theirs", "lab/ours/notes.txt": ""}
    files["lab/ours/method.py" if place == "ours" else "library/method.py"] = "ours"
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for repository in ("library", "lab"):
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git(*arguments, folder=repository)
    git("submodule", "add", (folder / "library").as_uri(), "ours/vendored")
    git("commit", "-m", "Add the library")
    commit = git("rev-parse", "HEAD")
    git("update-ref", "refs/pull/1/head", commit)
    git("reset", "--hard", "HEAD~")
    pin = f"git+{(folder / 'lab').as_uri()}@{commit}#egg=method&subdirectory=ours"
    records = made_up("mine", True, entry_point="method.py:learn")
    entry = load_entry(enter(records, "--install", pin, "--link", "https://example.org"))

    Path("scratch").mkdir()
    launch = install_entry(entry, folder / "scratch")
    assert launch.folder == folder / "scratch/code" / place
    assert Path("scratch/code/ours/vendored/weights.txt").read_text() == "pinned"

    # The part of the site's commands that fetches the learner leads to the same file.
    lines = shell_script(entry, None).split(" &&\n")
    start = next(number for number, line in enumerate(lines) if line.endswith(" learner"))
    script = " && ".join([*lines[start:-1], "cat method.py"])
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "ours"


@pytest.mark.parametrize(
    "options", ["subdirectory=../up", "subdirectory=/etc", "subdirectory=", "branch=main"]
)
def test_a_sources_options_name_a_folder_inside_the_repository(options):
    with pytest.raises(UsageError, match="a folder inside the repository"):
        parse_source(f"git+https://example.org/lab@{'a' * 40}#{options}")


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
    assert (list(mismatches([rerun.model_copy(update=change)], [rerun])) == []) == agrees


@pytest.fixture
def on_machine(made_up):
    """Make up a task's 20 runs on a machine, whose rounding decides the recovery of the `chaotic` worlds."""
    records = made_up("a", False, tasks=1, worlds=20)

    def runs(machine, chaotic=(), edit=lambda record: {}):
        scattered = np.random.default_rng(machine).uniform(0.4, 0.6, 20)
        recoveries = [scattered[world] if world in chaotic else 0.5 for world in range(20)]
        made = [
            record.model_copy(update={"recovery": float(recovery), "rec_loss": 1e-30 * machine})
            for record, recovery in zip(records, recoveries, strict=True)
        ]
        return [record.model_copy(update=edit(record)) for record in made]

    return runs


def improve(worlds, gain):
    return lambda record: {"recovery": record.recovery + gain} if record.world in worlds else {}


@pytest.mark.parametrize("chaotic", [(), (3,), range(8), range(20)])
def test_an_honest_entry_passes_on_machines_that_all_round_differently(chaotic, on_machine):
    reruns = [on_machine(machine, chaotic) for machine in range(1, 7)]
    assert not any(differences(on_machine(machine, chaotic), *reruns) for machine in range(7, 17))


@pytest.mark.parametrize(
    ("chaotic", "edit", "cause"),
    [
        ((), improve([3], 0.002), "world 3, repeat 0: recovery"),
        ((), lambda record: {"solved": record.world == 3}, "world 3, repeat 0: solved"),
        (range(2), improve([5, 6], 0.05), "world 5, repeat 0: recovery"),
        (range(20), improve([3], 0.45), "world 3, repeat 0: recovery"),
        (range(20), improve(range(20), 0.1), "too often for rounding"),
    ],
)
def test_an_improved_entry_fails_on_machines_that_all_round_differently(chaotic, edit, cause, on_machine):
    reruns = [on_machine(machine, chaotic) for machine in range(1, 7)]
    assert cause in "\n".join(differences(on_machine(7, chaotic, edit), *reruns))


def test_other_roundings_are_tried_until_one_repeats_the_entry_and_then_no_edit_passes(on_machine):
    honest, other = on_machine(1, [3]), on_machine(2, [3])
    assert disputed_tasks(honest, other) == [honest[0].task]
    assert not disputed_tasks(honest, other, honest) and not differences(honest, other, honest)
    assert differences(on_machine(1, [3], improve([3], 0.002)), other, honest)


def test_a_machine_with_one_rounding_catches_scores_for_runs_that_fail(made_up):
    failing = made_up("a", "error", suite="value", tasks=1)
    claimed = made_up("a", 0.2, suite="value", tasks=1)
    assert "status is error, not ok" in differences(claimed, failing, failing)[0]


@pytest.mark.slow
@pytest.mark.usefixtures("real_sources")
@pytest.mark.parametrize(
    "rounding",
    [
        {},
        {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR", "OPENBLAS_CORETYPE": "Haswell"},
        {"OPENBLAS_CORETYPE": "Nehalem"},
    ],
    ids=["this processor", "without AVX-512", "older kernels"],
)
def test_ica_on_recordings_passes_however_the_machine_rounds(rounding, invoke, folder, monkeypatch):
    for name, value in rounding.items():
        monkeypatch.setenv(name, value)
    entry = shutil.copytree(Path(__file__).parents[3] / "leaderboards/real/ica", folder / "boards/real/ica")
    assert "The reruns agree" in invoke("verify", entry, "--rerun").output
    lines = [json.loads(line) for line in (entry / "records.jsonl").read_text().splitlines()]
    better = [line | {"recovery": line["recovery"] + 0.02} for line in lines]
    (entry / "records.jsonl").write_text("".join(json.dumps(line) + "\n" for line in better))
    assert "The reruns disagree" in invoke("verify", entry, "--rerun", "--task", "go2-knees").output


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
