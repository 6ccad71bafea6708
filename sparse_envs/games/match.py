"""One playing of a game."""

from typing import Any

import numpy as np

from sparse_envs.arrays import BoolArray
from sparse_envs.games.rules import Rules, Uniform

CHANCE, TERMINAL = -1, -4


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


def _draw(outcomes: list[tuple[int, float]], left: float) -> int:
    for outcome, probability in outcomes:
        left -= probability
        if left < 0:
            return outcome
    return outcomes[-1][0]
