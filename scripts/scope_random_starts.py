"""Measure Theorem 1 of the SCoPE paper: with p = 2, how far apart do ten random starts end?

python scripts/scope_random_starts.py
"""

import argparse
from itertools import islice

import numpy as np

from sparse_baselines._shared.values import UnitBox
from sparse_baselines.scope.codes import Penalty
from sparse_baselines.scope.objective import Factors, Objective, descent, random_start
from sparse_envs.control import DOMAINS

N_STARTS = 10
N_ATOMS = 100


def mountain_car_objective(n_samples: int, beta: float, power: int) -> Objective:
    rng = np.random.default_rng(0)
    steps = DOMAINS["mountain-car"].sample(5_000, rng)
    rows = rng.choice(5_000, n_samples, replace=False)
    states, returns = steps.states[rows], steps.returns()[rows]
    return Objective(UnitBox.around(states)(states), returns / returns.std(), beta, Penalty(0.1, power))


def gaussian_start(objective: Objective, n_atoms: int, rng: np.random.Generator) -> Factors:
    n_samples, n_inputs = objective.inputs.shape
    atoms = rng.normal(size=(n_atoms, n_inputs + 1))
    return Factors(np.zeros((n_samples, n_atoms)), atoms[:, :-1], atoms[:, -1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=1_000)
    parser.add_argument("--beta", type=float, default=1e-3)
    parser.add_argument("--power", type=int, choices=[1, 2], default=2)
    parser.add_argument("--atoms", choices=["gaussian", "samples"], default="gaussian", help="how they start")
    options = parser.parse_args()
    objective = mountain_car_objective(options.samples, options.beta, options.power)
    print("start  objective  rounds  last fall  atoms in use")
    ends = []
    for seed in range(N_STARTS):
        draw_start = gaussian_start if options.atoms == "gaussian" else random_start
        start = draw_start(objective, N_ATOMS, np.random.default_rng(seed))
        rounds = islice(descent(objective, start), options.rounds + 1)
        values, in_use = zip(
            *((value, factors.codes.any(axis=0).sum()) for factors, value in rounds), strict=True
        )
        ends.append(values[-1])
        last_fall = values[-2] - values[-1]
        print(f"{seed:5}  {values[-1]:9.6f}  {len(values) - 1:6}  {last_fall:9.0e}  {in_use[-1]:12}")
    print(f"The worst end is above the best by a share of {max(ends) / min(ends) - 1:.1e}.")


if __name__ == "__main__":
    main()
