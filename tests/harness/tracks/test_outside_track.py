"""A track that the source knows nothing of runs, reports and gets a board."""

import csv
import io
import json
import os
from pathlib import Path

import pytest

import sparse_harness
from sparse_harness import UsageError, load_records

TRACK = """
from pathlib import Path

import numpy as np

from sparse_harness import Transitions
from sparse_harness.contract.ledger import recording_spec
from sparse_harness.tracks.metric import Count, Metric, by_name
from sparse_harness.tracks.track import Track
from sparse_harness.tracks.trial import Outcome, Trial

WIDTH = Metric(name="width", meaning="The number of features.", type=Count, better="lower", failed=9)


def open_trial(task, seeds):
    rows = np.random.default_rng(seeds.episodes).normal(size=(task.budget + 1, task.settings["n_obs"]))
    data = Transitions(rows[:-1], np.zeros((task.budget, 0)), rows[1:])
    spec = recording_spec(data, n_latents=None, discount=1.0, seed=seeds.learner)
    return Trial(spec, data, lambda model: Outcome({"width": model.decode(rows).shape[1]}))


TOY = Track(
    name="toy",
    metrics=by_name(WIDTH),
    ranked_by=WIDTH,
    open_trial=open_trial,
    suite_files=[Path(__file__).with_name("thrift.toml")],
)
"""
SUITE = """
track = "toy"
worlds = 2
tasks = [
    { name = "two", env = "noise", budget = 20, settings = { n_obs = 2 } },
    { name = "four", env = "noise", budget = 20, settings = { n_obs = 4 } },
]
"""
LEARNER = """
from sparse_harness import Model

def learn(problem):
    assert problem.n_obs < 4
    return Model([[1.0] * problem.n_obs])
"""


@pytest.fixture
def toy_cli(cli, folder):
    """The command line, with the toy track installed as any package's entry point is."""
    site = folder / "packages"
    (site / "toy-1.dist-info").mkdir(parents=True)
    (site / "toy-1.dist-info" / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (site / "toy-1.dist-info" / "entry_points.txt").write_text("[sparse_envs.tracks]\ntoy = toy:TOY\n")
    (site / "toy.py").write_text(TRACK)
    (site / "thrift.toml").write_text(SUITE)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return lambda *arguments: cli(*arguments, env=os.environ | {"PYTHONPATH": path})


@pytest.mark.parametrize("with_site", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_toy_track_runs_reports_and_gets_a_board(with_site, toy_cli):
    Path("narrow.py").write_text(LEARNER)
    assert toy_cli("run", "raw", "--suite", "thrift", "--out", "raw.jsonl").returncode == 0
    assert toy_cli("run", "narrow.py", "--suite", "thrift", "--out", "narrow.jsonl").returncode == 1
    record = json.loads(Path("raw.jsonl").read_text().splitlines()[0])
    assert (record["track"], record["width"]) == ("toy", 2) and "solved" not in record

    opened = load_records("raw.jsonl")[0]  # This process lacks the track.
    assert opened.width == opened["width"] == 2 and json.loads(opened.line()) == record
    with pytest.raises(UsageError, match=r"no track 'toy'.*Install"):
        sparse_harness.report("raw.jsonl")

    report = toy_cli("report", "raw.jsonl", "narrow.jsonl", "--format", "csv").stdout
    means = {
        row["learner"]: row["width"] for row in csv.DictReader(io.StringIO(report)) if "all" in row["task"]
    }
    assert means == {"raw": "3.0", "narrow": "5.0"}  # Its failed runs count as 9.

    pin = f"git+https://example.org/lab/narrow@{'a' * 40}"
    assert toy_cli("submit", "narrow.jsonl", "--author", "A lab", "--install", pin).returncode == 0
    assert "| thrift | narrow | 5±0 width |" in Path("leaderboards/README.md").read_text(encoding="utf-8")
    if with_site:
        assert toy_cli("leaderboard", "--out", "site").returncode == 0
        assert "The number of features." in Path("site/glossary.html").read_text(encoding="utf-8")
        assert "Width (lower is better)" in Path("site/thrift.html").read_text(encoding="utf-8")
