"""Counts the worlds in which a long walk from the truth meets a valid, as sparse and unaligned model.

    python scripts/count_rival_bases.py [N_WORLDS]

Each task's worlds on the key `dev` are drawn twice: screened against single shears only, and in full.
The walk is that of `basis-search`, on one budget of data, and the scorer confirms each rival.
"""

import sys
from unittest.mock import patch

import numpy as np

from sparse_baselines._shared.arrays import unit_rows
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features
from sparse_baselines.basis_search.fit import MIN_ENTRY, System, fit_system
from sparse_baselines.basis_search.search import local
from sparse_envs.dynamics import rival_bases
from sparse_harness import Model
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task

TASKS = "bandit-10", "linear-10", "linear-20", "bandit-dense-10", "linear-dense-10", "linear-few-actions-10"


def has_confirmed_rival(name: str, index: int) -> bool:
    task, seeds = find_task(name), run_seeds("dev", name, index)
    trial, world = open_trial(task, seeds), task_world(task, seeds)
    steps = Steps.of(trial.problem().collect())
    white = whiten_features(steps)
    system = fit_system(steps.mapped(white), MIN_ENTRY)[0]
    truth = unit_rows(np.linalg.inv(white @ world.E))
    with (
        patch.multiple(local, PATIENCE=200, PATIENCE_IN_ENTRIES=20_000, MAX_EXCESS=5),
        patch.object(System, "cost", autospec=True, side_effect=System.cost) as visits,
    ):
        local.walk(system, local.polish(system, truth))
    n_true = np.count_nonzero(system.refit(local.polish(system, truth))[0])
    for basis in (call.args[1] for call in visits.call_args_list):
        matrix = system.refit(basis)[0]
        if np.count_nonzero(matrix) <= n_true and abs(basis @ truth.T).max(axis=1).min() < 0.999:
            state, action = np.hsplit(matrix, [len(basis)])
            scores = trial.judge(Model(basis @ white, state_matrix=state, action_matrix=action)).scores
            if scores["sparse"] and not scores["solved"]:
                return True
    return False


if __name__ == "__main__":
    n_worlds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print(f"Worlds with a rival, of {n_worlds}: task, single shears screened, full screen")
    for name in TASKS:
        with patch.object(rival_bases, "MAX_EXCESS", 0):
            before = sum(has_confirmed_rival(name, index) for index in range(n_worlds))
        print(name, before, sum(has_confirmed_rival(name, index) for index in range(n_worlds)), flush=True)
