"""A game for all of its players, as a PettingZoo AEC environment."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from sparse_envs.arguments import refuse_chosen_state
from sparse_envs.games.extra import pettingzoo
from sparse_envs.games.rules import TERMINAL, Match
from sparse_envs.games.world import make_world
from sparse_envs.rendering import RENDER_METADATA, checked_render_mode, render


class OpenSpielAECEnv(pettingzoo.AECEnv):  # type: ignore[misc]
    """The agents `player_0`, `player_1`, ... each observe `{"observation": ..., "action_mask": ...}`.

    An illegal action costs a step and changes nothing, so the same agent is asked again. The game is
    truncated when an agent has taken `horizon` steps.
    """

    def __init__(
        self, game: str = "tic_tac_toe", *, render_mode: str | None = None, **arguments: Any
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self.metadata = {**RENDER_METADATA, "name": "open_spiel_v0", "is_parallelizable": False}
        self._world = world = make_world(game, arguments)
        self.possible_agents = [f"player_{seat}" for seat in range(world.rules.n_players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.action_spaces: dict[str, Any] = dict.fromkeys(self._seats, world.action_space)
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=world.observation_space,
                action_mask=spaces.Box(0, 1, (world.n_actions,), np.int8),
            )
            for agent in self._seats
        }
        self.agents: list[str] = []
        self._rng = np.random.default_rng()
        self._match: Match | None = None

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        refuse_chosen_state(options, "A game")
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._match = match = Match(self._world.rules, self._rng.random)
        self.agents = agents = self.possible_agents.copy()
        self.rewards = dict.fromkeys(agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(agents, False)
        self.truncations = self.terminations.copy()
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in agents}
        self._paid = [0.0] * len(agents)
        self._n_steps = [0] * len(agents)
        self._noise_seed = int(self._rng.integers(2**63)) if self._world.observation_noise else 0
        self._over = False
        self.agent_selection = agents[0]
        self._pass_turn(match)

    def step(self, action: Any) -> None:
        match = self._match
        if match is None or not self.agents:
            raise ResetNeeded("No game is under way. Call reset before step.")
        if self._over:
            self._was_dead_step(action)
            return
        seat = match.player
        index = self._world.dynamics.actions.checked(action)
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._n_steps[seat] += 1
        if index in match.legal:
            match.move(index, self._rng.random)
        self._pass_turn(match)
        if not self._over and self._n_steps[match.player] >= self._world.horizon:
            self.truncations = dict.fromkeys(self.agents, True)
            self._over = True

    def observe(self, agent: str) -> dict[str, Any]:
        world = self._world
        match = self._current_match()
        seat = self._seats[agent]
        state = np.array(match.tensor(seat))[world.entries]
        if world.observation_noise:
            # One draw for each agent and step, or looking twice would average the noise away.
            observation = world.observe(
                state, np.random.default_rng([self._noise_seed, seat, *self._n_steps])
            )
        else:
            observation = world.encode(state)
        mask = match.mask().view(np.int8) if seat == match.player else np.zeros(world.n_actions, np.int8)
        return {"observation": observation, "action_mask": mask}

    def render(self) -> Any:
        self._current_match()
        seen = self.observe(self.agent_selection)["observation"]
        return self.render_mode and render(self.render_mode, seen)

    def close(self) -> None:
        """There is nothing to release."""

    def _current_match(self) -> Match:
        if self._match is None:
            raise ResetNeeded("Call reset first.")
        return self._match

    def _pass_turn(self, match: Match) -> None:
        """Pay what has been earned since the last step, and select who is next."""
        earned = match.state.returns()
        if earned != self._paid:
            for agent, new, old in zip(self.agents, earned, self._paid, strict=True):
                self.rewards[agent] = new - old
                self._cumulative_rewards[agent] += new - old
            self._paid = earned
        else:
            self.rewards = dict.fromkeys(self.agents, 0.0)
        if match.player == TERMINAL:
            self.terminations = dict.fromkeys(self.agents, True)
            self._over = True
        else:
            self.agent_selection = self.possible_agents[match.player]
