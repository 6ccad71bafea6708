"""Serves a world's steps to a learner's process. Nothing that it sends is trusted."""

import itertools
import math

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.batch import ALL, Batch
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.play import default_policy, play
from sparse_harness.running.processes.wire import STEP_ERRORS, ConnectionLost, Message, Wire
from sparse_harness.running.worker.watchdog import Watchdog

MAX_OPEN_BATCHES = 4096
# Played steps are sent in pieces, so that the learner's process never holds them twice.
_PIECE_BYTES = 2**19


class StepServer:
    """Answers the requests of a `Link`.

    Args:
        wire: the connection to the learner's process.
        watchdog: says whether that process has been killed.
        ledger: opens the world, and counts its steps.
    """

    def __init__(self, wire: Wire, watchdog: Watchdog, ledger: Ledger) -> None:
        self._wire = wire
        self._watchdog = watchdog
        self._ledger = ledger
        self._batches: dict[int, Batch] = {}
        self._numbers = itertools.count()
        self._policy = default_policy(ledger.spec)
        self._unsent = range(0)

    def answer(self, message: Message) -> None:
        """Do what `message` asks, and send the reply. An error of `STEP_ERRORS` is sent as a refusal.

        Raises:
            ConnectionLost: if the learner's process has gone.
            LookupError, TypeError, AttributeError: if the request is malformed.
        """
        kind, fields, arrays = message
        try:
            if kind == "open":
                self._wire.send("opened", batch=self._open(fields["n_copies"], fields["dropped"]))
            elif kind == "play":
                self._play(fields["n_steps"], fields["n_episodes"])
            elif kind == "played":
                self._send_played()
            else:
                batch = self._batches[fields["batch"]]
                copies = ALL if arrays[0] is None else arrays[0]
                seen = batch.reset(copies) if kind == "reset" else batch.step(copies, arrays[1])
                self._wire.send("seen", seen)
        except tuple(STEP_ERRORS.values()) as error:
            name = next(name for name, refusal in STEP_ERRORS.items() if isinstance(error, refusal))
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
        first_step = self._ledger.n_steps
        self._check_memory(n_steps if math.isfinite(n_steps) else 0)
        try:
            play(self._ledger, self._act, n_steps, n_episodes)
        finally:
            self._unsent = range(first_step, self._ledger.n_steps)
        self._wire.send("done")

    def _act(self, observations: Array, masks: BoolArray) -> IntArray:
        if self._watchdog.breach is not None:  # The learner is dead, and its play may have far to go.
            raise ConnectionLost
        self._check_memory(len(observations))
        return self._policy(observations, masks)

    def _check_memory(self, n_more_steps: float) -> None:
        """Refuse a history that the learner's process could not hold, before this one has to hold it."""
        n_steps = self._ledger.n_steps + int(n_more_steps)
        size_mb = n_steps * self._ledger.bytes_per_step / 2**20
        if size_mb > self._watchdog.memory_limit_mb:
            raise MemoryError(
                f"A history of {n_steps:,} steps takes {size_mb:,.0f} MB, and the limit is "
                f"{self._watchdog.memory_limit_mb:,} MB. Collect fewer steps, or raise the limit."
            )

    def _send_played(self) -> None:
        size = _PIECE_BYTES // self._ledger.bytes_per_step + 1
        piece = self._unsent[:size]
        self._unsent = self._unsent[size:]
        rows = self._ledger.rows(piece.start, len(piece))
        self._wire.send(
            "rows", rows.values(), names=list(rows), n_resets=self._ledger.n_resets, more=bool(self._unsent)
        )
