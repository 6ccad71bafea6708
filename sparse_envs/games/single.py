"""`OpenSpiel-v0`: a game for one agent, as a Gymnasium environment."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from sparse_envs.arguments import refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.games.rules import TERMINAL, Match, Seated
from sparse_envs.games.world import make_world
from sparse_envs.rendering import RENDER_METADATA, checked_render_mode, render
from sparse_envs.specs import WorldSpec
from sparse_envs.vector import Info


class OpenSpielEnv(WorldSpec, gym.Env[Array, Any]):
    """Any OpenSpiel game with an observation tensor, under a hidden encoder.

    The agent's seat is drawn each episode. `reset` plays the others' opening, and `step` their replies.

    Args:
        game: OpenSpiel's name with its parameters, such as `"clobber(rows=4,columns=4)"`.
        opponent: `"random"`, or `opponent(observation, mask) -> action`, which plays all the other seats.
        arguments: `world_seed`, `n_obs`, `condition_number`, `encoder`, `mixing` and `observation_noise` as
            for the linear environments, and `horizon`, the cap on steps; by default the longest game.
    """

    metadata = RENDER_METADATA

    def __init__(
        self,
        game: str = "tic_tac_toe",
        *,
        opponent: str | Callable[[Array, BoolArray], Any] = "random",
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        if not callable(opponent) and opponent != "random":
            raise ValueError(
                f"opponent={opponent!r} is not known. Use 'random', or opponent(observation, mask)."
            )
        self._opponent: Any = opponent if callable(opponent) else None
        self._world = make_world(game, arguments)
        self.observation_space = self._world.observation_space
        self.action_space = self._world.action_space
        self._episode: Seated | None = None

    @property
    def seat(self) -> int:
        """Which player the agent is in this episode."""
        return self._current_episode().seat

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        refuse_chosen_state(options, "A game")
        super().reset(seed=seed)
        reply = None if self._opponent is None else self._reply
        self._episode = episode = Seated(self._world.rules, self.np_random.random, reply)
        self._observation = self._observe(episode.match, episode.seat)
        info = {"inputs": np.zeros(self._world.n_inputs), "action_mask": self.action_masks()}
        return self._observation.copy(), info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        dynamics = self._world.dynamics
        episode = self._episode
        if episode is None or episode.match.player == TERMINAL or episode.n_steps >= dynamics.horizon:
            raise ResetNeeded("No episode is under way. Call reset before step.")
        reply = None if self._opponent is None else self._reply
        reward, moves = episode.step(dynamics.actions.checked(action), self.np_random.random, reply)
        inputs = np.zeros(dynamics.n_inputs)
        terminated = episode.match.player == TERMINAL
        dynamics.add_inputs(inputs, moves, terminated)
        self._observation = self._observe(episode.match, episode.seat)
        info = {"inputs": inputs, "action_mask": episode.match.mask()}
        truncated = not terminated and episode.n_steps == dynamics.horizon
        return self._observation.copy(), reward, terminated, truncated, info

    def action_masks(self) -> BoolArray:
        """Return which actions are legal now."""
        return self._current_episode().match.mask()

    def render(self) -> Any:
        self._current_episode()
        return self.render_mode and render(self.render_mode, self._observation)

    def _current_episode(self) -> Seated:
        if self._episode is None:
            raise ResetNeeded("Call reset first.")
        return self._episode

    def _observe(self, match: Match, seat: int) -> Array:
        return self._world.observe(np.array(match.tensor(seat))[self._world.entries], self.np_random)

    def _reply(self, match: Match) -> int:
        action = self._opponent(self._observe(match, match.player), match.mask())
        if np.ndim(action) or action not in match.legal:
            self._episode = None  # Half a step has been played, so it cannot go on.
            raise ValueError(
                f"The opponent chose {action!r}. It must return one of its mask's {match.legal}."
            )
        return int(action)
