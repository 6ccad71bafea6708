"""Serves a world's steps to a learner's process. Nothing that it sends is trusted."""

import itertools

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.batch import ALL, Batch
from sparse_harness.interaction.ledger import Ledger
from sparse_harness.interaction.play import default_policy, play
from sparse_harness.running.link import REFUSALS
from sparse_harness.running.system import PIPE_BYTES
from sparse_harness.running.wire import Message, Wire

MAX_OPEN_BATCHES = 4096


class StepServer:
    """The other end of a `Link`."""

    def __init__(self, wire: Wire, ledger: Ledger) -> None:
        self._wire, self._ledger = wire, ledger
        self._batches: dict[int, Batch] = {}
        self._numbers = itertools.count()
        self._policy = default_policy(ledger.facts)
        self._n_sent = 0
        self._piece = PIPE_BYTES * 9 // 10 // ledger.row_bytes + 1

    def answer(self, message: Message) -> None:
        kind, fields, arrays = message
        try:
            if kind == "open":
                self._wire.send("opened", batch=self._open(fields["n_copies"], fields["dropped"]))
            elif kind == "play":
                self._play(fields["n_steps"], fields["n_episodes"])
            else:
                batch, copies = self._batches[fields["batch"]], ALL if arrays[0] is None else arrays[0]
                seen = batch.reset(copies) if kind == "reset" else batch.step(copies, arrays[1])
                self._wire.send("seen", seen)
        except tuple(REFUSALS.values()) as error:
            name = next(name for name, refusal in REFUSALS.items() if isinstance(error, refusal))
            self._wire.send("refused", type=name, error=str(error))

    def _open(self, n_copies: int, dropped: list[int]) -> int:
        for number in dropped:
            self._batches.pop(number, None)
        if len(self._batches) >= MAX_OPEN_BATCHES:
            raise ValueError(f"At most {MAX_OPEN_BATCHES:,} environments can be open at once.")
        number = next(self._numbers)
        self._batches[number] = self._ledger.open(n_copies)
        return number

    def _play(self, n_steps: float, n_episodes: float) -> None:
        """Play uniformly, and send the steps on the way, in pieces that the pipe holds without waiting."""
        self._n_sent = self._ledger.n_steps
        try:
            play(self._ledger, self._act, n_steps, n_episodes)
        finally:  # The steps up to a refusal are spent too.
            self._send_whole_pieces()
            self._send_rows(self._ledger.n_steps - self._n_sent)
        self._wire.send("done")

    def _act(self, observations: Array, masks: BoolArray) -> IntArray:
        self._send_whole_pieces()  # Which also ends the play of a learner that has died.
        return self._policy(observations, masks)

    def _send_whole_pieces(self) -> None:
        while self._ledger.n_steps - self._n_sent >= self._piece:
            self._send_rows(self._piece)

    def _send_rows(self, n_rows: int) -> None:
        rows = self._ledger.rows(self._n_sent, n_rows)
        self._wire.send("played", rows.values(), names=list(rows), n_resets=self._ledger.n_resets)
        self._n_sent += n_rows
