"""Finds the origin about which the effects of discrete actions are sparse, wherever the sensors' zero is.

Moving the origin by `c` adds `(W_o - I) c` to the effect of every one-hot action.
"""

import copy
from dataclasses import replace

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.standard import Standard
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten
from sparse_baselines.basis_search.fit import MIN_ENTRY
from sparse_baselines.basis_search.search.origin import recentred
from sparse_harness import Transitions

# Fewer episodes do not show where they start.
_MIN_EPISODES = 10
_STANDARD_ERRORS = 5
# With more latents the search is slow, so it is left out where the episodes' starts confirm the origin.
_MAX_ALWAYS_SEARCHED = 32


def episode_starts(data: Transitions) -> Array:
    """Return the first observation of each episode of several steps. A shuffled log has none."""
    is_continued = np.diff(data.episodes) == 0
    return data.observations[:-1][is_continued & np.append(True, ~is_continued)[:-1]]


def about_starts(standard: Standard, data: Transitions, starts: Array) -> tuple[Standard, Transitions]:
    """Move the origin to where episodes start, if the actions are one-hot and that is clearly elsewhere.

    Args:
        standard, data: as `standardise` returns them.
        starts: `(n_episodes, n_obs)`, in the problem's own coordinates.
    """
    if len(starts) < _MIN_EPISODES or not Steps.of(data).inputs_sum_to_one():
        return standard, data
    points = standard(starts)
    mean = points.mean(axis=0)
    if (abs(mean) <= _STANDARD_ERRORS * points.std(axis=0) / len(points) ** 0.5).all():
        return standard, data
    return _moved(standard, data, mean)


def at_rest(
    standard: Standard, data: Transitions, starts: Array, n_latents: int | None, seed: int
) -> tuple[Standard, Transitions]:
    """Do as `about_starts` does, and then move on to an origin at which the effects are far sparser, if any.

    Raises:
        Unsupported: as for `whiten`.
    """
    standard, moved = about_starts(standard, data, starts)
    if not Steps.of(data).inputs_sum_to_one():
        return standard, moved
    matrix = whiten(moved, n_latents)[0].matrix
    if len(matrix) > _MAX_ALWAYS_SEARCHED and moved is data and len(starts) >= _MIN_EPISODES:
        return standard, moved
    steps = Steps.of(moved).mapped(matrix)
    if (found := recentred(steps, MIN_ENTRY, np.random.default_rng(seed), effort=1)) is None:
        return standard, moved
    return _moved(standard, moved, np.linalg.pinv(matrix) @ (steps.before[0] - found.before[0]))


def _moved(standard: Standard, data: Transitions, shift: Array) -> tuple[Standard, Transitions]:
    moved = copy.copy(data)
    moved.observations = data.observations - shift
    moved.next_observations = data.next_observations - shift
    return replace(standard, origin=standard.origin + shift), moved
