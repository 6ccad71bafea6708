"""A learner's way to its world, which lives in the worker's process."""

import os
import threading
import weakref
from typing import Any

from sparse_envs.batch import ALL, Copies, Start, Step
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.running.processes.wire import STEP_ERRORS, Message, Wire


class Link:
    """Takes steps by asking a `StepServer`. Threads may share it; other processes may not.

    Args:
        wire: the connection to the worker.
        spec: what the learner is told of its world.

    Attributes:
        ledger: opens batches of the world, and keeps the learner's copy of the steps.
        dropped: the numbers of garbage-collected batches, which the worker has yet to hear of.
    """

    def __init__(self, wire: Wire, spec: ProblemSpec) -> None:
        self.ledger = Ledger(spec, self._open)
        self.dropped: list[int] = []
        self._wire: Wire | None = wire
        self._pid = os.getpid()
        self._lock = threading.RLock()

    def play_default(self, n_steps: float, n_episodes: float) -> None:
        """Have the worker play uniformly until either count is reached, and copy the steps to `ledger`.

        This saves a message for each step. It raises what `ask` does.
        """
        self._check_process()
        with self._lock:
            try:
                self.ask("play", n_steps=n_steps, n_episodes=n_episodes)
            except tuple(STEP_ERRORS.values()):
                self._copy_played()  # The steps up to the refusal are spent.
                raise
            self._copy_played()

    def _copy_played(self) -> None:
        more = True
        while more:
            _, fields, columns = self.ask("played")
            self.ledger.record(len(columns[0]), **dict(zip(fields["names"], columns, strict=True)))
            self.ledger.n_resets = fields["n_resets"]
            more = fields["more"]

    def _open(self, n_copies: int) -> "_RemoteBatch":
        dropped = self.dropped
        self.dropped = []
        return _RemoteBatch(self, self.ask("open", n_copies=n_copies, dropped=dropped).fields["batch"])

    def ask(self, kind: str, *arrays: Any, **fields: Any) -> Message:
        """Send a request, with the arguments of `Wire.send`, and return the reply.

        Raises:
            BudgetExhausted, ResetNeeded, ValueError, MemoryError: if the worker refuses it.
            RuntimeError: after `close`, or in another process than the learner's own.
        """
        self._check_process()
        with self._lock:
            if self._wire is None:
                raise RuntimeError("No step can be taken once the learner has returned.")
            self._wire.send(kind, arrays, **fields)
            reply = self._wire.receive()
        if reply.kind == "refused":
            raise STEP_ERRORS[reply.fields["type"]](reply.fields["error"])
        return reply

    def close(self) -> None:
        """Refuse all later steps."""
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
        self._link = link
        self._number = number
        weakref.finalize(self, lambda: link.dropped.append(number))

    def reset(self, copies: Copies) -> Start:
        return Start(*self._link.ask("reset", None if copies is ALL else copies, batch=self._number).arrays)

    def step(self, copies: Copies, actions: Any) -> Step:
        return Step(
            *self._link.ask("step", None if copies is ALL else copies, actions, batch=self._number).arrays
        )
