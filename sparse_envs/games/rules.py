"""An OpenSpiel game in the one form that we play, and one playing of it, for all seats or from one.

Play goes turn by turn, with chance drawn from our own generator.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np

from sparse_envs.arrays import BoolArray
from sparse_envs.games.extra import pyspiel

MAX_TENSOR = 20_000
MAX_ACTIONS = 100_000
MAX_DEALS = 1_000

# Returns a uniform number in [0, 1).
Uniform = Callable[[], float]

CHANCE, TERMINAL = -1, -4


class Rules:
    """A loaded game.

    Attributes:
        name: the game with its parameters, as it was asked for.
        perfect: whether all players see everything.
        max_moves: the most moves that the players make in one game.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        with refusing(name):
            _check_listed(name)
            game = pyspiel.load_game(name)
            _check_kind(game.get_type())
            simultaneous = game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
            self.game = pyspiel.load_game_as_turn_based(name) if simultaneous else game
            self.n_entries: int = self.game.observation_tensor_size()
            self.n_players: int = self.game.num_players()
            self.n_actions: int = self.game.num_distinct_actions()
            self.max_moves: int = self.game.max_game_length()
            if self.n_entries > MAX_TENSOR or self.n_actions > MAX_ACTIONS:
                raise ValueError(
                    f"It has {self.n_entries:,} tensor entries and {self.n_actions:,} actions. The limits "
                    f"are {MAX_TENSOR:,} and {MAX_ACTIONS:,}. Choose smaller parameters."
                )
        kind = self.game.get_type()
        self.perfect: bool = kind.information == pyspiel.GameType.Information.PERFECT_INFORMATION
        self._seed_name = _seed_parameter(game.get_type())

    def __reduce__(self) -> tuple[Any, ...]:
        return load_rules, (self.name,)

    def draw_seed(self, uniform: Uniform) -> int:
        """Return a seed for `initial_state`. Only a game with a generator of its own needs one."""
        return int(uniform() * 2**31) if self._seed_name else 0

    def initial_state(self, seed: int) -> Any:
        if self._seed_name is None:
            return self.game.new_initial_state()
        parameters = pyspiel.game_parameters_from_string(self.name) | {self._seed_name: seed}
        return pyspiel.load_game_as_turn_based(parameters.pop("name"), parameters).new_initial_state()


@lru_cache(maxsize=64)
def load_rules(name: str) -> Rules:
    return Rules(name)


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn a refusal, ours or OpenSpiel's, into one `ValueError` that names the game."""
    try:
        yield
    except (ValueError, IndexError, pyspiel.SpielError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ValueError(f"The game {name!r} cannot be played. {cause}") from None


class Match:
    """A position that never rests on a chance node.

    Attributes:
        state: OpenSpiel's state.
        player: who is to move, or `TERMINAL`.
        legal: that player's legal actions.
    """

    def __init__(self, rules: Rules, uniform: Uniform) -> None:
        self.rules = rules
        self._seed = rules.draw_seed(uniform)
        self.state = rules.initial_state(self._seed)
        self._settle(uniform)

    def move(self, action: int, uniform: Uniform) -> None:
        """Play an action, which the caller has found in `legal`: OpenSpiel does not check."""
        self.state.apply_action(action)
        self._settle(uniform)

    def tensor(self, seat: int) -> list[float]:
        """Return what `seat` sees: player 0's view where nothing is hidden, so that all share one board."""
        return self.state.observation_tensor(0 if self.rules.perfect else seat)

    def mask(self) -> BoolArray:
        """Return the `(n_actions,)` mask of `legal`."""
        mask = np.zeros(self.rules.n_actions, dtype=bool)
        mask[self.legal] = True
        return mask

    def _settle(self, uniform: Uniform) -> None:
        state = self.state
        while (player := state.current_player()) == CHANCE:
            state.apply_action(_draw(state.chance_outcomes(), uniform()))
        self.player: int = player
        self.legal: list[int] = state.legal_actions()
        if not self.legal:
            self.player = TERMINAL

    # Copies replay the history, since OpenSpiel's own pickles lose some games' parameters or generators.
    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "state": self.state.history()}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
        self.state = self.rules.initial_state(self._seed)
        for action in fields["state"]:
            self.state.apply_action(action)


# Chooses one of `match.legal` for the player to move.
Reply = Callable[[Match], int]


class Seated:
    """An episode in a seat drawn at random. With a fixed seat, the latents of most games would be collinear.

    Args:
        reply: how the other players choose; uniformly by default.
    """

    def __init__(self, rules: Rules, uniform: Uniform, reply: Reply | None = None) -> None:
        self.n_steps = 0
        self._paid = 0.0
        for _ in range(MAX_DEALS):
            self.seat = int(uniform() * rules.n_players)
            self.match = Match(rules, uniform)
            self._await_turn([], uniform, reply)
            if self.match.player != TERMINAL:
                return
        raise RuntimeError(f"{MAX_DEALS:,} games of {rules.name!r} in a row ended before the agent's turn.")

    def step(
        self, action: int, uniform: Uniform, reply: Reply | None = None
    ) -> tuple[float, list[tuple[int, int]]]:
        """Return the reward, and the moves made as (player, action). An illegal action makes none."""
        match = self.match
        self.n_steps += 1
        if action not in match.legal:
            return 0.0, []
        moves = [(self.seat, action)]
        match.move(action, uniform)
        self._await_turn(moves, uniform, reply)
        earned = match.state.player_return(self.seat)
        reward, self._paid = earned - self._paid, earned
        return reward, moves

    def _await_turn(self, moves: list[tuple[int, int]], uniform: Uniform, reply: Reply | None) -> None:
        match = self.match
        while match.player != self.seat and match.player != TERMINAL:
            action = match.legal[int(uniform() * len(match.legal))] if reply is None else reply(match)
            moves.append((match.player, action))
            match.move(action, uniform)


def _check_listed(name: str) -> None:
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    short_name, _, parameters = name.partition("(")
    if short_name not in kinds:
        near = get_close_matches(short_name, kinds, 1)
        hint = f"Did you mean {near[0]!r}?" if near else "See pyspiel.registered_names()."
        raise ValueError(f"OpenSpiel has no such game. {hint}")
    if not kinds[short_name].default_loadable and parameters in ("", ")"):
        wanted = ", ".join(kinds[short_name].parameter_specification)
        raise ValueError(f"It needs parameters ({wanted}). Write them as {short_name}(key=value).")


def _check_kind(kind: Any) -> None:
    if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
        raise ValueError("It is a mean-field game. Choose a sequential or a simultaneous one.")
    if not kind.provides_observation_tensor:
        raise ValueError("It has no observation tensor. Choose a game that provides one.")
    if _samples_itself(kind) and _seed_parameter(kind) is None:
        raise ValueError(
            "It draws chance events from a generator that cannot be seeded. Choose another game."
        )


def _samples_itself(kind: Any) -> bool:
    return kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC


def _seed_parameter(kind: Any) -> str | None:
    names = [name for name in ("rng_seed", "seed") if name in kind.parameter_specification]
    return names[0] if names and _samples_itself(kind) else None


def _draw(outcomes: list[tuple[int, float]], left: float) -> int:
    for outcome, probability in outcomes:
        left -= probability
        if left < 0:
            return outcome
    return outcomes[-1][0]
