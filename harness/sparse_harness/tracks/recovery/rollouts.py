"""Play that the harness does itself, off any learner's budget."""

import gymnasium as gym
import numpy as np

from sparse_envs import World
from sparse_harness.contract.facts import Facts
from sparse_harness.contract.images import RowBatch
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Policy
from sparse_harness.contract.play import play, uniform_policy

N_EVAL_EPISODES = 100


def world_facts(world: World, budget: int) -> Facts:
    """Return what may be told about a world."""
    actions = world.action_space
    return Facts(
        observation_shape=world.observation_shape,
        n_actions=world.n_actions,
        n_inputs=world.n_inputs,
        n_latents=world.n_latents,
        horizon=world.horizon,
        budget=budget,
        box=actions if isinstance(actions, gym.spaces.Box) else None,
    )


def world_ledger(world: World, facts: Facts, rng: np.random.Generator) -> Ledger:
    """Return a ledger over episodes of `world` that draw from `rng`."""
    return Ledger(facts, lambda n_copies: RowBatch(world.batch(n_copies, rng)))


def covering_ledger(world: World, n_steps: int, rng: np.random.Generator) -> Ledger:
    """Return a ledger that holds `n_steps` of the world's covering policy."""
    ledger = world_ledger(world, world_facts(world, n_steps), rng)
    play(ledger, lambda seen, masks: world.covering_policy(seen, masks, rng), n_steps=n_steps)
    return ledger


def mean_return(world: World, policy: Policy | None, seed: int) -> float:
    """Return the mean undiscounted return of 100 episodes of `policy`, or of uniform play."""
    facts = world_facts(world, N_EVAL_EPISODES * world.horizon)
    if policy is None:
        policy = uniform_policy(facts, np.random.default_rng([seed, 2]))
    ledger = world_ledger(world, facts, np.random.default_rng([seed, 1]))
    play(ledger, policy, n_episodes=N_EVAL_EPISODES)
    return float(ledger.rows(0, ledger.n_steps)["rewards"].sum() / N_EVAL_EPISODES)
