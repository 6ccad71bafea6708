"""The baselines' settings for the ladder, and the script behind them."""

import inspect
import runpy
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from sparse_harness import load_records

ROOT = Path(__file__).parents[2]
SCRIPT = str(ROOT / "scripts" / "tune_baselines_on_ladder.py")
LEARNERS = runpy.run_path(SCRIPT)["TUNING"]["learners"]


@pytest.mark.parametrize("name", ["curious-plus", "dictionary", "mechanism-sparsity-linear"])
def test_the_board_has_the_chosen_settings(name):
    records = load_records(ROOT / "leaderboards" / "ladder" / name / "records.jsonl")
    assert records[0].settings == LEARNERS[name]["settings"]


@pytest.mark.parametrize("name", LEARNERS)
def test_the_learner_has_every_setting_that_the_file_names(name):
    pytest.importorskip("torch")
    offered = inspect.signature(entry_points(group="sparse_envs.learners")[name].load()).parameters
    named = {
        setting for entry in [LEARNERS[name], *LEARNERS[name]["trials"]] for setting in entry["settings"]
    }
    assert named <= offered.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "labels", "restarts"),
    [([], ["default", "ladder"], [None, 2]), (["--trials"], ["`n_restarts=3`"], [3])],
)
def test_the_script_prints_what_its_records_hold(flags, labels, restarts, tmp_path, monkeypatch, capsys):
    script = runpy.run_path(SCRIPT)
    trial = {"settings": {"n_restarts": 3}, "tasks": ["lock-3"]}
    dictionary = {"settings": {"n_restarts": 2}, "n_rungs": 1, "trials": [trial]}
    script["TUNING"].update(rungs=[["lock-3"], ["lock-6"]], learners={"dictionary": dictionary})
    monkeypatch.setattr(sys, "argv", [SCRIPT, str(tmp_path), *flags])
    script["main"]()
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    records = [record for file in sorted(tmp_path.glob("*.jsonl")) for record in load_records(file)]
    assert [(record.key, record.settings.get("n_restarts")) for record in records] == [
        ("dev", number) for number in restarts
    ]
    assert [row[1] for row in rows] == labels
    assert [row[6] for row in rows] == [f"{record.recovery:.2f}" for record in records]
