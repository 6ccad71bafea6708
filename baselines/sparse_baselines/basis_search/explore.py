"""Spends the budget: uniformly, but on the actions that are seldom legal where there are such."""

from contextlib import suppress

import numpy as np

from sparse_baselines._shared.arrays import Array, BoolArray, IntArray
from sparse_harness import Problem, Transitions, Unsupported

UNIFORM_PART = 0.2

# Enough steps to measure an action's effect. Steering ends when every action has them.
MIN_TRIES = 20
# Effects under this part of the largest are taken as noise, and give no direction.
MIN_EFFECT = 0.01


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


class Frontier:
    """What the steps so far say of each discrete action: its mean effect, and which action makes it legal.

    Args:
        data: the first steps, with their actions and masks.
    """

    def __init__(self, data: Transitions) -> None:
        n_actions = data.action_masks.shape[1]
        self.n_tries = np.bincount(data.actions, minlength=n_actions)
        self._was_legal = data.action_masks.any(axis=0)
        self._n_steps_spent = self.n_tries.copy()
        # Of the older observations, only the furthest along each action's effect are kept.
        self._seen = list(data.next_observations)
        self._origin = data.observations[0]
        taken = np.eye(n_actions)[data.actions]
        self._summed_effects = taken.T @ (data.next_observations - data.observations)
        unlocked = data.action_masks[1:] & ~data.action_masks[:-1] & (np.diff(data.episodes) == 0)[:, None]
        self._n_unlocked = taken[:-1].T @ unlocked

    def play(self, problem: Problem) -> None:
        """Play an episode, or the rest of the budget, with one goal after another.

        A goal is to go twice as far as ever along the effect of the action that has had the fewest steps.
        """
        observation, info = problem.env.reset()
        mask = info.get("action_mask", np.ones(problem.n_actions, dtype=bool))
        goal = 0
        direction: Array = np.zeros(problem.n_obs)
        target = -np.inf
        is_over = False
        while problem.remaining and not is_over:
            self._was_legal |= mask
            if (observation - self._origin) @ direction >= target or not self.n_tries[mask].all():
                goal = int(np.where(self._was_legal, self._n_steps_spent, np.inf).argmin())
                direction, target = self._aim(goal)
            action = self._way_to(goal, mask)
            after, _, terminated, truncated, info = problem.env.step(action)
            self.n_tries[action] += 1
            self._n_steps_spent[goal] += action == goal
            self._summed_effects[action] += after - observation
            next_mask = info.get("action_mask", mask)
            self._n_unlocked[action] += next_mask & ~mask
            mask = next_mask
            self._seen.append(after)
            observation = after
            is_over = terminated or truncated
        self._n_steps_spent[goal] += 1  # A goal that is never reached must give way in the end.

    def _aim(self, action: int) -> tuple[Array, float]:
        """Return the `(n_obs,)` measure of progress along an action's effect, and the progress to reach."""
        effects = self._summed_effects / np.maximum(self.n_tries, 1)[:, None]
        # The dual of the effects measures each one apart from the others, however they are mixed.
        directions = np.linalg.pinv(effects, rtol=MIN_EFFECT)
        progress = (np.array(self._seen) - self._origin) @ directions
        self._seen = [self._seen[row] for row in progress.argmax(axis=0)]
        direction = directions[:, action]
        return direction, 2 * (progress[:, action].max() + effects[action] @ direction)

    def _way_to(self, goal: int, mask: BoolArray) -> int:
        """Return `goal` if it is legal, or else the action that unlocks it, and so on down the chain."""
        action = goal
        for _ in mask:
            if mask[action]:
                return action
            action = int(self._n_unlocked[:, action].argmax())
        return int(np.where(mask, self.n_tries, np.inf).argmin())
