"""All that a learner is told about its problem."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from sparse_envs.action_spaces import Discrete
from sparse_envs.batch import observation_space
from sparse_harness.contract.images import is_image


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The public side of a problem. It crosses into the learner's process, so it holds nothing hidden.

    Attributes:
        observation_shape: `(n_obs,)`, or the shape of an image.
        box: the space of continuous actions, or None for `n_actions` discrete ones.
        action_seed: seeds uniform play, apart from `seed`, so that all learners get the same default data.
        parallel: whether `collect` may play many episodes at once.
    """

    observation_shape: tuple[int, ...]
    n_actions: int
    n_inputs: int
    n_latents: int | None
    horizon: int | None
    budget: int
    discount: float = 1.0
    seed: int = 0
    action_seed: int = 0
    box: gym.spaces.Box | None = None
    parallel: bool = True

    @property
    def n_obs(self) -> int:
        """The length of an observation's row."""
        return math.prod(self.observation_shape)

    def observation_space(self) -> gym.Space[Any]:
        """Return a new space of the observations' rows."""
        if is_image(self.observation_shape):
            return gym.spaces.Box(0, 1, (self.n_obs,), np.float32)
        return observation_space(self.n_obs)

    def action_space(self) -> gym.Space[Any]:
        """Return a new space, whose samples are seeded by `seed`."""
        if self.box is None:
            return Discrete(self.n_actions, seed=self.seed)
        return gym.spaces.Box(self.box.low, self.box.high, dtype=self.box.low.dtype.type, seed=self.seed)
