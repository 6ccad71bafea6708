"""Finds a mistyped value among a learner's settings without doing a run."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.errors import Unsupported, UsageError
from sparse_harness.running.learners.finding import Learner
from sparse_harness.running.learners.loading import call

_BASELINES = "sparse_baselines."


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
