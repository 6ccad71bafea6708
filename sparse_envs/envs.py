"""The single and the native vector environment of every family of dynamics."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from sparse_envs.arguments import check_count, refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray, as_array
from sparse_envs.batch import Start
from sparse_envs.dynamics.base import EquationDynamics
from sparse_envs.dynamics.lagged import hidden_ring, lag_linear, lag_nonlinear
from sparse_envs.dynamics.linear_families import bandit, combination_lock, increment, linear, locked, passive
from sparse_envs.dynamics.mechanisms import mechanisms
from sparse_envs.rendering import RENDER_METADATA, checked_render_mode, render
from sparse_envs.simulation import Family, SimulatedBatch, make_world
from sparse_envs.specs import WorldSpec
from sparse_envs.vector import BatchVectorEnv, Info

MAX_COPIES = 2**20

MAX_STATE = 1e12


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
        chosen = _chosen_state(self._world.dynamics, options, (self._world.n_latents,))
        super().reset(seed=seed)
        self._episode = self._world.draw_episodes(1, self.np_random)
        self._state = state = self._episode.starts[0] if chosen is None else chosen
        self._time = 0
        return self._observe(state), self._info(state, np.zeros(self._world.n_inputs))

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, Info]:
        """Take an action. The info has the `inputs` that drove the step, and any `action_mask`.

        Raises:
            ResetNeeded: if no episode is under way.
            ValueError: for an action outside the space.
        """
        dynamics = self._world.dynamics
        time = self._time
        if self._state is None or time == dynamics.horizon:
            raise ResetNeeded("No episode is under way. Call reset before step.")
        all_noise = self._episode.process_noise
        noise = None if all_noise is None else all_noise[0, time]
        state, reward, inputs = dynamics.step(self._state, dynamics.actions.checked(action), noise)
        self._state = state
        self._time = time = time + 1
        return self._observe(state), float(reward), False, time == dynamics.horizon, self._info(state, inputs)

    def action_masks(self) -> BoolArray:
        """Return the `(n_actions,)` mask of the actions that are legal now."""
        if self._world.masked:
            return self._world.dynamics.legal(self._current_state())
        return np.ones(self._world.n_actions, dtype=bool)

    def render(self) -> Any:
        """Draw the current observation in `render_mode`."""
        return self.render_mode and render(self.render_mode, self._observe(self._current_state()))

    def _info(self, state: Array, inputs: Array) -> Info:
        """Recorders such as Minari's need the same keys from `reset` as from `step`."""
        dynamics = self._world.dynamics
        return (
            {"inputs": inputs, "action_mask": dynamics.legal(state)}
            if dynamics.masked
            else {"inputs": inputs}
        )

    def _current_state(self) -> Array:
        if self._state is None:
            raise ResetNeeded("Call reset first.")
        return self._state

    def _observe(self, state: Array) -> NDArray[Any]:
        clean = self._world.encoder.encode(state)
        noise = self._episode.observation_noise
        return clean if noise is None else clean + self._world.observation_noise * noise[0, self._time]


