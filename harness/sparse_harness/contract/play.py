"""Plays a batched policy for a number of steps or episodes."""

import math

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, uniform_actions
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Policy
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.numeric import as_numpy

MAX_PARALLEL = 1024


def uniform_policy(spec: ProblemSpec, rng: np.random.Generator) -> Policy:
    """Return the policy that picks uniformly among the legal actions, or samples a continuous space."""
    if spec.box is None:
        return lambda observations, masks: uniform_actions(masks, rng)
    space = spec.action_space()
    space.seed(int(rng.integers(2**31)))
    if spec.parallel:  # A world's box is bounded, and `sample` would take longer than its step.
        low = spec.box.low
        high = spec.box.high
        return lambda observations, masks: space.np_random.uniform(low, high, (len(masks), *low.shape))
    return lambda observations, masks: np.stack([space.sample() for _ in observations])


def default_policy(spec: ProblemSpec) -> Policy:
    """Return the uniform policy that gives every learner the same default data."""
    return uniform_policy(spec, np.random.default_rng(spec.action_seed))


def play(ledger: Ledger, policy: Policy, n_steps: float = math.inf, n_episodes: float = math.inf) -> None:
    """Play until either count is reached. The steps go to the ledger.

    An episode starts only if the steps left cover it and all those under way, so at most one is cut short.
    """
    spec = ledger.spec
    horizon = spec.horizon or spec.budget
    n_copies = int(max(1, min(MAX_PARALLEL, n_episodes, n_steps / horizon))) if spec.parallel else 1
    batch = ledger.open(n_copies)
    observations: Array = np.empty((n_copies, spec.n_obs), spec.observation_space().dtype)
    masks: BoolArray = np.ones((n_copies, spec.n_actions), dtype=bool)
    live, reserved = np.zeros(n_copies, dtype=bool), np.zeros(n_copies, dtype=np.int64)
    n_live = 0
    while n_steps > 0 and (n_episodes > 0 or n_live):
        affordable = max((n_steps - reserved[live].sum()) / horizon, n_live == 0)
        if n_new := int(min(n_copies - n_live, n_episodes, affordable)):
            new = np.flatnonzero(~live)[:n_new]
            start = batch.reset(new)
            observations[new], masks[new] = start.observations, True if start.masks is None else start.masks
            live[new], reserved[new] = True, horizon
            n_live, n_episodes = n_live + n_new, n_episodes - n_new
        copies = ALL if n_live == n_copies else np.flatnonzero(live)
        step = batch.step(copies, as_numpy(policy(observations[copies].copy(), masks[copies].copy())))
        observations[copies], masks[copies] = step.observations, True if step.masks is None else step.masks
        reserved[copies] -= 1
        live[copies] = ~(step.terminated | step.truncated)
        n_steps, n_live = n_steps - n_live, int(np.count_nonzero(live))
