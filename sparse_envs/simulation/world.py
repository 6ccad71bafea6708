"""A world whose dynamics are an equation, and how it is built from an environment's arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse_envs.arguments import arguments_for, check_names, check_number, keyword_names
from sparse_envs.arrays import Array
from sparse_envs.dynamics.equations import Episodes, EquationDynamics
from sparse_envs.dynamics.settings import MAX_DEVIATION, Settings
from sparse_envs.encoders.mixings import MIXINGS, choose_encoder, encoder_arguments
from sparse_envs.simulation.batch import SimulatedBatch
from sparse_envs.world import Probes, World

# Takes the `Settings`, and by keyword the arguments that are its environment's own.
Family = Callable[..., EquationDynamics]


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

    def probes(self, n_probes: int, rng: np.random.Generator) -> Probes:
        """Return the fewest whole episodes of the covering policy that hold `n_probes` transitions."""
        episodes = self.draw_episodes(math.ceil(n_probes / self.horizon), rng)
        states, inputs = self.dynamics.play(episodes, rng)
        return Probes(states, inputs, self.dynamics.transition(states, inputs))


def make_world(family: Family, arguments: dict[str, Any]) -> SimulatedWorld:
    """Build a world of `family` from an environment's keyword arguments.

    Raises:
        ValueError: for an argument that is unknown or out of range.
    """
    shared = [*keyword_names(Settings), *encoder_arguments(list(MIXINGS)), "observation_noise"]
    check_names(arguments, shared + keyword_names(family))
    draw_encoder = choose_encoder(arguments, list(MIXINGS))
    noise = check_number("observation_noise", arguments.get("observation_noise", 0), 0, MAX_DEVIATION)
    settings = Settings(**arguments_for(Settings, arguments))
    dynamics = family(settings, **arguments_for(family, arguments))
    encoder = draw_encoder(settings.world_seed, dynamics)
    if noise and len(encoder.shape) > 1:
        raise ValueError(
            f"observation_noise={noise:g} is for observations that are vectors, and these are images. "
            "Leave it out, or add noise to the pixels with a wrapper."
        )
    return SimulatedWorld(dynamics=dynamics, encoder=encoder, observation_noise=noise)
