"""Tune a learner with Optuna, where a grid would be too large.

    pip install optuna
    python examples/optuna_search.py --trials 30

Every trial meets the same `dev` worlds. The sampler is seeded and each trial has its own results file, so a
search that is started again reads its finished trials back, and goes on from there.
"""

import argparse
from functools import partial
from statistics import fmean

import optuna

from sparse_harness import evaluate


def mean_recovery(trial: optuna.Trial, n_worlds: int) -> float:
    """Score the `dictionary` baseline with the trial's settings. A run that fails has recovery 0."""
    settings = {
        "penalty": trial.suggest_float("penalty", 0.01, 2, log=True),
        "n_iterations": trial.suggest_int("n_iterations", 2, 50, log=True),
    }
    out = f"results/optuna/trial-{trial.number}.jsonl"
    records = evaluate(
        "dictionary", tasks=["linear-10"], worlds=n_worlds, key="dev", settings=settings, out=out
    )
    return fmean(record.recovery for record in records)


def main() -> None:
    """Search, and print the best settings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--worlds", type=int, default=5)
    arguments = parser.parse_args()
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(partial(mean_recovery, n_worlds=arguments.worlds), n_trials=arguments.trials)
    print(f"The best recovery is {study.best_value:.3f}, with {study.best_params}.")


if __name__ == "__main__":
    main()
