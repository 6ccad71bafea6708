"""The published numbers cannot drift from the records, nor the records from the code.

An entry of an older revision of the scores is compared only on the scores that have not been revised since.
"""

import re
from pathlib import Path
from statistics import fmean

import pytest

from sparse_harness import evaluate, load_records
from sparse_harness.leaderboard.agreement import mismatches
from sparse_harness.leaderboard.boards import load_boards, readme_text
from sparse_harness.leaderboard.entries import load_entry
from sparse_harness.tracks.registry import TRACKS

LEADERBOARDS = Path(__file__).parents[1] / "leaderboards"
# By listed name, so that no entry can have its own code run here. On these tasks their answers are
# well determined, so any BLAS repeats them closely, and so do any coordinates that the learner works in.
QUICK_BASELINES = [
    ("core", "oracle", ["bandit-10", "nonlinear-5", "tic-tac-toe"]),
    ("core", "pca", ["linear-10", "passive-graph-10"]),
    ("core", "action-inverse", ["increment-5", "increment-noisy-20", "tic-tac-toe"]),
    ("core", "eigenbasis", ["passive-10"]),
    ("value", "rbf-value", ["mountain-car", "puddle-world", "acrobot"]),
]
SLOW_BASELINES = [
    ("core", "basis-search", ["increment-5", "bandit-10", "linear-10", "passive-graph-10"]),
    ("value", "tile-coding", ["mountain-car", "puddle-world", "acrobot"]),
]


def revised_as(rerun):
    """Return a function that gives a record the rerun's values of the scores that were revised in between."""
    by_run = {record.run: record for record in rerun}

    def revise(old):
        new = by_run.get(old.run, old)
        metrics = TRACKS[old.track].metrics.values()
        unlike = [each.name for each in metrics if not each.alike_in(old.score_revision, new.score_revision)]
        return old.model_copy(update={name: new[name] for name in [*unlike, "n_spare_features"]})

    return revise


def test_every_entry_is_in_order_and_the_readme_is_current():
    written = (LEADERBOARDS / "README.md").read_text(encoding="utf-8")
    current = readme_text(LEADERBOARDS, load_boards(LEADERBOARDS))
    assert written == current, "Run `sparse-envs leaderboard --readme`."


def test_the_front_page_quotes_our_own_entries():
    """It names no leader, so that a pull request can take the lead without editing it."""
    front = (LEADERBOARDS.parent / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w-]+)` \| `([\w-]+)` \| ([\d.]+)(%?) `?(\w+)", front, re.MULTILINE)
    assert len(rows) >= 5
    for suite, learner, figure, percent, score in rows:
        mean = fmean(
            record[score] for record in load_records(LEADERBOARDS / suite / learner / "records.jsonl")
        )
        assert figure == (f"{100 * mean:.0f}" if percent else f"{mean:.2f}"), (suite, learner)


def test_the_folder_is_under_25_mb():
    assert sum(path.stat().st_size for path in LEADERBOARDS.rglob("*")) < 25_000_000


@pytest.mark.parametrize(
    ("suite", "learner", "tasks"),
    [
        *(pytest.param(*row, id=row[1]) for row in QUICK_BASELINES),
        *(pytest.param(*row, id=row[1], marks=pytest.mark.slow) for row in SLOW_BASELINES),
    ],
)
def test_published_records_are_repeated_by_todays_code(suite, learner, tasks):
    published = load_entry(LEADERBOARDS / suite / learner).result.records
    rerun = evaluate(learner, suite=suite, tasks=tasks, worlds=1)
    assert len(rerun) == len(tasks) and not any(record.failed for record in rerun)
    assert list(mismatches(map(revised_as(rerun), published), rerun)) == []


@pytest.mark.slow
def test_a_neural_learners_records_are_repeated_up_to_rounding():
    # Training in single precision amplifies rounding, so only what it converges to can be compared.
    published = load_entry(LEADERBOARDS / "core/mechanism-sparsity-linear").result.records
    for new in evaluate("mechanism-sparsity-linear", tasks=["increment-5", "bandit-10"], worlds=1):
        (old,) = (record for record in published if record.run == new.run)
        assert (new.solved, new.recovery) == (old.solved, pytest.approx(old.recovery, abs=0.01))
