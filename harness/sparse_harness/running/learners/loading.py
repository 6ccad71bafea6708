"""Imports a learner, checks its settings, calls it, and describes its errors, for `run` and `check` alike."""

import importlib
import inspect
import json
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.errors import Unsupported, UsageError, unknown
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.guest import seed_globals
from sparse_harness.running.learners.interpreter import GuestError, load_elsewhere

_EXTRAS = {"torch": "torch", "pyspiel": "games", "pettingzoo": "games", "distributed": "cluster"}
# Tracebacks leave out the frames of files that start like this.
_HARNESS_FILES = (str(Path(__file__).parents[2]), "<frozen ", str(Path(importlib.__file__).parent))
_BASELINES = "sparse_baselines."


def load(learner: Learner, settings: dict[str, Any], seed: int) -> Callable[..., Any]:
    """Import the learner as a script without arguments, and return its function.

    Args:
        learner: from `find_learner`. `install_snapshot` must have been called with it.
        settings: are checked against the function's signature.
        seed: for the global generators, from which its modules may draw as they load.

    Raises:
        UsageError: if importing it fails, or it cannot be called with these settings.
    """
    if learner.interpreter is not None:
        where = {"module": learner.module, "file": learner.file, "function": learner.function}
        try:
            return load_elsewhere(
                learner.interpreter, learner.search_path, **where, settings=settings, seed=seed
            )
        except GuestError as error:
            if error.status != "error":
                raise
            raise UsageError(f"{learner.entry_point} cannot be loaded as learn(data). {error}") from error
    sys.argv = [learner.file or learner.name]
    seed_globals(seed)
    function = _import(learner)
    _check_call(function, learner, settings)
    return function


def call(function: Callable[..., Any], problem: Problem, settings: dict[str, Any], name: str) -> Model:
    """Return the model of `function(problem, **settings)`. The learner's own errors pass through.

    Raises:
        UsageError: if a setting is unknown to the learner `name`, or to a function that it passes it on to.
        InvalidModel: if it returns no model.
    """
    try:
        return checked_model(function(problem, **settings))
    except TypeError as error:
        for setting in settings:
            if f"unexpected keyword argument {setting!r}" in str(error):
                raise UsageError(f"There is no setting of {name} called {setting!r}.") from None
        raise


def missing_extra(user: str, module: str) -> UsageError:
    """Return the error that says which extra holds the `module` that `user`, a learner or flag, needs."""
    extra = _EXTRAS[module]
    return UsageError(
        f"{user} needs the {extra} extra. Install sparse-envs again with [{extra}] after its name or path, "
        f"as in pip install '.[{extra}]' for a clone."
    )


def missing_module(error: BaseException | None) -> str | None:
    """Say which module was not found, if that is the cause of an error."""
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return None if error is None else f"The learner lacks a module: {error}."


def out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. torch reports that as a `RuntimeError`."""
    words = ("can't allocate memory", "not enough memory", "Cannot allocate memory", "bad_alloc")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | OSError) and any(word in str(error) for word in words)
    )


def describe(error: BaseException) -> str:
    """Give an exception in one line, with the place in the learner's own code that it came through."""
    if isinstance(error, GuestError):
        return str(error)
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    frames = [frame for frame in _own_frames(summary) if "site-packages" not in frame.filename]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {summary}{place}"


def own_traceback(error: BaseException) -> str:
    """Format an exception's traceback without the harness's frames."""
    if isinstance(error, GuestError):
        return error.trace
    summary = traceback.TracebackException.from_exception(error)
    summary.stack = traceback.StackSummary.from_list(_own_frames(summary))
    return "".join(summary.format())


class _FirstStep(BaseException):
    """The learner has taken its settings, and asks for data."""


def check_settings(
    function: Callable[..., Any], learner: Learner, settings: dict[str, Any], spec: ProblemSpec
) -> None:
    """Raise a `UsageError` for a value that the learner's signature rules out.

    A shipped learner checks its own values before its first step, so it is started, and stopped there.
    Anyone else's is not called, since it might log or write as it starts.
    """
    parameters = _parameters(function)
    for name, value in settings.items():
        if name in parameters and (fault := _fault(parameters[name], value)):
            raise UsageError(f"{learner.name}: {name}={value!r:.60} {fault}.")
    if learner.entry_point.startswith(_BASELINES):
        try:
            with suppress(_FirstStep, Unsupported):
                call(function, Problem(Ledger(spec, _stop), _stop), settings, learner.name)
        except (ValueError, TypeError) as error:
            raise UsageError(f"{learner.name}: {error}") from None


def _import(learner: Learner) -> Any:
    try:
        found: Any = (
            importlib.import_module(learner.module)
            if learner.payload is None
            else pickle.loads(learner.payload)
        )
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            raise missing_extra(learner.name, error.name) from None
        raise UsageError(f"{learner.entry_point} cannot be loaded. {describe(error)}") from error
    for name in learner.function.split(".") if learner.payload is None else ():
        if not hasattr(found, name):
            functions = [key for key, value in vars(found).items() if inspect.isfunction(value)]
            raise unknown(f"function in {learner.entry_point.rpartition(':')[0]} called", name, functions)
        found = getattr(found, name)
    return found


def _own_frames(summary: traceback.TracebackException) -> list[traceback.FrameSummary]:
    return [frame for frame in summary.stack if not frame.filename.startswith(_HARNESS_FILES)]


def _check_call(function: Any, learner: Learner, settings: dict[str, Any]) -> None:
    if not callable(function):
        raise UsageError(f"{learner.entry_point} is {type(function).__name__}, but must be a function.")
    try:
        signature = inspect.signature(function)
    except ValueError:
        return
    parameters = list(signature.parameters.values())[1:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        names = [parameter.name for parameter in parameters]
        for name in settings.keys() - names:
            raise unknown(f"setting of {learner.name} called", name, names)
    try:
        signature.bind(None, **settings)
    except TypeError as error:
        raise UsageError(
            f"{learner.entry_point} cannot be called as learn(problem, **settings): {error}."
        ) from None


def _stop(*_: Any) -> NoReturn:
    raise _FirstStep


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    for eval_str in (True, False):  # An annotation may name what only a type checker imports.
        with suppress(Exception):
            return dict(inspect.signature(function, eval_str=eval_str).parameters)
    return {}


def _fault(parameter: inspect.Parameter, value: Any) -> str | None:
    if value is parameter.default or (parameter.annotation is bool and value in (0, 1)):
        return None
    if _is_plain(parameter.annotation):
        try:
            TypeAdapter(parameter.annotation).validate_json(json.dumps(value), strict=True)
        except ValidationError:
            return f"does not fit its annotation, {inspect.formatannotation(parameter.annotation)}"
    elif (
        parameter.annotation is parameter.empty
        and isinstance(parameter.default, int | float)
        and isinstance(value, str)
    ):
        return f"is text, but its default is {parameter.default}. If it takes both, annotate it so"
    return None


def _is_plain(annotation: Any) -> bool:
    """Whether it allows only single JSON values, so that no conversion can be meant."""
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_plain, get_args(annotation)))
    return get_origin(annotation) is Literal or annotation in (int, float, bool, str, NoneType)
