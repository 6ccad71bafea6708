"""Cuts the steps of the `real` suite from the whole recordings: python cut_recordings.py SOURCES OUT

SOURCES is a folder with go2.csv, tclab_prbs.csv and tclab_2022.csv, which docs/real.md describes. The suite's
files are in harness/sparse_harness/suites/recordings.
"""

import sys
from pathlib import Path

import numpy as np

from sparse_harness import Transitions

KNEES = (2, 5, 8, 11)
LEG = (0, 1, 2)
BOARD = {"observations": ["temperature_1", "temperature_2"], "inputs": ["heater_1", "heater_2"], "every": 60}


def joints(numbers, quantities):
    return {
        "observations": [f"{quantity}{number}" for quantity in quantities for number in numbers],
        "inputs": [f"jpos{number}_des" for number in numbers],
    }


TASKS = {
    "go2-knees": ("go2.csv", joints(KNEES, ["jpos"]) | {"every": 8, "delay": 4}),
    "go2-knees-8": ("go2.csv", joints(KNEES, ["jpos", "jvel"]) | {"every": 4}),
    "go2-leg": ("go2.csv", joints(LEG, ["jpos", "jvel"]) | {"every": 4}),
    "tclab-prbs": ("tclab_prbs.csv", BOARD),
    "tclab-2022": ("tclab_2022.csv", BOARD),
}
# The other arrays that `save` writes follow from these.
KEPT = ("observations", "inputs", "next_observations", "observation_names", "input_names")


def main(sources, out):
    out.mkdir(parents=True, exist_ok=True)
    for task, (file, cut) in TASKS.items():
        steps = Transitions.from_table(sources / file, **cut)
        np.savez_compressed(out / f"{task}.npz", **{name: getattr(steps, name) for name in KEPT})
        print(f"{task}: {len(steps):,} steps")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
