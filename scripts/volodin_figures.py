"""Redo the figures of Volodin's paper, and print the tables of docs/replication-volodin.md.

    python scripts/volodin_figures.py --results paper-results --pictures docs/images
    python scripts/volodin_figures.py landscape lock

Runs that are already in the results folder are not repeated.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from sparse_baselines.curious.joint import JOINT_DESIGNS
from sparse_baselines.curious.sparse_model import DescentModel
from sparse_baselines.curious.sparsity import Sparsity
from sparse_baselines.curious.two_stage import TwoStage
from sparse_envs import ground_truth
from sparse_harness import Problem, Record, evaluate
from sparse_harness.records.results_file import run_file

PUBLISHED = {2: 0.0, 3: 12.5, 5: 5.0, 10: 0.0}
LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "curious": ("curious", {}),
    "curious-no-curiosity": ("curious", {"curiosity": 0}),
    "curious-plus": ("curious-plus", {}),
}
FORMS: dict[str, dict[str, Any]] = {
    "l1-weight-1": {"sparsity_weight": 1},
    "l1": {},
    "count": {"sparsity": "count"},
    "ball": {"sparsity": "ball"},
    "tail": {"sparsity": "tail"},
}
TWO_STAGE_VARIANTS: dict[str, dict[str, Any]] = {
    "lp": {"p": 0.8},
    "temperature": {"temperature": True},
    "two-optimisers": {"n_optimisers": 2},
}
REWARDS: dict[str, dict[str, Any]] = {
    "reward-and-curiosity": {},
    "reward-alone": {"curiosity": 0},
    "curiosity-alone": {"reward_weight": 0},
    "neither": {"curiosity": 0, "reward_weight": 0},
}


@dataclass(frozen=True)
class Study:
    results: Path
    pictures: Path
    most_worlds: int
    repeats: int

    def runs(self, name: str, learner: str, worlds: int, **plan: Any) -> list[Record]:
        out = self.results / f"{name}.jsonl"
        records = evaluate(learner, name=name, worlds=min(worlds, self.most_worlds), out=out, **plan)
        for record in records:
            if record.status != "ok":
                raise SystemExit(f"{name} failed on {record.task}, world {record.world}: {record.error}")
        return records

    def papers_success(self, record: Record) -> bool:
        """At most 2n entries of size 0.01 or more, at some point in the last 100 optimiser steps."""
        with np.load(run_file(self.results / f"{record.learner}.jsonl", record.run, ".npz")) as arrays:
            counts = arrays["curve/lowest_nnz" if "curve/lowest_nnz" in arrays else "curve/nnz"]
        return bool(counts[-1, 1] <= record.reference_nnz)

    def save(self, figure: Figure, name: str) -> None:
        self.pictures.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.pictures / f"curious-{name}.png", dpi=100)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def dimensions(study: Study) -> None:
    """The paper's Figure 3: success by the number of latents."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    theirs, ours = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(PUBLISHED))
    theirs.bar(places - 0.3, list(PUBLISHED.values()), 0.2, color="0.6", label="published")
    print_row("learner", "n", "the paper's success", "solved", "recovery", "return", "CPU seconds")
    for index, (name, (learner, settings)) in enumerate(LEARNERS.items()):
        records, rates = study.runs(name, learner, 10, suite="paper", settings=settings), []
        for n in PUBLISHED:
            runs = [record for record in records if record.task == f"paper-{n}"]
            rates.append(100 * np.mean([(study.papers_success(run), run.solved) for run in runs], axis=0))
            means = np.mean([(run.recovery, run.eval_return, run.cpu_time_s) for run in runs], axis=0)
            print_row(name, n, *(f"{rate:.0f}%" for rate in rates[-1]), *means.round(2))
        for axes, heights, label in zip((theirs, ours), np.transpose(rates), (name, None), strict=True):
            axes.bar(places + 0.2 * index - 0.1, heights, 0.2, color=f"C{index}", label=label)
    for axes, title in (theirs, "the paper's criterion: nnz at most 2n"), (ours, "ours: solved"):
        axes.set(title=title, xlabel="latents", xticks=places, xticklabels=list(PUBLISHED), ylim=(0, 110))
        for bars in axes.containers:
            axes.bar_label(bars, fontsize=8)
    theirs.set_ylabel("% of worlds")
    figure.legend(loc="outside lower center", ncols=4)
    study.save(figure, "dimensions")


def encoders(study: Study) -> None:
    """The paper's Figure 7: the same learner, started anew on the same encoder."""
    records = study.runs("encoders", "curious", 3, tasks=["paper-3"], repeats=study.repeats)
    figure, worlds = Figure(figsize=(6, 3.5), layout="constrained"), sorted({run.world for run in records})
    axes = figure.subplots()
    print_row("encoder", "the paper's success", "solved", "of")
    for world in worlds:
        runs = [run for run in records if run.world == world]
        print_row(
            world, sum(map(study.papers_success, runs)), sum(bool(run.solved) for run in runs), len(runs)
        )
        spread = world + np.linspace(-0.15, 0.15, len(runs))
        axes.scatter(spread, [run.nnz for run in runs], c=["C2" if run.solved else "C3" for run in runs])
    axes.axhline(records[0].reference_nnz, color="0.6", linestyle="--", zorder=0)
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="encoder (world)", ylabel="nnz", xticks=worlds)
    axes.set_title("curious on paper-3, a dot for each start\ngreen is solved; the line is the truth's nnz")
    study.save(figure, "encoders")


