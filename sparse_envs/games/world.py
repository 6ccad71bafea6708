"""The ground truth behind a game: its latents are entries of its tensor, and its inputs are moves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from sparse_envs.action_spaces import DiscreteActions
from sparse_envs.arguments import check_count, check_names, check_number
from sparse_envs.arrays import Array, BoolArray, IntArray, frozen
from sparse_envs.batch import Copies, Start, Step
from sparse_envs.dynamics.base import WorldDynamics
from sparse_envs.encoders import choose_encoder, encoder_arguments
from sparse_envs.games.rules import TERMINAL, Rules, Seated, load_rules
from sparse_envs.games.survey import survey_game
from sparse_envs.world import LatentProbes, World

MAX_DEFAULT_HORIZON = 25_000

GAME_MIXINGS = ("linear", "nonlinear")
RARE_PROBES_PER_LATENT = 24


@dataclass(frozen=True, eq=False, kw_only=True)
class GameDynamics(WorldDynamics):
    """A game against uniform opponents. A linear one has `A_s = I`.

    Attributes:
        entries: which entries of the tensor the latents are.
        columns: for each player, the input of each action that can occur. None for a game that is not linear,
            where the input is `player * n_actions + action`.
    """

    masked = True

    actions: DiscreteActions
    rules: Rules
    entries: IntArray
    columns: tuple[dict[int, int], ...] | None

    @property
    def n_inputs(self) -> int:
        """The number of (player, action) moves that an input counts."""
        return self.rules.n_players * self.actions.n if self.A_a is None else self.A_a.shape[1]

    def sample_states(self, world_seed: int) -> Array:
        """Return the latents of the surveyed positions, which are the same for every seed."""
        return survey_game(self.rules.name).positions.astype(float)

    def latents(self, tensors: list[list[float]]) -> Array:
        """Return the `(N, n_latents)` latents of `N` tensors."""
        flat = np.fromiter(chain.from_iterable(tensors), float, len(tensors) * self.rules.n_entries)
        return flat.reshape(len(tensors), -1)[:, self.entries]

    def add_inputs(self, inputs: Array, moves: list[tuple[int, int]], ended: bool) -> None:
        """Count the (player, action) moves of one step into `inputs`. The agent's own comes first.

        Where information is hidden a reply may be a secret, such as a move in a simultaneous round. It is
        counted only in a linear game, and only if it shows on the board or the game has `ended`.

        Raises:
            RuntimeError: for a move that the derivation of a linear game never met.
        """
        if self.columns is None or self.A_a is None:
            for player, action in moves if self.rules.perfect else moves[:1]:
                inputs[player * self.actions.n + action] += 1
            return
        public = self.rules.perfect or ended
        for player, action in moves:
            if (column := self.columns[player].get(action)) is None:
                raise self.not_linear_error()
            if public or player == moves[0][0] or self.A_a[:, column].any():
                inputs[column] += 1

    def not_linear_error(self) -> RuntimeError:
        """Return the error for a game that was called linear, and has shown that it is not."""
        return RuntimeError(
            f"{self.rules.name!r} made a move that breaks the linear dynamics derived for it, so it has no "
            "ground truth. Please report this, with the game's name."
        )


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

    def probes(self, n_probes: int, rng: np.random.Generator) -> LatentProbes:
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
        probes = LatentProbes(seen[before], inputs, seen[np.add(before, 1)])
        if self.A_a is not None and not np.allclose(probes.states + inputs @ self.A_a.T, probes.next_states):
            raise self.dynamics.not_linear_error()
        return self._with_rare_positions(probes, rng)

    def _with_rare_positions(self, probes: LatentProbes, rng: np.random.Generator) -> LatentProbes:
        """Add idle steps in unusual positions, if uniform play leaves some latent too still to be scored."""
        sample = probes.states[: len(probes.states) // 4]
        if np.linalg.matrix_rank(np.atleast_2d(np.cov(sample.T)), hermitian=True) == self.n_latents:
            return probes
        positions = survey_game(self.rules.name).positions.astype(float)
        leverage = (np.linalg.qr(positions - positions.mean(axis=0))[0] ** 2).sum(axis=1)
        rare = rng.choice(positions, RARE_PROBES_PER_LATENT * self.n_latents, p=leverage / leverage.sum())
        idle = LatentProbes(rare, np.zeros((len(rare), self.n_inputs)), rare)
        return LatentProbes(*(np.vstack(pair) for pair in zip(probes, idle, strict=True)))


def make_world(game: str, arguments: dict[str, Any]) -> GameWorld:
    """Build the world of a game from an environment's keyword arguments.

    Raises:
        ValueError: for a game that cannot be played, or an argument that is unknown or out of range.
    """
    known = ["game", "world_seed", *encoder_arguments(GAME_MIXINGS), "observation_noise", "horizon"]
    check_names(arguments, known)
    draw_encoder = choose_encoder(arguments, GAME_MIXINGS)
    noise = check_number("observation_noise", arguments.get("observation_noise", 0), 0, 1_000_000)
    dynamics = _derive_dynamics(game, arguments.get("horizon"))
    encoder = draw_encoder(arguments.get("world_seed", 0), dynamics)
    return GameWorld(dynamics=dynamics, encoder=encoder, observation_noise=noise, unique_truth=False)


def _derive_dynamics(game: str, horizon: int | None) -> GameDynamics:
    """Return the dynamics of a game, with at most `horizon` steps; by default those of the longest game.

    Raises:
        ValueError: for a game that cannot be played, or a `horizon` below 1.
    """
    if not isinstance(game, str):
        raise ValueError(f"game={game!r} is not a name. Use one such as 'clobber(rows=4,columns=4)'.")
    rules = load_rules(game)
    survey = survey_game(game)
    longest = min(rules.max_moves, MAX_DEFAULT_HORIZON)
    return GameDynamics(
        n_latents=len(survey.entries),
        actions=DiscreteActions(rules.n_actions),
        horizon=longest if horizon is None else check_count("horizon", horizon, 1),
        A_s=None if survey.effects is None else frozen(np.eye(len(survey.entries))),
        A_a=survey.effects,
        rules=rules,
        entries=survey.entries,
        columns=survey.columns,
    )
