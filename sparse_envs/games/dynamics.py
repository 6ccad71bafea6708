"""A game as dynamics: its latents are entries of its observation tensor, and its inputs are moves."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, IntArray, frozen
from sparse_envs.dynamics.actions import DiscreteActions
from sparse_envs.dynamics.base import Dynamics
from sparse_envs.games.rules import Rules, load_rules
from sparse_envs.games.survey import survey_game

MAX_DEFAULT_HORIZON = 25_000


@dataclass(frozen=True, eq=False, kw_only=True)
class GameDynamics(Dynamics):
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


def derive_dynamics(game: str, horizon: int | None) -> GameDynamics:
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