def designs(study: Study) -> None:
    """Every loss design with every form of sparsity: solved / valid runs, and the mean recovery."""
    names = "two-stage", *JOINT_DESIGNS
    print_row("", *names)
    for form, changes in (FORMS | TWO_STAGE_VARIANTS).items():
        cells = []
        for design in names if form in FORMS else names[:1]:
            settings = {"design": design, "sparsity_weight": 0.1} | changes
            runs = study.runs(f"{design}-{form}", "curious", 5, tasks=["increment-5"], settings=settings)
            solved, valid, recovery = np.sum([(run.solved, run.valid, run.recovery) for run in runs], axis=0)
            cells.append(f"{solved:.0f} / {valid:.0f} / {recovery / len(runs):.2f}")
        print_row(form, *cells)


def lock(study: Study) -> None:
    """What opens `locked-8`: the world's reward, curiosity, or both."""
    print_row("the agent's reward", "solved", "recovery")
    for name, settings in REWARDS.items():
        runs = study.runs(name, "curious-plus", 20, tasks=["locked-8"], settings=settings)
        solved, recovery = np.sum([(run.solved, run.recovery) for run in runs], axis=0)
        print_row(name, f"{solved:.0f} of {len(runs)}", f"{recovery / len(runs):.2f}")


def landscape(study: Study) -> None:
    """The paper's Figure 5: the two-stage loss, on the plane that holds most of the descent."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (n, p) in zip(figure.subplots(1, 2), [(3, 0.8), (5, 1.0)], strict=True):
        design, path, nnz, true_loss = descend(n, p)
        plane = np.linalg.svd(path - path[-1], full_matrices=False)[2][:2]
        points = (path - path[-1]) @ plane.T
        margin = 0.25 * np.ptp(points, axis=0).max()
        xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 90).T
        losses = np.array([[loss(design, path[-1] + np.array([x, y]) @ plane) for x in xs] for y in ys])
        levels = np.linspace(losses.min(), np.quantile(losses, 0.8), 21)
        filled = axes.contourf(xs, ys, losses, levels, extend="max")
        figure.colorbar(filled, label="loss", format="%.1f")
        axes.plot(*points.T, "w", *points[0], "wo", *points[-1], "r*", markersize=10)
        ends = f"ends (star) at loss {loss(design, path[-1]):.2f} with nnz {nnz:.0f}"
        axes.set_title(f"n = {n}, p = {p}: {ends}\nthe truth has {true_loss:.2f} and {2 * n}", fontsize=10)
        axes.set(xlabel="first direction of the path", ylabel="second direction")
    study.save(figure, "landscape")


def descend(n: int, p: float) -> tuple[TwoStage, np.ndarray, float, float]:
    """Return the design, the decoders on its way down, the last nnz, and the true decoder's loss."""
    env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=n, encoder="gaussian")
    data, encoder = Problem.from_env(env, 400).collect(), ground_truth(env).E
    start = np.eye(n) + 5 * np.random.default_rng(0).standard_normal((n, n))
    design = TwoStage(start, Sparsity(form="penalty", weight=1, p=p, n_nonzero=2 * n, radius=2 * n))
    settings: dict[str, Any] = {"learning_rate": 5e-3, "degeneracy_weight": 1, "temperature": False}
    model, path = DescentModel(design, n_steps=20_000, n_optimisers=1, **settings), [start.flatten()]
    for progress in np.linspace(0.01, 1, 100):
        nnz = model.refit(data, progress)["nnz"]
        path.append(design.parameters.copy())
    # Row j of the true decoder at scale c costs c^p + |column j of E|_1 / c, which is least at:
    scales = (abs(encoder).sum(axis=0) / p) ** (1 / (1 + p))
    return design, np.array(path), nnz, loss(design, (scales[:, None] * np.linalg.inv(encoder)).ravel())


def loss(design: TwoStage, decoder: np.ndarray) -> float:
    design.parameters[:] = decoder
    return float((abs(design.model()) ** design.sparsity.p).sum() + design.degeneracy())


def main() -> None:
    parts = {part.__name__: part for part in (dimensions, encoders, designs, lock, landscape)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--results", type=Path, default=Path("paper-results"))
    parser.add_argument("--pictures", type=Path, default=Path())
    parser.add_argument("--worlds", type=int, default=20, help="the most of any task")
    parser.add_argument("--repeats", type=int, default=3, help="starts on each encoder")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(parts)):
        parser.error(f"there is no part {unknown[0]!r}. Use any of {', '.join(parts)}.")
    for name in options.parts or parts:
        print(f"\n{parts[name].__doc__}\n")
        parts[name](Study(options.results, options.pictures, options.worlds, options.repeats))


if __name__ == "__main__":
    main()
