"""The worker's side of a run: starts a learner in its process, and questions the model there."""

import pickle
from typing import Any

import numpy as np
from scipy import sparse

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Dynamics, Model
from sparse_harness.running.learners.watching import Used
from sparse_harness.running.processes.wire import ConnectionLost, Message, Wire
from sparse_harness.running.worker.serving import StepServer
from sparse_harness.running.worker.watchdog import Watchdog
from sparse_harness.tracks.trial import CURVE_PREFIX, Trial


class LearnerFailed(Exception):
    """The learner's process reported that it cannot go on.

    Attributes:
        status: `unsupported`, `memory`, `crashed` or `error` as in a record, or `usage` to stop all runs.
    """

    def __init__(self, status: Any, error: Any) -> None:
        super().__init__(str(error))
        self.status: Any = status if status in ("unsupported", "memory", "crashed", "usage") else "error"


class RemoteLearner:
    """A learner in another process. Nothing that it sends is trusted.

    Args:
        wire: the connection to its process.
        watchdog: is told when the learner is at work.
        trial: supplies its spec and its steps.

    Attributes:
        curves, explored, steps: what it reports of its own progress; no score depends on them.
        used: what it reports having used.
    """

    def __init__(self, wire: Wire, watchdog: Watchdog, trial: Trial) -> None:
        self.curves: dict[str, Array] = {}
        self.explored = False
        self.steps = 0
        self.used = Used()
        self._wire = wire
        self._watchdog = watchdog
        self._trial = trial
        self._server = StepServer(wire, watchdog, trial.source) if isinstance(trial.source, Ledger) else None

    def learn(self, **request: Any) -> Model:
        """Run the learner, and return its model, whose functions call back into its process.

        Args:
            request: what its process needs besides the trial: the learner, its settings and its folder.

        Raises:
            LearnerFailed: if the learner raised. The model's functions raise this too.
            ConnectionLost: if its process died, or broke the protocol.
            InvalidModel: if its matrices do not make a model.
        """
        source = self._trial.source
        request |= {"spec": self._trial.spec, "data": None if isinstance(source, Ledger) else source}
        with self._watchdog.clock():
            self._wire.send("learn", _pickled(request))
            while (message := self._receive()).kind != "model":
                try:
                    self._serve(message)
                except (LookupError, TypeError, ValueError, AttributeError):
                    raise ConnectionLost from None
        self._server = None
        matrix, state_matrix, action_matrix, bias = message.arrays
        return Model(
            self._decode if matrix is None else matrix,
            window=message.fields.get("window", 1),
            state_matrix=state_matrix,
            action_matrix=action_matrix,
            bias=bias,
            transition=self._predict if message.fields.get("has_transition") else None,
            adapt=self._adapt if message.fields.get("has_adapt") else None,
            policy=self._act if message.fields.get("has_policy") else None,
        )

    def pickled_model(self) -> bytes:
        """Return the model as its process pickles it. The errors are those of `learn`."""
        return b"".join(array.tobytes() for array in self._ask("save").arrays if array is not None)

    def _serve(self, message: Message) -> None:
        kind, fields, arrays = message
        if kind == "progress":
            self.curves = {
                CURVE_PREFIX + n: points for n, points in zip(fields["names"], arrays, strict=True)
            }
            self.explored = bool(fields["explored"])
            self.steps = min(abs(int(fields["steps"])), self._trial.spec.budget)
            return
        if self._server is None:
            raise ConnectionLost
        self._server.answer(message)

    def _decode(self, *arguments: Array) -> Any:
        answer = self._ask("decode", *arguments)
        if "shape" not in answer.fields:
            return answer.arrays[0]
        features = sparse.csr_array(tuple(answer.arrays), shape=tuple(answer.fields["shape"]))
        features.check_format(full_check=True)
        return features

    def _predict(self, features: Array, inputs: Array) -> Any:
        return self._ask("predict", features, inputs).arrays[0]

    def _adapt(self, features: Array, inputs: Array, next_features: Array) -> Any:
        """A transition stays in the learner's process, which keeps only the latest."""
        arrays = self._ask("adapt", features, inputs, next_features).arrays
        if len(arrays) == len(Dynamics._fields):
            return Dynamics(*arrays)
        return lambda features, inputs: self._ask("predict_adapted", features, inputs).arrays[0]

    def _act(self, observations: Array, masks: BoolArray) -> Any:
        return self._ask("act", observations, masks).arrays[0]

    def _ask(self, kind: str, *arrays: Any) -> Message:
        with self._watchdog.clock():
            self._wire.send(kind, arrays)
            answer = self._receive()
        if answer.kind != "answer":
            raise ConnectionLost
        return answer

    def _receive(self) -> Message:
        while (message := self._wire.receive()).kind == "used":
            try:
                self.used = Used(**message.fields)
            except ValueError:
                raise ConnectionLost from None
        if message.kind == "failed":
            raise LearnerFailed(message.fields.get("status"), message.fields.get("error"))
        return message


def _pickled(request: dict[str, Any]) -> list[Any]:
    """Return a pickle and the buffers of its arrays, which are not copied, all as arrays of bytes."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(request, protocol=5, buffer_callback=buffers.append)
    return [np.frombuffer(data, np.uint8), *(np.frombuffer(each.raw(), np.uint8) for each in buffers)]
