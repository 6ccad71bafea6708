"""Play that the harness does itself, off any learner's budget."""

from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs import World
from sparse_envs.arrays import Array
from sparse_envs.batch import Copies, Step, WorldBatch
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Policy
from sparse_harness.contract.play import play, uniform_policy
from sparse_harness.contract.spec import ProblemSpec, RowBatch
from sparse_harness.contract.transitions import Transitions

N_EVAL_EPISODES = 100


def world_spec(world: World, budget: int) -> ProblemSpec:
    """Return what may be told about a world."""
    actions = world.action_space
    return ProblemSpec(
        observation_shape=world.observation_shape,
        n_actions=world.n_actions,
        n_inputs=world.n_inputs,
        n_latents=world.n_latents,
        horizon=world.horizon,
        budget=budget,
        box=actions if isinstance(actions, gym.spaces.Box) else None,
    )


def world_ledger(world: World, spec: ProblemSpec, rng: np.random.Generator) -> Ledger:
    """Return a ledger over episodes of `world` that draw from `rng`."""
    return Ledger(spec, lambda n_copies: RowBatch(world.batch(n_copies, rng)))


def covering_ledger(world: World, n_steps: int, rng: np.random.Generator) -> Ledger:
    """Return a ledger that holds `n_steps` of the world's covering policy."""
    ledger = world_ledger(world, world_spec(world, n_steps), rng)
    _cover(world, ledger, rng)
    return ledger


def labelled_steps(world: World, n_steps: int, rng: np.random.Generator) -> tuple[Transitions, Array, Array]:
    """Return the history of `covering_ledger`, and the true states before and after each of its steps."""
    states: list[Array] = []
    ledger = Ledger(
        world_spec(world, n_steps), lambda n_copies: _StateKeeper(world.batch(n_copies, rng), states)
    )
    _cover(world, ledger, rng)
    by_episode = np.argsort(ledger.rows(0, n_steps)["episodes"], kind="stable")
    before, after = np.concatenate(states, axis=1)[:, by_episode]
    return ledger.history(), before, after


def mean_return(world: World, policy: Policy | None, seed: int) -> float:
    """Return the mean undiscounted return of 100 episodes of `policy`, or of uniform play."""
    spec = world_spec(world, N_EVAL_EPISODES * world.horizon)
    if policy is None:
        policy = uniform_policy(spec, np.random.default_rng([seed, 2]))
    ledger = world_ledger(world, spec, np.random.default_rng([seed, 1]))
    play(ledger, policy, n_episodes=N_EVAL_EPISODES)
    return float(ledger.rows(0, ledger.n_steps)["rewards"].sum() / N_EVAL_EPISODES)


def _cover(world: World, ledger: Ledger, rng: np.random.Generator) -> None:
    play(ledger, lambda seen, masks: world.covering_policy(seen, masks, rng), n_steps=ledger.remaining)


class _StateKeeper(RowBatch):
    """Appends to `states` the `(2, n_copies, n_latents)` true states before and after each step."""

    def __init__(self, batch: WorldBatch, states: list[Array]) -> None:
        super().__init__(batch)
        self._latents = batch.latents
        self._states = states

    def step(self, copies: Copies, actions: Any) -> Step:
        before = self._latents(copies)
        step = super().step(copies, actions)
        self._states.append(np.array([before, self._latents(copies)]))
        return step
