"""Spends the budget: uniformly, but on the actions that are seldom legal where there are such."""

from contextlib import suppress

import numpy as np

from sparse_baselines.basis_search.frontier import MIN_TRIES, Frontier
from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_harness import Problem, Transitions, Unsupported

UNIFORM_PART = 0.2


def explore(problem: Problem, rng: np.random.Generator) -> Transitions:
    """Take every step that `problem` has left, and return its whole history. `rng` breaks ties."""
    if problem.remaining:
        first = problem.collect(max(int(UNIFORM_PART * problem.remaining), 1))
        if problem.remaining and not first.action_masks.all():
            with suppress(Unsupported):  # A recording cannot be steered.
                _steer(problem, first, rng)
    if problem.remaining:
        problem.collect()
    return problem.history


def _steer(problem: Problem, first: Transitions, rng: np.random.Generator) -> None:
    """Seek out the actions that the `first` steps hardly tried, and then even out the counts of all."""
    # In a game the inputs are the moves of both players, so an action has no effect of its own.
    if problem.n_inputs == problem.n_actions and (first.inputs.argmax(axis=1) == first.actions).all():
        frontier = Frontier(first)
        while frontier.n_tries.min() < MIN_TRIES and problem.remaining > len(first):
            frontier.play(problem)
    if problem.remaining:
        problem.collect(policy=LeastTried(problem.n_actions, problem.history.actions, rng))


class LeastTried:
    """The policy that takes the legal action tried least so far, and breaks ties at random.

    It maps `(n_copies, n_obs)` observations and `(n_copies, n_actions)` masks to `(n_copies,)` actions.

    Args:
        tried: `(n_steps,)`, the actions taken before.
    """

    def __init__(self, n_actions: int, tried: IntArray, rng: np.random.Generator) -> None:
        self._counts = np.bincount(tried, minlength=n_actions)
        self._rng = rng

    def __call__(self, observations: Array, masks: BoolArray) -> IntArray:
        actions = np.zeros(len(masks), dtype=np.int64)
        handicaps = np.where(masks, self._rng.random(masks.shape), np.inf)
        for copy in self._rng.permutation(len(masks)):
            actions[copy] = (self._counts + handicaps[copy]).argmin()
            self._counts[actions[copy]] += 1
        return actions
