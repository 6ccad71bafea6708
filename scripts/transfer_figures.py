"""Prints the tables of docs/sparsity.md and draws its pictures, from the entries of the `transfer` board.

python scripts/transfer_figures.py
"""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from sparse_harness import Record, load_records, report
from sparse_harness.tracks.pictures import new_figure

ROOT = Path(__file__).parents[1]
PAIRS = ("curious-plus", "sparse-jacobians")
GROUPS = {
    "linear dynamics and mixing": ("change-10", "change-20", "change-40", "change-rewired", "change-several"),
    "curved mixing or images": ("change-curved", "change-sprites", "change-many-sprites"),
    "non-linear mechanisms": ("change-mechanisms",),
}


def print_gains(records: list[Record]) -> None:
    """Print what sparsity adds on each task, in the paired intervals of a report."""
    for name in PAIRS:
        pair = [record for record in records if record.learner in (name, f"{name}-dense")]
        for metric in ("repaired", "goal_error"):
            print(report(pair, metric=metric, against=f"{name}-dense").text("md"))


def draw_prediction(records: list[Record]) -> None:
    """Draw `repaired` against `recovery` for each scored run of a learner, and print their correlations."""
    runs = [record for record in records if record.status == "ok" and record.learner != "oracle"]
    figure = new_figure(6.5, 4.5)
    axes = figure.add_subplot()
    for (label, tasks), marker in zip(GROUPS.items(), "os^", strict=True):
        points = np.array([(run.recovery, run.repaired) for run in runs if run.task in tasks])
        axes.scatter(*points.T, label=label, marker=marker, s=22, alpha=0.65, linewidths=0)
        print(f"{label}: Spearman's correlation {spearmanr(points).statistic:.2f} in {len(points)} runs")
    points = np.array([(run.recovery, run.repaired) for run in runs])
    print(f"all: Spearman's correlation {spearmanr(points).statistic:.2f} in {len(points)} runs")
    axes.set(xlabel="recovery", ylabel="repaired", xlim=(0, 1.03), ylim=(-0.03, 1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(ROOT / "docs/images/transfer-recovery.png", dpi=110)


if __name__ == "__main__":
    files = sorted(ROOT.glob("leaderboards/transfer/*/records.jsonl"))
    published = [record for file in files for record in load_records(file)]
    report(published).figure().savefig(ROOT / "docs/images/transfer-curves.png", dpi=110)
    print_gains(published)
    draw_prediction(published)
