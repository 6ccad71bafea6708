"""A world whose dynamics are an equation: its batch of copies, and how it is built from arguments."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse_envs.arguments import arguments_for, check_count, check_names, check_number, keyword_names
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, Copies, Start, Step
from sparse_envs.draws import MAX_DEVIATION, Settings, world_stream
from sparse_envs.dynamics.base import Episodes, EquationDynamics
from sparse_envs.dynamics.changes import CHANGE_ARGUMENTS, draw_change
from sparse_envs.dynamics.linear_families import linear
from sparse_envs.dynamics.mechanisms import mechanisms
from sparse_envs.encoders import MIXINGS, choose_encoder, encoder_arguments
from sparse_envs.encoders.linear import Encoder
from sparse_envs.encoders.sensors import MIN_VISIBILITY, behind_sensors, draw_sensors
from sparse_envs.world import LatentProbes, World

MAX_BATCH_VALUES = 2**27
MAX_SENSOR_DRAWS = 100
# Episodes are drawn in groups of about this many numbers, which stay in the processor's cache.
VALUES_AT_ONCE = 2**16
MIN_EPISODES_AT_ONCE = 32
_ONE = np.array(1)  # NumPy takes longer to convert a Python number than to subtract it.

# Takes the `Settings`, and by keyword the arguments that are its environment's own.
Family = Callable[..., EquationDynamics]


class SimulatedBatch:
    """A `WorldBatch` of `n_copies`, whose episodes draw from `rng`.

    Attributes:
        generators: what each copy draws its next episode from. Replace an entry to seed that copy.
        episode_length: the steps after which an episode is truncated. Before any reset, it may be lowered
            from the horizon.

    Raises:
        ValueError: if the copies would hold over `MAX_BATCH_VALUES` numbers.
    """

    def __init__(
        self,
        dynamics: EquationDynamics,
        encoder: Encoder,
        observation_noise: float,
        n_copies: int,
        rng: np.random.Generator,
    ) -> None:
        n_obs = math.prod(encoder.shape)
        self._n_noisy = n_obs if observation_noise else 0
        n_drawn = dynamics.n_latents * (dynamics.noise_factor is not None) + self._n_noisy
        n_held = dynamics.horizon * n_drawn + dynamics.n_latents + n_obs + dynamics.n_inputs
        if n_copies * n_held > MAX_BATCH_VALUES:
            raise ValueError(
                f"{n_copies:,} copies of this world would hold over {MAX_BATCH_VALUES:,} numbers. "
                "Use fewer copies or a shorter horizon."
            )
        self.generators = [rng] * n_copies
        self.episode_length = dynamics.horizon
        self._dynamics = dynamics
        self._encoder = encoder
        self._observation_deviation = observation_noise
        self._n_at_once = max(VALUES_AT_ONCE // max(dynamics.horizon * n_drawn, 1), MIN_EPISODES_AT_ONCE)
        self._is_in_step = False
        self._indices = np.arange(n_copies)
        self._steps_left = np.zeros(n_copies, dtype=np.int64)
        # Column by column, since NumPy is many times slower over many short rows.
        self._states: Array = np.zeros((n_copies, dynamics.n_latents), order="F")
        self._process_noise = self._observation_noise = None
        if dynamics.noise_factor is not None:
            # In the order of the states, so that a step of all the copies reads one block.
            self._process_noise = np.empty((dynamics.horizon, dynamics.n_latents, n_copies)).transpose(
                2, 0, 1
            )
        if observation_noise:
            self._observation_noise = np.empty((n_copies, dynamics.horizon + 1, n_obs))

    def reset(self, copies: Copies, states: Array | None = None) -> Start:
        """Start new episodes in `copies`, from `(n, n_latents)` `states` if they are given."""
        chosen = self._indices[copies]
        self._is_in_step = len(chosen) == len(self._indices)
        for first in range(0, len(chosen), self._n_at_once):
            part = slice(first, first + self._n_at_once)
            self._draw(part if copies is ALL else chosen[part])
        self._steps_left[copies] = self.episode_length
        if states is not None:
            self._states[copies] = states
        return Start(*self._observe(copies, self._states[copies]))

    def _draw(self, copies: Copies) -> None:
        listed = self.generators
        generators = listed[copies] if isinstance(copies, slice) else [listed[i] for i in copies.tolist()]
        episodes = self._dynamics.draw_episodes(generators, self._n_noisy)
        self._states[copies] = episodes.starts
        if self._process_noise is not None:
            self._process_noise[copies] = episodes.process_noise
        if self._observation_noise is not None:
            self._observation_noise[copies] = episodes.observation_noise

    def step(self, copies: Copies, actions: Any) -> Step:
        """Take one action in each of `copies`."""
        self._is_in_step &= copies is ALL
        noise = None if self._process_noise is None else self._current(self._process_noise, copies)
        states, rewards, inputs = self._dynamics.step(self._states[copies], actions, noise)
        if copies is ALL:
            self._states = np.asfortranarray(states)
        else:
            self._states[copies] = states
        self._steps_left[copies] = steps_left = self._steps_left[copies] - _ONE
        truncated = np.logical_not(steps_left)
        observations, masks = self._observe(copies, states)
        return Step(observations, rewards, np.zeros(len(states), dtype=bool), truncated, inputs, masks)

    def latents(self, copies: Copies) -> Array:
        """Return the `(n, n_latents)` true current states of `copies`."""
        return self._states[copies].copy()

    def _observe(self, copies: Copies, states: Array) -> tuple[NDArray[Any], BoolArray | None]:
        observations = self._encoder.encode(states)
        if self._observation_noise is not None:
            observations += self._observation_deviation * self._current(self._observation_noise, copies)
        return observations, self._dynamics.legal(states) if self._dynamics.masked else None

    def _current(self, noise: Array, copies: Copies) -> Array:
        """Return each copy's row of `noise` for the time that it has reached."""
        if self._is_in_step and copies is ALL:
            return noise[:, self.episode_length - self._steps_left[0]]
        return noise[self._indices[copies], self.episode_length - self._steps_left[copies]]


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedWorld(World):
    """The world behind every id but the games."""

    dynamics: EquationDynamics

    @property
    def start_factor(self) -> Array | None:
        """`L` of the initial state's covariance `L L^T`, or None where episodes start at 0."""
        return self.dynamics.start_factor

    @property
    def noise_factor(self) -> Array | None:
        """`L` of the process noise's covariance `L L^T`, or None without it."""
        return self.dynamics.noise_factor

    @property
    def reward_weights(self) -> Array | None:
        """`(n_latents,)` weights of a linear reward, or None where the reward is not linear."""
        return self.dynamics.reward_weights

    def draw_episodes(self, n_episodes: int, rng: np.random.Generator) -> Episodes:
        """Draw the starts and all the noise of `n_episodes`."""
        return self.dynamics.draw_episodes([rng] * n_episodes, self.n_obs if self.observation_noise else 0)

    def batch(self, n_copies: int, rng: np.random.Generator) -> SimulatedBatch:
        """Return `n_copies` of this world, whose episodes draw from `rng`. Too many are a `ValueError`."""
        return SimulatedBatch(self.dynamics, self.encoder, self.observation_noise, n_copies, rng)

    def episodes(self, n_episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the states and the inputs of whole episodes of the covering policy, with a row for each."""
        return self.dynamics.trajectories(self.draw_episodes(n_episodes, rng), rng)

    def probes(self, n_probes: int, rng: np.random.Generator) -> LatentProbes:
        """Return the fewest whole episodes of the covering policy that hold `n_probes` transitions."""
        episodes = self.draw_episodes(math.ceil(n_probes / self.horizon), rng)
        if not self.dynamics.follows_state:  # The last states count too, and no state has a known next one.
            states = np.concatenate(self.dynamics.trajectories(episodes, rng)[0])
            return LatentProbes(states, np.ones((len(states), 1)), np.full_like(states, np.nan))
        states, inputs = self.dynamics.play(episodes, rng)
        return LatentProbes(states, inputs, self.dynamics.transition(states, inputs))


def make_world(family: Family, arguments: dict[str, Any]) -> SimulatedWorld:
    """Build a world of `family` from an environment's keyword arguments.

    Raises:
        ValueError: for an argument that is unknown or out of range.
    """
    shared = [*keyword_names(Settings), *encoder_arguments(list(MIXINGS)), "observation_noise", "n_sensors"]
    shared += CHANGE_ARGUMENTS if family in (linear, mechanisms) else ()
    check_names(arguments, shared + keyword_names(family))
    draw_encoder = choose_encoder(arguments, list(MIXINGS))
    noise = check_number("observation_noise", arguments.get("observation_noise", 0), 0, MAX_DEVIATION)
    settings = Settings(**arguments_for(Settings, arguments))
    draw_dynamics = partial(family, **arguments_for(family, arguments))
    dynamics = draw_dynamics(settings)
    sensors = dynamics.sensors
    if (n_sensors := arguments.get("n_sensors")) is not None:
        sensors = None
        if check_count("n_sensors", n_sensors, 1, dynamics.n_latents) < dynamics.n_latents:
            dynamics, sensors = _observable(dynamics, draw_dynamics, settings, n_sensors)
    if sensors is not None:
        draw_encoder = partial(behind_sensors, draw_encoder, sensors=sensors)
    encoder = draw_encoder(settings.world_seed, dynamics)
    if noise and len(encoder.shape) > 1:
        raise ValueError(
            f"observation_noise={noise:g} is for observations that are vectors, and these are images. "
            "Leave it out, or add noise to the pixels with a wrapper."
        )
    world = SimulatedWorld(dynamics=dynamics, encoder=encoder, observation_noise=noise)
    change = arguments_for(draw_change, arguments)
    return changed_world(world, settings.world_seed, **change) if change else world


def changed_world(parent: SimulatedWorld, world_seed: int, **change: Any) -> SimulatedWorld:
    """Return the parent, with its own encoder, after the change that `draw_change` draws or refuses."""
    dynamics, changed = draw_change(parent.dynamics, world_seed, **change)
    return replace(parent, dynamics=dynamics, redrawn=tuple(np.flatnonzero(changed).tolist()))


def _observable(
    dynamics: EquationDynamics,
    draw: Callable[[Settings], EquationDynamics],
    settings: Settings,
    n_sensors: int,
) -> tuple[EquationDynamics, Array]:
    """Return dynamics and sensors in which every direction shows, or else with a warning the best found."""
    seeds = world_stream(settings.world_seed, "redraws")
    tried = []
    for _ in range(min(MAX_SENSOR_DRAWS, max(2000 // dynamics.n_latents, 1))):
        sensors, visibility = draw_sensors(settings.world_seed, dynamics, n_sensors)
        if visibility >= MIN_VISIBILITY:
            return dynamics, sensors
        tried.append((visibility, dynamics, sensors))
        dynamics = draw(replace(settings, world_seed=int(seeds.randint(2**31))))
        if dynamics.A_s is not None and np.array_equal(dynamics.A_s, np.asarray(tried[0][1].A_s)):
            break
    visibility, dynamics, sensors = max(tried, key=lambda each: each[0])
    warnings.warn(
        f"With n_sensors={n_sensors}, some direction of the state moves the sensors by only {visibility:.2g} "
        "of their deviation, so a learner may be unable to find it. Use more sensors.",
        stacklevel=2,
    )
    return dynamics, sensors
