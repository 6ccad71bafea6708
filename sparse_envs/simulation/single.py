"""One copy of a simulated world, as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from sparse_envs.arrays import Array, BoolArray
from sparse_envs.rendering import RENDER_METADATA, checked_render_mode, render
from sparse_envs.simulation.states import chosen_state
from sparse_envs.simulation.world import Family, make_world
from sparse_envs.specs import WorldSpec
from sparse_envs.vector import Info


class SimulatedEnv(WorldSpec, gym.Env[NDArray[Any], Any]):
    """A world of a subclass's `family`. `world_seed` fixes the world, and `reset(seed=)` only the episode.

    Args:
        render_mode: None, `"ansi"` or `"rgb_array"`.
        arguments: those of the world, which docs/environments.md lists.

    Raises:
        ValueError: for an argument that is unknown or out of range.
    """

    metadata = RENDER_METADATA
    family: Family

    def __init__(self, *, render_mode: str | None = None, **arguments: Any) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self._world = make_world(type(self).family, arguments)
        self.observation_space = self._world.observation_space
        self.action_space = self._world.action_space
        self._state: Array | None = None
        self._time = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[NDArray[Any], Info]:
        """Start an episode. Return its first observation, and an info like a step's, with `inputs` of 0.

        Args:
            seed: of this episode and the later ones.
            options: `{"state": s}` starts from the latent state `s`, of shape `(n_latents,)`.

        Raises:
            ValueError: for a state of another shape, or one that is not finite.
        """
        chosen = chosen_state(options, (self._world.n_latents,))
        super().reset(seed=seed)
        self._episode = self._world.draw_episodes(1, self.np_random)
        self._state = state = self._episode.starts[0] if chosen is None else chosen
        self._time = 0
        return self._observe(state), self._info(np.zeros(self._world.n_inputs))

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        """Take an action. The info has the `inputs` that drove the step, and any `action_mask`.

        Raises:
            ResetNeeded: if no episode is under way.
            ValueError: for an action outside the space.
        """
        dynamics = self._world.dynamics
        if self._state is None or self._time == dynamics.horizon:
            raise ResetNeeded("No episode is under way. Call reset before step.")
        all_noise = self._episode.process_noise
        noise = None if all_noise is None else all_noise[0, self._time]
        self._state, reward, inputs = dynamics.step(self._state, dynamics.actions.checked(action), noise)
        self._time += 1
        info = self._info(inputs)
        return self._observe(self._state), float(reward), False, self._time == dynamics.horizon, info

    def action_masks(self) -> BoolArray:
        """Return the `(n_actions,)` mask of the actions that are legal now."""
        if self._world.masked:
            return self._world.dynamics.legal(self._current_state())
        return np.ones(self._world.n_actions, dtype=bool)

    def render(self) -> Any:
        """Draw the current observation in `render_mode`."""
        return self.render_mode and render(self.render_mode, self._observe(self._current_state()))

    def _info(self, inputs: Array) -> Info:
        """Recorders such as Minari's need the same keys from `reset` as from `step`."""
        if self._world.masked:
            return {"inputs": inputs, "action_mask": self.action_masks()}
        return {"inputs": inputs}

    def _current_state(self) -> Array:
        if self._state is None:
            raise ResetNeeded("Call reset first.")
        return self._state

    def _observe(self, state: Array) -> NDArray[Any]:
        clean = self._world.encoder.encode(state)
        noise = self._episode.observation_noise
        return clean if noise is None else clean + self._world.observation_noise * noise[0, self._time]
