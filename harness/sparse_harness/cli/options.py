"""The arguments that several commands share."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer

from sparse_harness.errors import UsageError
from sparse_harness.running.plan import TOO_DEEP, json_settings


class Rerun(StrEnum):
    """The values of `--rerun`."""

    failed = "failed"
    all = "all"


LearnerArgument = Annotated[
    str, typer.Argument(metavar="LEARNER", help="A listed name, module:function or path.py:function.")
]
SuiteOption = Annotated[str | None, typer.Option(help="A listed suite, or your own TOML file.")]
TasksOption = Annotated[list[str] | None, typer.Option(help="A task of any suite. May be repeated.")]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="K=V", help="A keyword argument of the learner: JSON, or else text."),
]
PythonOption = Annotated[
    str | None, typer.Option(metavar="PATH", help="Another interpreter, under which FILE.py:learn runs.")
]
WorldsOption = Annotated[int | None, typer.Option(help="Worlds of each task; by default the suite's.")]
NameOption = Annotated[str | None, typer.Option(help="The learner's name in records and tables.")]
KeyOption = Annotated[str, typer.Option(help="Picks the worlds. Tune on dev.")]
FormatOption = Annotated[str, typer.Option(metavar="table|md|csv|latex", help="How to write the tables.")]
MetricOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The score to compare, such as mcc; by default the suite's."),
]
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


@dataclass(frozen=True)
class RunOptions:
    """The options that `run` and `sweep` share."""

    suite: SuiteOption = None
    task: TasksOption = None
    worlds: WorldsOption = None
    repeats: Annotated[int, typer.Option(help="Runs on each world, with different learner seeds.")] = 1
    name: NameOption = None
    settings: SettingsOption = None
    python: PythonOption = None
    jobs: Annotated[int, typer.Option(help="Runs at a time, each on one core.")] = 1
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Makes runs unranked.")] = None
    memory_limit: Annotated[int | None, typer.Option(metavar="MB", help="Makes runs unranked.")] = None
    rerun: Annotated[Rerun | None, typer.Option(help="Do finished runs again.")] = None
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.")] = None
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do one of N parts of the runs.")] = None
    save_models: Annotated[bool, typer.Option("--save-models", help="Keep each model, for load_model.")] = (
        False
    )

    def for_plan(self) -> dict[str, Any]:
        """Return those that decide the runs, as keyword arguments of `make_plan`."""
        return {
            "suite": self.suite,
            "tasks": self.task,
            "worlds": self.worlds,
            "repeats": self.repeats,
            "name": self.name,
            "settings": parse_settings(self.settings),
            "time_limit_s": self.time_limit,
            "memory_limit_mb": self.memory_limit,
            "shard": self.shard,
            "save_models": self.save_models,
            "python": self.python,
        }


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command each field of `RunOptions` as an option. Its first parameter gets them together."""
    shared = inspect.signature(RunOptions).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command, assigned=("__name__", "__doc__"))
    def with_options(**values: Any) -> None:
        command(RunOptions(**{name: values.pop(name) for name in shared}), **values)

    parameters = [*own, *shared.values()]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Turn the values of `--set`, each `NAME=VALUE`, into keyword arguments.

    Raises:
        UsageError: if a pair has another form, a name comes twice, or a value cannot go in a record.
    """
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise UsageError(f"--set takes NAME=VALUE, not {pair!r}.")
        if name in settings:
            raise UsageError(f"--set gives {name} twice. Keep one.")
        settings[name] = _value(text)
    return json_settings(settings)


def parse_axes(pairs: list[str] | None) -> dict[str, list[Any]]:
    """Turn the values of `--vary`, each `NAME=V1,V2`, into lists.

    >>> parse_axes(["prior=laplace, gaussian", "rate=.1,1e-2", "sizes=[8,8],[16]"])
    {'prior': ['laplace', 'gaussian'], 'rate': [0.1, 0.01], 'sizes': [[8, 8], [16]]}

    Raises:
        UsageError: if a pair has another form, a name comes twice, or a value is empty or broken JSON.
    """
    axes = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise UsageError(f"--vary takes NAME=V1,V2, not {pair!r:.80}.")
        if name in axes:
            raise UsageError(f"--vary gives {name} twice. Put all its values in one list.")
        values = _value(f"[{text}]")
        if isinstance(values, str):
            pieces = [piece.strip() for piece in text.split(",")]
            if not all(pieces) or any(piece[0] in '[{"' for piece in pieces):
                raise UsageError(f"--vary {pair!r:.80} has an empty value, or one that is not valid JSON.")
            values = list(map(_value, pieces))
        axes[name] = values
    return axes


def _value(text: str) -> Any:
    if text in _PYTHON_WORDS:
        return _PYTHON_WORDS[text]
    for parse in (json.loads, float):  # JSON has no .5, which people type.
        try:
            return parse(text)
        except RecursionError:
            raise UsageError(TOO_DEEP) from None
        except ValueError:
            pass
    return text
