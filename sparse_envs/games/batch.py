"""Many episodes of one game against uniform opponents."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import Copies, Start, Step
from sparse_envs.games.dynamics import GameDynamics
from sparse_envs.games.match import TERMINAL
from sparse_envs.games.seated import Seated


class GameBatch:
    """A `WorldBatch` of `n_copies` of a game, whose seats, chance and opponents draw from `rng`.

    Args:
        observe: maps `(n, n_latents)` states to their observations.
    """

    def __init__(
        self,
        dynamics: GameDynamics,
        observe: Callable[[Array], Array],
        n_copies: int,
        rng: np.random.Generator,
    ) -> None:
        self._dynamics = dynamics
        self._observe = observe
        self._rng = rng
        self._indices = np.arange(n_copies)
        self._episodes: dict[int, Seated] = {}

    def reset(self, copies: Copies) -> Start:
        """Start new games in `copies`, and play up to the agent's first turn."""
        for copy in self._indices[copies].tolist():
            self._episodes[copy] = Seated(self._dynamics.rules, self._rng.random)
        return Start(self._observe(self.latents(copies)), self._masks(copies))

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one action in each of `copies`, and play the others' replies."""
        episodes = self._chosen(copies)
        rewards = np.empty(len(episodes))
        inputs = np.zeros((len(episodes), self._dynamics.n_inputs))
        for row, (episode, action) in enumerate(zip(episodes, actions.tolist(), strict=True)):
            rewards[row], moves = episode.step(action, self._rng.random)
            self._dynamics.add_inputs(inputs[row], moves, episode.match.player == TERMINAL)
        terminated = np.array([episode.match.player == TERMINAL for episode in episodes])
        capped = np.array([episode.n_steps >= self._dynamics.horizon for episode in episodes])
        observations = self._observe(self.latents(copies))
        return Step(observations, rewards, terminated, capped & ~terminated, inputs, self._masks(copies))

    def latents(self, copies: Copies) -> Array:
        """Return the `(n, n_latents)` true current states of `copies`."""
        return self._dynamics.latents([each.match.tensor(each.seat) for each in self._chosen(copies)])

    def _chosen(self, copies: Copies) -> list[Seated]:
        return [self._episodes[copy] for copy in self._indices[copies].tolist()]

    def _masks(self, copies: Copies) -> BoolArray:
        return np.array([episode.match.mask() for episode in self._chosen(copies)])
