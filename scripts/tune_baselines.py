"""Tunes the baselines and the adapters alike: six candidates each, on the same worlds of the key `dev`.

    python scripts/tune_baselines.py FOLDER [LEARNER ...]

It prints a Markdown table. The records go in FOLDER, and a second call resumes from them.
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from sparse_harness import evaluate

N_WORLDS = 2
GRIDS: dict[str, dict[str, list[Any]]] = {
    "ica": {"source": ["observations", "residuals"], "contrast": ["logcosh", "exp", "cube"]},
    "dictionary": {"penalty": [0.1, 0.2, 0.35, 0.5, 0.75, 1.0]},
    "mechanism-sparsity-linear": {"independence": [0.0, 0.03, 1.0], "sparsity": [0.01, 0.03]},
    "ivae": {"auxiliary": ["input", "observation", "both"], "prior": ["gaussian", "laplace"]},
    "contrastive-dynamics": {"learning_rate": [0.01, 0.03], "n_negatives": [0, 256, 768]},
}
# These need their packages, and lingam's needs `--python`.
ADAPTERS: dict[str, dict[str, list[Any]]] = {
    "adapters/with_pydmd.py": {"centre": [True, False], "variant": ["modes", "total", "subspace"]},
    "adapters/with_deeptime.py": {"method": ["TICA", "VAMP"], "lag": [1, 2, 4]},
    "adapters/with_picard.py": {
        "source": ["residuals", "innovations", "observations"],
        "ortho": [True, False],
    },
    "adapters/with_pysindy.py": {"threshold": [0.02, 0.05, 0.1], "degree": [1, 2]},
    "adapters/with_cebra.py": {"distance": ["cosine", "euclidean"], "temperature": [0.03, 0.1, 1.0]},
    "adapters/with_lingam.py": {"method": ["DirectLiNGAM", "ICALiNGAM"], "n_rows": [1000, 3000, 10_000]},
    "adapters/with_psid.py": {"horizon": [4, 8, 16], "modal": [True, False]},
}
# Those that have another suite or another number of worlds.
ELSEWHERE = {
    "adapters/with_lingam.py": ("core", 1),
    "adapters/with_cebra.py": ("mechanisms", 1),
    "adapters/with_psid.py": ("memory", 1),
}


def measure(learner: str, settings: dict[str, Any], out: Path, **options: Any) -> tuple[float, float, float]:
    """Return the solved rate, the mean recovery and the mean rec_loss. A failed run scores 0, 0 and 1."""
    suite, n_worlds = ELSEWHERE.get(learner, ("core", N_WORLDS))
    records = evaluate(
        learner, suite=suite, worlds=n_worlds, key="dev", settings=settings, out=out, **options
    )
    return (
        fmean(bool(record.solved) for record in records),
        fmean(record.recovery or 0.0 for record in records),
        fmean(1.0 if record.rec_loss is None else record.rec_loss for record in records),
    )


def tune(learner: str, folder: Path, **options: Any) -> None:
    """Print a row for each candidate. The winner has the highest solved + recovery - rec_loss."""
    grid = (GRIDS | ADAPTERS)[learner]
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    results = [
        measure(learner, settings, folder / f"{Path(learner).stem}-{index}.jsonl", **options)
        for index, settings in enumerate(candidates)
    ]
    merits = [solved + recovery - rec_loss for solved, recovery, rec_loss in results]
    for settings, (solved, recovery, rec_loss), merit in zip(candidates, results, merits, strict=True):
        shown = ", ".join(f"{name}={value}" for name, value in settings.items())
        mark = "yes" if merit == max(merits) else ""
        print(
            f"| `{learner}` | `{shown}` | {solved:.0%} | {recovery:.3f} | {rec_loss:.4f} | {mark} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("learners", nargs="*", help=f"by default {', '.join(GRIDS)}")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--python", help="another interpreter for the learners")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.learners if name not in GRIDS | ADAPTERS]:
        parser.error(f"{unknown[0]!r} is not tuned here. Use any of {', '.join(GRIDS | ADAPTERS)}.")
    print("| learner | candidate | solved | recovery | rec_loss | best |\n|---|---|--:|--:|--:|---|")
    for learner in arguments.learners or GRIDS:
        tune(learner, arguments.folder, jobs=arguments.jobs, python=arguments.python)


if __name__ == "__main__":
    main()
