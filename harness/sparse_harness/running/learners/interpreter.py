"""Runs a learner under another interpreter, as a learner of our own whose functions ask `guest` there."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import as_shown
from sparse_harness.contract.transitions import file_arrays
from sparse_harness.errors import MISSING_EXTRA_EVENT, Unsupported, UsageError
from sparse_harness.files import user_path
from sparse_harness.running.learners import guest
from sparse_harness.running.processes.system import describe_exit

OLDEST = (3, 9)
# The audit event by which the files that the other interpreter has used reach the run's account.
USES_EVENT = "sparse_envs.uses"
_ANSWER_TIME_S = 60
# Any Python can run this, so that an old one gets a message of ours.
_QUESTION = """
import json, sys
del sys.path[0]
try:
    import numpy
    fault = None
except Exception as error:
    fault = str(error)
print("\\nsparse-envs " + json.dumps([sys.version_info[:3], sys.path, fault]))
"""


@dataclass(frozen=True)
class Interpreter:
    """Another Python: its program, its version, and the folders that hold its packages."""

    path: str
    version: str
    folders: tuple[str, ...]


class GuestError(Exception):
    """The learner failed under the other interpreter.

    Attributes:
        status: as in a record.
        trace: its traceback there.
    """

    def __init__(self, text: str, status: str = "error", trace: str = "") -> None:
        super().__init__(text)
        self.status = status
        self.trace = trace


def find_interpreter(python: str | PathLike[str]) -> Interpreter:
    """Return the interpreter at this path, or of this name on `PATH`.

    Raises:
        UsageError: unless it is Python 3.9 or later, and can import NumPy.
    """
    name = os.fspath(python)
    # A link is not followed, since that would leave its virtual environment.
    if (found := shutil.which(name) or shutil.which(user_path(name))) is None:
        raise UsageError(f"--python {name} is no program. Name an interpreter, such as env/bin/python.")
    path = os.path.abspath(found)
    try:
        done = subprocess.run(
            [path, "-c", _QUESTION],
            env=_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_ANSWER_TIME_S,
        )
        version, folders, fault = json.loads(done.stdout.split(b"\nsparse-envs ")[1].splitlines()[0])
    except (OSError, subprocess.TimeoutExpired, IndexError, ValueError):
        raise UsageError(f"--python {name} does not answer as a Python interpreter does.") from None
    dotted = ".".join(map(str, version))
    if tuple(version) < OLDEST:
        raise UsageError(f"--python {name} is Python {dotted}. Use {OLDEST[0]}.{OLDEST[1]} or later.")
    if fault is not None:
        raise UsageError(f"--python {name} cannot import NumPy ({fault:.200}). Install numpy there.")
    return Interpreter(path, dotted, tuple(folders))


def load_elsewhere(
    interpreter: Interpreter, search_path: tuple[str, ...], **where: Any
) -> Callable[..., Model]:
    """Load a learner under `interpreter`, and return a learner that stands for it here.

    Args:
        search_path: the folders of its own modules.
        where: its `module`, `file` and `function`, its `settings`, and the `seed` of the global generators.

    Raises:
        GuestError: if it cannot be loaded, or does not take the settings.
    """
    command = [interpreter.path, "-u", "-X", "faulthandler", guest.__file__, *search_path]
    process = subprocess.Popen(command, env=_variables(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    _ask(process, {"request": "load", **where})
    seeds = [where["seed"]]

    def learn(problem: Problem, **settings: Any) -> Model:
        request = {"request": "learn", "settings": settings, "facts": problem._facts(), "reseed": not seeds}
        seeds.clear()
        takes_inputs = _ask(process, request, file_arrays(problem.collect()))[0]["takes_inputs"]
        shape = problem.observation_shape

        def decode(observations: Array, inputs: Array | None = None) -> Array:
            arrays = {"observations": as_shown(observations, shape)}
            arrays |= {} if inputs is None else {"inputs": inputs}
            return _ask(process, {"request": "decode"}, arrays)[1]["features"]

        if takes_inputs and problem.window == 1:
            raise Unsupported("Its decoder reads a window, and this task allows one frame.")
        return Model(decode, window=problem.window if takes_inputs else 1)

    return learn


def _ask(
    process: subprocess.Popen[bytes], fields: dict[str, Any], arrays: dict[str, Any] | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the answer to a request, or raise what the learner raised as a `GuestError` or `Unsupported`."""
    assert process.stdin is not None and process.stdout is not None
    try:
        guest.send(process.stdin, fields, arrays or {})
        answer, arrays = guest.receive(process.stdout)
    except (EOFError, OSError):
        with suppress(OSError):
            process.stdin.close()
        raise GuestError(f"The learner's interpreter {describe_exit(process.wait())}.", "crashed") from None
    sys.audit(USES_EVENT, answer["uses"])
    if "error" not in answer:
        return answer, arrays
    if answer["error"] == Unsupported.__name__:
        raise Unsupported(answer["text"])
    if answer["error"] == ModuleNotFoundError.__name__:
        sys.audit(MISSING_EXTRA_EVENT, f"The learner lacks a module: {answer['text']}.")
    own = [place for place in answer["places"] if "-packages" not in place[0] and "<" not in place[0]]
    place = f" ({os.path.basename(own[-1][0])}, line {own[-1][1]})" if own else ""
    status = "memory" if answer["error"].endswith("MemoryError") else "error"
    raise GuestError(f"{answer['error']}: {answer['text']}{place}", status, answer["trace"])


def _variables() -> dict[str, str]:
    """Return the environment without what would lead another interpreter to this one's packages."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
