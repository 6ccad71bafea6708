"""Gymnasium's vector interface over any `Batch`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from sparse_envs.arguments import refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, Batch, Start, Step, check_actions, observation_space

Info = dict[str, Any]


class BatchVectorEnv(gym.vector.VectorEnv[Array, Any, Any]):
    """Steps all the copies of a batch at once, and resets them as `SyncVectorEnv` would.

    Args:
        batch: `num_envs` copies of one world.
        observations: the space of one copy's observations, or their length if they are unbounded vectors.
        n_inputs: the length of a row of `info["inputs"]`.
        action_space: of one copy.
        autoreset_mode: as for Gymnasium's own vector environments.
    """

    def __init__(
        self,
        batch: Batch,
        num_envs: int,
        observations: gym.Space[Any] | int,
        n_inputs: int,
        action_space: gym.Space[Any],
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = (
            observations if isinstance(observations, gym.Space) else observation_space(observations)
        )
        self.single_action_space = action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self._batch = batch
        self._n_inputs = n_inputs
        self._everyone = np.ones(num_envs, dtype=bool)
        self._ended: BoolArray | None = None
        self._observations: Array | None = None
        self._masks: BoolArray | None = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start new episodes in all copies, or in those of `options["reset_mask"]`.

        Raises:
            ValueError: for a mask that is not `num_envs` booleans with a True among them, or for an
                `options["state"]` that the environment cannot start from.
            ResetNeeded: if the first reset leaves a copy out.
        """
        chosen = (options or {}).get("reset_mask")
        if chosen is None:
            chosen = self._everyone
        elif np.shape(chosen) != (self.num_envs,) or np.asarray(chosen).dtype != bool or not np.any(chosen):
            raise ValueError(f"reset_mask must hold {self.num_envs} booleans, at least one of them True.")
        chosen = np.array(chosen)
        if self._observations is None and not chosen.all():
            raise ResetNeeded("Reset all the copies once before resetting only some.")
        start = self._start(chosen, seed, options)
        if self._observations is None:
            self._observations, self._masks = start
        else:
            self._restart(chosen, start)
        if self._ended is not None:
            waiting = self._ended & ~chosen
            self._ended = waiting if waiting.any() else None
        info = self._inputs_info(np.zeros((self.num_envs, self._n_inputs)), chosen)
        return self._observations.copy(), info | self._mask_info(self._masks, chosen)

    def step(self, actions: Any) -> tuple[Array, Array, BoolArray, BoolArray, Info]:
        """Take one action in each copy.

        Raises:
            ResetNeeded: before the first reset, or after an episode's end if nothing resets it.
            ValueError: unless there is one action of the space for each copy.
        """
        if self._observations is None:
            raise ResetNeeded("Call reset before step.")
        actions = check_actions(actions, self.num_envs, self.single_action_space)
        if self._ended is None:
            step = self._batch.step(ALL, actions)
            self._observations = step.observations
            self._masks = step.masks
        else:
            step = self._step_and_restart(self._ended, actions)
        info = self._inputs_info(step.inputs, self._everyone)
        ended = step.terminated | step.truncated
        self._ended = None
        if np.count_nonzero(ended):
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                info = self._finish(step, ended)
            else:
                self._ended = ended
        if self._masks is not None:
            info |= self._mask_info(self._masks, self._everyone)
        return self._observations.copy(), step.rewards, step.terminated, step.truncated, info

    def action_masks(self) -> BoolArray:
        """Return which discrete actions are legal in each copy."""
        if self._masks is not None:
            return self._masks.copy()
        space = self.single_action_space
        return np.ones((self.num_envs, space.n if isinstance(space, gym.spaces.Discrete) else 0), dtype=bool)

    def _start(self, chosen: BoolArray, seed: Any, options: Info | None) -> Start:
        """Reset the chosen copies. By default the batch keeps its own randomness and first states."""
        refuse_chosen_state(options, "This environment")
        return self._batch.reset(np.flatnonzero(chosen))

    def _restart(self, chosen: BoolArray, start: Start) -> None:
        assert self._observations is not None
        self._observations[chosen] = start.observations
        if self._masks is not None:
            self._masks[chosen] = start.masks

    def _step_and_restart(self, ended: BoolArray, actions: Any) -> Step:
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(f"The episodes of copies {np.flatnonzero(ended)} have ended. Reset them.")
        assert self._observations is not None
        n = self.num_envs
        live = ~ended
        rest = np.zeros(n), np.zeros(n, dtype=bool), np.zeros(n, dtype=bool), np.zeros((n, self._n_inputs))
        if not np.count_nonzero(live):
            self._observations, self._masks = self._batch.reset(ALL)
            return Step(self._observations, *rest, self._masks)
        self._restart(ended, self._batch.reset(np.flatnonzero(ended)))
        whole = Step(self._observations, *rest, self._masks)
        for column, rows in zip(whole, self._batch.step(np.flatnonzero(live), actions[live]), strict=True):
            if column is not None:
                column[live] = rows
        return whole

    def _finish(self, step: Step, ended: BoolArray) -> Info:
        """Reset the ended copies within their last step, and move what that step showed to the info."""
        final = np.full(self.num_envs, None, dtype=object)
        for copy in np.flatnonzero(ended):
            final[copy] = step.observations[copy].copy()
        final_info = self._inputs_info(step.inputs * ended[:, None], ended)
        final_info |= self._mask_info(step.masks, ended)
        self._restart(ended, self._batch.reset(np.flatnonzero(ended)))
        return {
            **self._inputs_info(step.inputs * ~ended[:, None], self._everyone),
            "final_obs": final,
            "_final_obs": ended,
            "final_info": final_info,
            "_final_info": ended.copy(),
        }

    @staticmethod
    def _inputs_info(inputs: Array, present: BoolArray) -> Info:
        return {"inputs": inputs, "_inputs": present.copy()}

    def _mask_info(self, masks: BoolArray | None, present: BoolArray) -> Info:
        if masks is None:
            return {}
        shown = np.copy(masks) if present is self._everyone else masks & present[:, None]
        return {"action_mask": shown, "_action_mask": present.copy()}
