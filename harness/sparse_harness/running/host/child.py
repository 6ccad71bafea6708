"""The learner's side of a run: calls `learn` against a proxy, then decodes and acts on request.

This process is never told the task, the key, or any seed but the learner's own and that of uniform play.
"""

import faulthandler
import os
import pickle
import random
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from sparse_harness.contract.facts import Facts
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.recording import Recording
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.numeric import as_numpy
from sparse_harness.running.host.link import Link
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.loading import describe, load, out_of_memory, own_traceback
from sparse_harness.running.processes import system
from sparse_harness.running.processes.wire import ConnectionLost, Message, Wire


def serve_run(wire: Wire) -> None:
    """Do one run, and return when the worker at the other end of `wire` says that it is over.

    Raises:
        ConnectionLost: if the worker has gone. The learner's own errors are sent to the worker instead.
    """
    faulthandler.enable()
    pid = os.getpid()
    wire.send("ready", pid=pid)
    request = pickle.loads(wire.receive().arrays[0])  # Pickles come only from the harness, never go to it.
    try:
        model = _learn(wire, **request)
        _send_model(wire, model)
        while (message := wire.receive()).kind != "end":
            _answer(wire, model, message)
    except ConnectionLost:
        raise
    except BaseException as error:
        if os.getpid() != pid:  # A fork that the learner made must not use the wire.
            os._exit(1)
        _send_failure(wire, error)
        wire.receive()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()


def _learn(
    wire: Wire, learner: Learner, settings: Any, facts: Facts, data: Any, folder: str, limit_mb: int
) -> Model:
    system.limit_memory(limit_mb)
    with suppress(OSError):  # A cluster's machines need not have it.
        os.chdir(folder)
    sys.argv = [learner.file or learner.name]
    # Forks of one process would otherwise all draw the same numbers, and fresh ones different ones each time.
    random.seed(facts.seed)
    np.random.seed(facts.seed)  # noqa: NPY002
    seeded = _seed_torch(facts.seed)
    function = load(learner, settings)
    if not seeded:
        _seed_torch(facts.seed)
    link = Link(wire, facts)
    problem = Problem(link.ledger, link.play_default) if data is None else Problem(Recording(facts, data))
    try:
        return checked_model(function(problem, **settings))
    except TypeError as error:
        # A learner that takes **settings finds a mistyped one only when it passes them on.
        for name in settings:
            if f"unexpected keyword argument {name!r}" in str(error):
                raise UsageError(f"There is no setting of {learner.name} called {name!r}.") from None
        raise
    finally:
        link.close()
        _send_progress(wire, problem)


def _send_progress(wire: Wire, problem: Problem) -> None:
    curves = problem.curves
    steps = problem.budget - problem.remaining
    wire.send("progress", curves.values(), names=list(curves), explored=problem.explored, steps=steps)


def _send_model(wire: Wire, model: Model) -> None:
    dynamics = model.dynamics or (None, None, None)
    matrix = None if callable(model.decoder) else np.asarray(model.decoder, dtype=float)
    wire.send("model", [matrix, *dynamics], has_policy=model.policy is not None)


def _seed_torch(seed: int) -> bool:
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.manual_seed(seed)
    return torch is not None


def _answer(wire: Wire, model: Model, message: Message) -> None:
    if message.kind == "act":
        assert model.policy is not None
        actions = np.asarray(as_numpy(model.policy(*message.arrays)))
        if actions.dtype.kind not in "iuf":
            raise InvalidModel(f"The policy returned {actions.dtype} values. Return an array of actions.")
        wire.send("answer", [actions])
    elif isinstance(features := model.decode(message.arrays[0]), np.ndarray):
        wire.send("answer", [features])
    else:
        shape = list(map(int, features.shape))
        wire.send("answer", [features.data, features.indices, features.indptr], shape=shape)


def _send_failure(wire: Wire, error: BaseException) -> None:
    if isinstance(error, Unsupported | UsageError):
        status = "unsupported" if isinstance(error, Unsupported) else "usage"
        text = str(error)
    else:
        status = "memory" if out_of_memory(error) else "error"
        text = describe(error)
    with suppress(Exception):  # The learner may have closed the descriptor.
        os.write(2, own_traceback(error).encode(errors="replace"))
    wire.send("failed", status=status, error=text[:2000])
