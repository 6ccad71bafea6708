"""The Gymnasium environment that a learner is given."""

from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs.arguments import refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, Batch, Start, Step
from sparse_harness.contract.facts import Facts
from sparse_harness.numeric import as_numpy


class ProxyEnv(gym.Env[Array, Any]):
    """One copy of a hidden world. It has no `spec`, and no seed reaches its episodes."""

    def __init__(self, facts: Facts, batch: Batch) -> None:
        self.observation_space = facts.observation_space()
        self.action_space = facts.action_space()
        self._batch = batch
        self._n_inputs = facts.n_inputs
        self._mask: BoolArray = np.ones(facts.n_actions, dtype=bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode. `seed` is ignored, or a learner could replay the same noise and subtract it.

        Raises:
            ValueError: for `options["state"]`, since a learner may not choose a latent state.
        """
        refuse_chosen_state(options, "A learner's environment")
        super().reset(seed=seed)
        start = self._batch.reset(ALL)
        return start.observations[0], {"inputs": np.zeros(self._n_inputs), **self._mask_info(start)}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take a step from the budget, or raise `BudgetExhausted`."""
        step = self._batch.step(ALL, np.asarray(as_numpy(action))[None])
        info = {"inputs": step.inputs[0], **self._mask_info(step)}
        return step.observations[0], step.rewards.item(), step.terminated.item(), step.truncated.item(), info

    def action_masks(self) -> BoolArray:
        """Return which actions are legal now."""
        return self._mask.copy()

    def _mask_info(self, seen: Start | Step) -> dict[str, Any]:
        if seen.masks is None:
            return {}
        self._mask = seen.masks[0]
        return {"action_mask": self.action_masks()}
