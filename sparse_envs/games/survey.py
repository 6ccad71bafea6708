"""Derives a game's latents and dynamics by playing it, the same way in every process.

A game is linear if each of its moves always changes the observation tensor in the same way.
"""

import random
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sparse_envs.arrays import Array, IntArray, frozen
from sparse_envs.encoders.linear import MAX_OBS
from sparse_envs.games.rules import CHANCE, TERMINAL, Match, Rules, load_rules, refusing

MIN_POSITIONS, MAX_POSITIONS, POSITIONS_PER_ENTRY = 4_000, 10_000, 10
MAX_CELLS = 20_000_000
# A large game is played only so often, since it may be slow to end: bridge runs a solver then.
LARGE_TENSOR, MAX_LARGE_GAMES = 500, 100
# Tensors are single precision, so a smaller share of an entry's variance is rounding.
_DEPENDENT = 1e-8

MIN_MOVES, MAX_MOVES = 5_000, 100_000
MIN_TRIES = 10
# Until this many have been seen, every legal move is looked at, not only the one played. That finds rules
# which apply at one moment only, such as the swap in Havannah.
N_BRANCHES = 3_000

Move = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Survey:
    """What playing a game shows about it.

    Attributes:
        entries: the entries of the tensor that are the latents, in rising order.
        positions: `(N, n_latents)`, the latents of the positions that were met.
        columns: for each player, the input of each action that can occur. None unless the game is linear.
        effects: `(n_latents, n_inputs)`, how each input moves the latents. None unless the game is linear.
    """

    entries: IntArray
    positions: Array
    columns: tuple[dict[int, int], ...] | None = None
    effects: Array | None = None


@lru_cache(maxsize=16)
def survey_game(name: str) -> Survey:
    """Return the survey of a game, whose latents are the sparsest independent set of its varying entries."""
    rules = load_rules(name)
    with refusing(name):
        effects = _constant_effects(rules)
        # What only a finished game shows has no future, so no data could fix its dynamics.
        tensors, n_changes = _sample(rules, with_endings=effects is None)
        if effects is None:
            entries = _independent(tensors, n_changes)
            return Survey(entries, tensors[:, entries])
        matrix = np.column_stack(list(effects.values()))
        entries = _independent(tensors, np.count_nonzero(matrix, axis=1))
    columns: tuple[dict[int, int], ...] = tuple({} for _ in range(rules.n_players))
    for column, (player, action) in enumerate(effects):
        columns[player][action] = column
    return Survey(entries, tensors[:, entries], columns, frozen(matrix[entries]))


class _NotLinear(Exception):
    pass


class _Search:
    def __init__(self, rules: Rules) -> None:
        self.effects: dict[Move, Array] = {}
        self.tries: Counter[Move] = Counter()
        self.n_moves = self.last_news = self._n_branches = 0
        self._rules = rules
        self._seats = range(1 if rules.perfect else rules.n_players)
        self._uniform = random.Random(0).random  # Python keeps this stream the same in all releases.

    def play(self, *, seek_rare: bool) -> None:
        match = Match(self._rules, self._uniform)
        before = [np.array(match.tensor(seat)) for seat in self._seats]
        while match.player != TERMINAL and self.n_moves < MAX_MOVES:
            moves = [(match.player, action) for action in match.legal]
            for move in moves:
                if move not in self.tries:
                    self.tries[move], self.last_news = 0, self.n_moves
            rare = [move for move in moves if self.tries[move] < MIN_TRIES]
            self._branch(match, moves if self._n_branches < N_BRANCHES else rare, before)
            if seek_rare:
                fewest = min(map(self.tries.__getitem__, moves))
                moves = [move for move in moves if self.tries[move] == fewest]
            move = moves[int(self._uniform() * len(moves))]
            match.move(move[1], self._uniform)
            after = [np.array(match.tensor(seat)) for seat in self._seats]
            self._compare(move, before, after)
            self.tries[move] += 1
            self.n_moves, before = self.n_moves + 1, after

    def _branch(self, match: Match, moves: list[Move], before: list[Array]) -> None:
        self._n_branches += len(moves)
        for move in moves:
            child = match.state.child(move[1])
            if child.current_player() != CHANCE:
                self._compare(
                    move, before, [np.array(child.observation_tensor(seat)) for seat in self._seats]
                )
                self.tries[move] += 1

    def _compare(self, move: Move, before: list[Array], after: list[Array]) -> None:
        for old, new in zip(before, after, strict=True):
            effect = new - old
            if self.effects.setdefault(move, effect).tobytes() != effect.tobytes():
                raise _NotLinear


