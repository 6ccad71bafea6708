"""Redo the two figures of the SCoPE paper, and print the tables of docs/replication-le.md.

    python scripts/scope_figures.py --results scope-results --pictures docs/images

Runs that are already in the results folder are not repeated.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from sparse_baselines._shared.values import collect_returns
from sparse_baselines.scope import Settings
from sparse_baselines.scope.readings import with_encoder
from sparse_baselines.tile_coding import PAPER_SETTINGS
from sparse_envs.control import DOMAINS
from sparse_harness import Problem, Record, evaluate
from sparse_harness.text import digest
from sparse_harness.tracks.value.pictures import draw_pattern
from sparse_harness.tracks.value.trial import CURVE_STRIDE, on_policy_transitions

Variants = dict[str, tuple[str, dict[str, Any]]]
Runs = dict[tuple[str, str], list[Record]]

TASKS = list(DOMAINS)
LEARNERS: Variants = {
    name: (name, {})
    for name in ("scope-encoder", "scope", "rbf-value", "tile-coding", "fourier", "scope-literal")
}
HASHED: Variants = {
    f"hashed-{n}-{size}": ("tile-coding", {"n_tilings": n, "grid_size": size, "hashed": True})
    for n, size in PAPER_SETTINGS
}
OTHERS: Variants = {
    "encoder-p2": ("scope-encoder", {"power": 2}),
    "encoder-bellman": ("scope-encoder", {"loss": "bellman"}),
    "encoder-unsupervised": ("scope-encoder", {"loss": "none"}),
    "encoder-non-negative": ("scope-encoder", {"loss": "none", "non_negative": True}),
    "encoder-supervised-only": ("scope-encoder", {"reconstruct": False}),
    "encoder-longer": ("scope-encoder", {"n_rounds": 60}),
    "scope-unsupervised": ("scope", {"loss": "none"}),
    "scope-longer": ("scope", {"n_rounds": 60, "n_lasso_steps": 200}),
    "literal-unsupervised": ("scope-literal", {"loss": "none"}),
    "literal-longer": ("scope-literal", {"n_rounds": 60, "n_lasso_steps": 200}),
} | {
    f"unhashed-{n}-{size}": ("tile-coding", {"n_tilings": n, "grid_size": size})
    for n, size in PAPER_SETTINGS
    if (n, size) != (16, 8)  # The default, which is among the learners.
}


def run_all(folder: Path, n_worlds: int, n_few: int) -> Runs:
    runs: Runs = defaultdict(list)
    for variants, tasks, worlds, suffix in [
        (LEARNERS, TASKS, n_worlds, ""),
        (HASHED, TASKS[:2], n_worlds, ""),
        (HASHED, TASKS[2:], n_few, "-acrobot"),
        (OTHERS, TASKS, n_few, ""),
    ]:
        for name, (learner, settings) in variants.items():
            out = folder / f"{name}{suffix}.jsonl"
            for record in evaluate(
                learner, tasks=tasks, worlds=worlds, name=name, settings=settings, out=out
            ):
                if record.status != "ok":
                    raise SystemExit(f"{name} failed on {record.task}, world {record.world}: {record.error}")
                runs[name, record.task].append(record)
    return runs


def bootstrap(scores: np.ndarray, task: str) -> list[float]:
    """Return the mean of a task's worlds, and the ends of its 95% percentile interval from 2,000 draws."""
    rng = np.random.default_rng(int(digest(task), 16))
    means = scores[rng.integers(len(scores), size=(2000, len(scores)))].mean(axis=1)
    return [scores.mean(), *np.quantile(means, [0.025, 0.975])]


def print_table(runs: Runs, names: list[str], field: str, n_worlds: int, digits: int) -> None:
    print(f"\n{field}, {n_worlds} worlds\n\n| | {' | '.join(TASKS)} |\n|---|---|---|---|")
    for name in names:
        cells = []
        for task in TASKS:
            scores = np.array([record[field] for record in runs[name, task][:n_worlds]])
            mean, low, high = (f"{end:.{digits}f}" for end in bootstrap(scores, task))
            cells.append(f"{mean} ({low}-{high})" if len(scores) == n_worlds else "")
        print(f"| `{name}` | {' | '.join(cells)} |")


def draw_curves(runs: Runs) -> Figure:
    figure = Figure(figsize=(13, 5), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(TASKS), sharey=True), TASKS, strict=True):
        greys = colormaps["Greys"](np.linspace(0.35, 1, len(HASHED)))
        styles = [(f"C{index}", "-") for index in range(len(LEARNERS))] + [(grey, "--") for grey in greys]
        for name, (colour, line) in zip(LEARNERS | HASHED, styles, strict=True):
            curves = np.array([record.curve for record in runs[name, task]])
            mean, low, high = np.transpose([bootstrap(point, task) for point in curves.T])
            samples = CURVE_STRIDE * np.arange(1, len(mean) + 1)
            axes.plot(samples, mean, line, color=colour, linewidth=1.3, label=name)
            axes.fill_between(samples, low, high, color=colour, alpha=0.15, linewidth=0)
        n_worlds, n_hashed = len(runs["scope", task]), len(runs["hashed-4-4", task])
        note = "" if n_hashed == n_worlds else f" (hashed: {n_hashed})"
        axes.set(
            title=f"{task}, {n_worlds} worlds{note}", xlabel="fresh samples", yscale="log", ylim=(0.04, 3)
        )
        axes.set_yticks(ticks := [0.05, 0.1, 0.2, 0.5, 1, 2], map(str, ticks))
    figure.axes[0].set_ylabel("mean MAPVE, with its 95% interval")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def draw_codes() -> Figure:
    """Draw the training codes of raw Puddle World states, as the paper's second figure does."""
    steps = on_policy_transitions(DOMAINS["puddle-world"], 5_000, np.random.default_rng(0))
    data = collect_returns(Problem.from_transitions(steps))
    figure = Figure(figsize=(13, 4), layout="constrained")
    panels = {
        "SCoPE": Settings(),
        "unsupervised": Settings(loss="none"),
        "non-negative unsupervised": Settings(loss="none", non_negative=True),
        "SCoPE, 200 rounds": Settings(n_rounds=200),
    }
    for axes, (title, settings) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        active = with_encoder(data, settings, float(settings.beta), 0).factors.codes != 0
        counts = f"{active.sum(axis=1).mean():.1f} a state, of {active.any(axis=0).sum()} in use"
        draw_pattern(axes, active[:300], f"{title}\n{counts}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=Path, default=Path("scope-results"))
    parser.add_argument("--pictures", type=Path, default=Path())
    parser.add_argument("--worlds", type=int, default=50)
    parser.add_argument("--few-worlds", type=int, default=5, help="for the ablations and costly tile codings")
    options = parser.parse_args()
    n_few = min(options.few_worlds, options.worlds)
    runs = run_all(options.results, options.worlds, n_few)
    print_table(runs, [*LEARNERS, *HASHED], "mapve", options.worlds, 3)
    print_table(runs, [*LEARNERS, *HASHED], "rmse", options.worlds, 1)
    print_table(runs, [*LEARNERS], "n_active", options.worlds, 0)
    print_table(runs, [*LEARNERS, *OTHERS, *HASHED], "mapve", n_few, 3)
    options.pictures.mkdir(parents=True, exist_ok=True)
    draw_curves(runs).savefig(options.pictures / "value-curves.png", dpi=100)
    draw_codes().savefig(options.pictures / "value-codes.png", dpi=100)


if __name__ == "__main__":
    main()
