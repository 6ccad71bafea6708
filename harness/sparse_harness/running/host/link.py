"""A learner's way to its world, which lives in the harness's process."""

import os
import threading
import weakref
from typing import Any

from gymnasium.error import ResetNeeded

from sparse_envs.batch import ALL, Copies, Start, Step
from sparse_harness.contract.facts import Facts
from sparse_harness.contract.ledger import Ledger
from sparse_harness.errors import BudgetExhausted
from sparse_harness.running.processes.wire import Message, Wire

REFUSALS = {error.__name__: error for error in (BudgetExhausted, ResetNeeded, ValueError)}


class Link:
    """Takes steps over a wire, and keeps them in `ledger`. Threads may share it; other processes may not."""

    def __init__(self, wire: Wire, facts: Facts) -> None:
        self.ledger = Ledger(facts, self._open)
        self._wire: Wire | None = wire
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self.dropped: list[int] = []

    def play_default(self, n_steps: float, n_episodes: float) -> None:
        """Have the harness play uniformly by itself, which saves a message for each step."""
        self._check_process()
        with self._lock:
            try:
                self.ask("play", n_steps=n_steps, n_episodes=n_episodes)
            except tuple(REFUSALS.values()):
                self._copy_played()  # The steps up to the refusal are spent.
                raise
            self._copy_played()

    def _copy_played(self) -> None:
        more = True
        while more:
            _, fields, columns = self.ask("played")
            self.ledger.record(len(columns[0]), **dict(zip(fields["names"], columns, strict=True)))
            self.ledger.n_resets, more = fields["n_resets"], fields["more"]

    def _open(self, n_copies: int) -> "_RemoteBatch":
        dropped, self.dropped = self.dropped, []
        return _RemoteBatch(self, self.ask("open", n_copies=n_copies, dropped=dropped).fields["batch"])

    def ask(self, kind: str, *arrays: Any, **fields: Any) -> Message:
        self._check_process()
        with self._lock:
            if self._wire is None:
                raise RuntimeError("No step can be taken once the learner has returned.")
            self._wire.send(kind, arrays, **fields)
            reply = self._wire.receive()
        if reply.kind == "refused":
            raise REFUSALS[reply.fields["type"]](reply.fields["error"])
        return reply

    def close(self) -> None:
        with self._lock:
            self._wire = None

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError(
                "Only the learner's own process can take steps. Collect first, then pass data on."
            )

    def __reduce__(self) -> Any:
        raise TypeError("A problem and its environments cannot be copied or pickled. Pass on collected data.")


class _RemoteBatch:
    def __init__(self, link: Link, number: int) -> None:
        self._link, self._number = link, number
        weakref.finalize(self, lambda: link.dropped.append(number))

    def reset(self, copies: Copies) -> Start:
        return Start(*self._link.ask("reset", None if copies is ALL else copies, batch=self._number).arrays)

    def step(self, copies: Copies, actions: Any) -> Step:
        return Step(
            *self._link.ask("step", None if copies is ALL else copies, actions, batch=self._number).arrays
        )