class SimulatedVectorEnv(WorldSpec, BatchVectorEnv):
    """Copies of one world of a subclass's `family`. With equal seeds it equals `SyncVectorEnv` step for step.

    `reset(options={"state": s})` takes one latent state for all the copies, or a row for each.

    Args:
        num_envs: the number of copies.
        autoreset_mode: as for Gymnasium's own vector environments.
        max_episode_steps: truncates episodes before the horizon, as in `gym.make`. None or -1 sets no limit.
        render_mode, arguments: as for `SimulatedEnv`.

    Raises:
        ValueError: for an argument that is unknown or out of range, or for too many copies.
    """

    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    family: Family

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self._world = world = make_world(type(self).family, arguments)
        num_envs = check_count("num_envs", num_envs, 1, MAX_COPIES)
        self._copies = self._new_batch(num_envs)
        if max_episode_steps not in (None, -1):
            limit = check_count("max_episode_steps", max_episode_steps, 1)
            self._copies.episode_length = min(limit, world.horizon)
        super().__init__(
            self._copies,
            num_envs,
            world.observation_space,
            world.n_inputs,
            world.action_space,
            autoreset_mode,
        )

    def render(self) -> Any:
        """Draw each copy's current observation in `render_mode`, and return them as a tuple."""
        if self._observations is None:
            raise ResetNeeded("Call reset first.")
        frames = self._frames(self._observations)
        return self.render_mode and tuple(render(self.render_mode, frame) for frame in frames)

    def _frames(self, observations: NDArray[Any]) -> NDArray[Any]:
        return observations

    def _new_batch(self, n_copies: int) -> SimulatedBatch:
        return self._world.batch(n_copies, self.np_random)

    def _is_random(self) -> bool:
        world = self._world
        return world.start_factor is not None or world.noise_factor is not None or world.observation_noise > 0

    def _longest_episode(self) -> int:
        return self._copies.episode_length

    def _start(self, chosen: BoolArray, seed: Any, options: Info | None) -> Start:
        shape = (self.num_envs, self._world.n_latents)
        state = _chosen_state(self._world.dynamics, options, shape[1:], shape)
        self._seed(seed, chosen)
        states = None if state is None else np.broadcast_to(state, shape)[chosen]
        return self._copies.reset(np.flatnonzero(chosen), states)

    def _seed(self, seed: Any, chosen: BoolArray) -> None:
        if seed is None:
            return
        if np.ndim(seed) == 0:
            gym.vector.VectorEnv.reset(self, seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"Got {len(seed)} seeds for {self.num_envs} copies. Give one, or one each.")
        if not self._is_random():
            return  # A million generators would take ten seconds to make.
        for copy in np.flatnonzero(chosen):
            if seed[copy] is not None:
                self._copies.generators[copy] = np.random.default_rng(seed[copy])


def _classes(name: str, family: Family) -> tuple[type, type]:
    namespace = {"family": staticmethod(family), "__doc__": family.__doc__, "__module__": __name__}
    single = type(f"{name}Env", (SimulatedEnv,), namespace)
    vector = type(f"{name}VectorEnv", (SimulatedVectorEnv,), namespace)
    return single, vector


VectorIncrementEnv, VectorIncrementVectorEnv = _classes("VectorIncrement", increment)
LockedIncrementEnv, LockedIncrementVectorEnv = _classes("LockedIncrement", locked)
CombinationLockEnv, CombinationLockVectorEnv = _classes("CombinationLock", combination_lock)
SparseBanditEnv, SparseBanditVectorEnv = _classes("SparseBandit", bandit)
SparsePassiveEnv, SparsePassiveVectorEnv = _classes("SparsePassive", passive)
SparseLinearEnv, SparseLinearVectorEnv = _classes("SparseLinear", linear)
SparseMechanismsEnv, SparseMechanismsVectorEnv = _classes("SparseMechanisms", mechanisms)
LagLinearEnv, LagLinearVectorEnv = _classes("LagLinear", lag_linear)
LagNonlinearEnv, LagNonlinearVectorEnv = _classes("LagNonlinear", lag_nonlinear)
HiddenRingEnv, HiddenRingVectorEnv = _classes("HiddenRing", hidden_ring)


def _chosen_state(
    dynamics: EquationDynamics, options: dict[str, Any] | None, *shapes: tuple[int, ...]
) -> Array | None:
    """Return a float64 copy of `options["state"]`, or None if there is none.

    Raises:
        ValueError: unless it has one of `shapes`, and holds real numbers of size at most `MAX_STATE`.
    """
    if not dynamics.follows_state:
        refuse_chosen_state(options, "This environment")
    given = (options or {}).get("state")
    if given is None:
        return None
    wanted = f"Use real numbers in the shape {' or '.join(map(str, shapes))}."
    try:
        state = as_array(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"options['state'] is not an array of real numbers. {wanted}") from None
    if state.shape not in shapes:
        raise ValueError(f"options['state'] has shape {state.shape}. {wanted}")
    if not (abs(state) <= MAX_STATE).all():
        raise ValueError(f"options['state'] holds a NaN or a value past {MAX_STATE:g}. Use smaller numbers.")
    return state
