"""Pictures of a value task: where its policy goes, and what those states are worth."""

import numpy as np

from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.portrait import SEEN, Panel
from sparse_harness.tracks.value.trial import task_domain
from sparse_harness.tracks.value.truth import load_truth

_N_STEPS = 400


def world_panels(task: Task, seeds: Seeds) -> list[Panel]:
    """Return the panels of the world that `seeds` draw, over the first two numbers of its state."""
    steps = task_domain(task).sample(_N_STEPS, np.random.default_rng(seeds.episodes))
    truth = load_truth(task.env)
    across, up = truth.states.T[:2]
    return [
        Panel(
            "What a learner sees",
            f"The policy visits these {len(steps.states):,} states. The first number of a state runs across, "
            "and the second up.",
            lambda axes: axes.plot(*steps.states.T[:2], ".", color=SEEN, markersize=3, rasterized=True),
        ),
        Panel(
            "What is hidden",
            f"The true values of the test states run from {truth.values.min():.0f} in purple to "
            f"{truth.values.max():.0f} in yellow.",
            lambda axes: axes.scatter(across, up, c=truth.values, s=2, rasterized=True),
        ),
    ]
