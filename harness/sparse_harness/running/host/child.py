"""The learner's side of a run: calls `learn` against a proxy, then decodes and acts on request.

This process is never told the task, the key, or any seed but the learner's own and that of uniform play.
"""

import faulthandler
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np

from sparse_harness.contract.ledger import Recording
from sparse_harness.contract.model import Model, adapted_model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.numeric import as_numpy
from sparse_harness.running.host.link import Link
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.interpreter import GuestError
from sparse_harness.running.learners.loading import (
    call,
    check_settings,
    describe,
    load,
    missing_module,
    out_of_memory,
    own_traceback,
)
from sparse_harness.running.learners.model_pickle import pickle_model
from sparse_harness.running.learners.snapshot import install_snapshot
from sparse_harness.running.learners.watching import Watch
from sparse_harness.running.processes.wire import ConnectionLost, Message, Wire


def serve_run(wire: Wire, watch: Watch) -> None:
    """Do one run, and return when the worker at the other end of `wire` says that it is over.

    Raises:
        ConnectionLost: if the worker has gone. The learner's own errors are sent to the worker instead.
    """
    faulthandler.enable()
    pid = os.getpid()
    wire.send("ready", pid=pid)
    pickled, *buffers = wire.receive().arrays
    request = pickle.loads(pickled, buffers=buffers)  # Pickles come only from the harness, never go to it.
    learner = request["learner"]
    folders = [request["folder"], os.path.dirname(learner.file or "") or request["folder"]]
    if learner.interpreter is None:
        watch.start(install_snapshot(learner), learner.libraries, folders)
    else:
        watch.start_elsewhere(folders)
    try:
        if checks := request.pop("checks"):
            _check(checks, **request)
        model = _learn(wire, watch, **request)
        _send_model(wire, model)
        adapted = model
        while (message := wire.receive()).kind != "end":
            with _reporting(watch, wire):
                if message.kind == "adapt":
                    adapted = adapted_model(model, *message.arrays)
                arrays, fields = _answer(model, adapted, message)
            wire.send("answer", arrays, **fields)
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


def _check(checks: Any, learner: Learner, spec: ProblemSpec, folder: str, **_: Any) -> NoReturn:
    with suppress(OSError):
        os.chdir(folder)
    for settings in checks:
        check_settings(load(learner, settings, spec.seed), learner, settings, spec)
    raise Unsupported("The settings are in order, and no run was asked for.")


def _learn(
    wire: Wire, watch: Watch, learner: Learner, settings: Any, spec: ProblemSpec, data: Any, folder: str
) -> Model:
    with suppress(OSError):  # A cluster's machines need not have it.
        os.chdir(folder)
    with _reporting(watch, wire):
        function = load(learner, settings, spec.seed)
    link = Link(wire, spec)
    problem = Problem(link.ledger, link.play_default) if data is None else Problem(Recording(spec, data))
    with _reporting(watch, wire):
        try:
            return call(function, problem, settings, learner.name)
        finally:
            link.close()
            _send_progress(wire, problem)


@contextmanager
def _reporting(watch: Watch, wire: Wire) -> Iterator[None]:
    """Afterwards, tell the worker what the learner has used, even if it raised."""
    try:
        yield
    except Exception as error:
        watch.used.lacked = watch.used.lacked or missing_module(error)
        raise
    finally:
        if used := watch.news():
            wire.send("used", **used.model_dump() | {"folders": sorted(used.folders)})


def _send_progress(wire: Wire, problem: Problem) -> None:
    curves = problem.curves
    steps = problem.budget - problem.remaining
    wire.send("progress", curves.values(), names=list(curves), explored=problem.explored, steps=steps)


def _send_model(wire: Wire, model: Model) -> None:
    dynamics = model.claimed_dynamics or (None, None, None)
    matrix = None if callable(model.decoder) else np.asarray(model.decoder, dtype=float)
    has = {f"has_{part}": getattr(model, part) is not None for part in ("transition", "adapt", "policy")}
    wire.send("model", [matrix, *dynamics], window=model.window, **has)


def _answer(model: Model, adapted: Model, message: Message) -> tuple[list[Any], dict[str, Any]]:
    """Return the arrays and the fields that answer a request to save, predict, adapt, act or decode."""
    if message.kind == "save":
        return [np.frombuffer(pickle_model(model), np.uint8)], {}
    if message.kind == "predict":
        return [model.predict(*message.arrays)], {}
    if message.kind == "adapt":
        return list(adapted.dynamics or ()), {}
    if message.kind == "predict_adapted":
        return [adapted.predict(*message.arrays)], {}
    if message.kind == "act":
        assert model.policy is not None
        actions = np.asarray(as_numpy(model.policy(*message.arrays)))
        if actions.dtype.kind not in "iuf":
            raise InvalidModel(f"The policy returned {actions.dtype} values. Return an array of actions.")
        return [actions], {}
    features = model.decode(*message.arrays)
    if isinstance(features, np.ndarray):
        return [features], {}
    return [features.data, features.indices, features.indptr], {"shape": list(map(int, features.shape))}


def _send_failure(wire: Wire, error: BaseException) -> None:
    if isinstance(error, Unsupported | UsageError):
        status = "unsupported" if isinstance(error, Unsupported) else "usage"
        text = str(error)
    else:
        status = error.status if isinstance(error, GuestError) else "error"
        status = "memory" if out_of_memory(error) else status
        text = describe(error)
    with suppress(Exception):  # The learner may have closed the descriptor.
        os.write(2, own_traceback(error).encode(errors="replace"))
    wire.send("failed", status=status, error=text[:2000])