def _sample(rules: Rules, *, with_endings: bool) -> tuple[Array, IntArray]:
    """Return the tensors that players face in uniform play, and how often each entry changed."""
    wanted = min(max(MIN_POSITIONS, POSITIONS_PER_ENTRY * rules.n_entries), MAX_POSITIONS)
    wanted = min(wanted, MAX_CELLS // max(rules.n_entries, 1))
    uniform = random.Random(1).random
    rows: list[Array] = []
    for _ in range(MAX_LARGE_GAMES if rules.n_entries > LARGE_TENSOR else wanted):
        match = Match(rules, uniform)
        while match.player != TERMINAL and len(rows) < wanted:
            rows.append(np.array(match.tensor(match.player), dtype=np.float32))
            match.move(match.legal[int(uniform() * len(match.legal))], uniform)
        if len(rows) >= wanted:
            break
        if with_endings:
            rows += [np.array(match.tensor(seat), dtype=np.float32) for seat in range(rules.n_players)]
    if not rows:
        raise ValueError("It ends before any player moves. Choose other parameters.")
    tensors = np.array(rows)
    return tensors, np.count_nonzero(tensors[1:] != tensors[:-1], axis=0)


def _independent(tensors: Array, costs: IntArray) -> IntArray:
    """Return the cheapest entries of which all the others are affine functions. Greed is exact for this."""
    varying = np.flatnonzero(np.ptp(tensors, axis=0) > 0)
    if not len(varying):
        raise ValueError("Its observation tensor never changes. Choose another game.")
    if len(varying) > MAX_OBS:
        raise ValueError(f"More than {MAX_OBS:,} entries of its tensor vary. Choose smaller parameters.")
    order = varying[np.argsort(costs[varying], kind="stable")]
    centred = tensors[:, order] - tensors[:, order].mean(axis=0, dtype=np.float64)
    centred /= np.linalg.norm(centred, axis=0)
    gram = centred.T @ centred
    # A Cholesky factorisation that skips each entry which those before it explain.
    factor = np.empty_like(gram)
    kept: list[int] = []
    for index in range(len(order)):
        done = factor[: len(kept), index:]
        residual = gram[index, index:] - done[:, 0] @ done
        if residual[0] > _DEPENDENT:
            factor[len(kept), index:] = residual / np.sqrt(residual[0])
            kept.append(index)
    return np.sort(order[kept])


def _constant_effects(rules: Rules) -> dict[Move, Array] | None:
    """Return the change in the tensor for each (player, action) that can occur, or None if one varies.

    Every other game plays the least tried move, so that rare ones are met. The search ends when each move
    that was ever legal has been tried 10 times, and the last half of the search found no new one. A game
    that does not get there is not called linear.
    """
    search = _Search(rules)
    try:
        while search.n_moves < MAX_MOVES:
            search.play(seek_rare=False)
            search.play(seek_rare=True)
            long_enough = search.n_moves >= max(MIN_MOVES, 2 * search.last_news)
            if not search.tries or (long_enough and min(search.tries.values()) >= MIN_TRIES):
                return dict(sorted(search.effects.items())) or None
    except _NotLinear:
        pass
    return None
