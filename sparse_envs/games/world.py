"""The ground truth behind a game."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparse_envs.arguments import check_names, check_number
from sparse_envs.arrays import Array, IntArray
from sparse_envs.encoders.mixings import choose_encoder, encoder_arguments
from sparse_envs.games.batch import GameBatch
from sparse_envs.games.dynamics import GameDynamics, derive_dynamics
from sparse_envs.games.match import TERMINAL
from sparse_envs.games.rules import Rules
from sparse_envs.games.seated import Seated
from sparse_envs.games.survey import survey_game
from sparse_envs.world import Probes, World

GAME_MIXINGS = ("linear", "nonlinear")
RARE_PROBES_PER_LATENT = 24


@dataclass(frozen=True, eq=False, kw_only=True)
class GameWorld(World):
    """A game behind an encoder."""

    dynamics: GameDynamics

    @property
    def rules(self) -> Rules:
        """The loaded game."""
        return self.dynamics.rules

    @property
    def entries(self) -> IntArray:
        """`(n_latents,)`: which entries of the observation tensor the latents are."""
        return self.dynamics.entries

    def observe(self, states: Array, rng: np.random.Generator) -> Array:
        """Encode `(..., n_latents)` states, with noise from `rng`."""
        clean = self.encode(states)
        return clean + rng.normal(0, self.observation_noise, clean.shape) if self.observation_noise else clean

    def batch(self, n_copies: int, rng: np.random.Generator) -> GameBatch:
        """Return `n_copies` of this game against uniform opponents, which draw from `rng`."""
        return GameBatch(self.dynamics, partial(self.observe, rng=rng), n_copies, rng)

    def probes(self, n_probes: int, rng: np.random.Generator) -> Probes:
        """Return at least `n_probes` transitions of uniform play, game after game.

        Raises:
            RuntimeError: if one of them breaks the linear dynamics that were derived for the game.
        """
        uniform = rng.random
        tensors: list[list[float]] = []
        before: list[int] = []
        played: list[tuple[list[tuple[int, int]], bool]] = []
        while len(played) < n_probes:
            episode = Seated(self.rules, uniform)
            match = episode.match
            tensors.append(match.tensor(episode.seat))
            while match.player != TERMINAL and episode.n_steps < self.horizon:
                before.append(len(tensors) - 1)
                moves = episode.step(match.legal[int(uniform() * len(match.legal))], uniform)[1]
                played.append((moves, match.player == TERMINAL))
                tensors.append(match.tensor(episode.seat))
        inputs = np.zeros((len(played), self.n_inputs))
        for row, (moves, ended) in zip(inputs, played, strict=True):
            self.dynamics.add_inputs(row, moves, ended)
        seen = self.dynamics.latents(tensors)
        probes = Probes(seen[before], inputs, seen[np.add(before, 1)])
        if self.A_a is not None and not np.allclose(probes.states + inputs @ self.A_a.T, probes.next_states):
            raise self.dynamics.not_linear_error()
        return self._with_rare_positions(probes, rng)

    def _with_rare_positions(self, probes: Probes, rng: np.random.Generator) -> Probes:
        """Add idle steps in unusual positions, if uniform play leaves some latent too still to be scored."""
        sample = probes.states[: len(probes.states) // 4]
        if np.linalg.matrix_rank(np.atleast_2d(np.cov(sample.T)), hermitian=True) == self.n_latents:
            return probes
        positions = survey_game(self.rules.name).positions.astype(float)
        leverage = (np.linalg.qr(positions - positions.mean(axis=0))[0] ** 2).sum(axis=1)
        rare = rng.choice(positions, RARE_PROBES_PER_LATENT * self.n_latents, p=leverage / leverage.sum())
        idle = Probes(rare, np.zeros((len(rare), self.n_inputs)), rare)
        return Probes(*(np.vstack(pair) for pair in zip(probes, idle, strict=True)))


def make_world(game: str, arguments: dict[str, Any]) -> GameWorld:
    """Build the world of a game from an environment's keyword arguments.

    Raises:
        ValueError: for a game that cannot be played, or an argument that is unknown or out of range.
    """
    known = ["game", "world_seed", *encoder_arguments(GAME_MIXINGS), "observation_noise", "horizon"]
    check_names(arguments, known)
    draw_encoder = choose_encoder(arguments, GAME_MIXINGS)
    noise = check_number("observation_noise", arguments.get("observation_noise", 0), 0, 1_000_000)
    dynamics = derive_dynamics(game, arguments.get("horizon"))
    encoder = draw_encoder(arguments.get("world_seed", 0), dynamics)
    return GameWorld(dynamics=dynamics, encoder=encoder, observation_noise=noise, unique_truth=False)
