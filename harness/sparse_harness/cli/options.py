"""The arguments that several commands share."""

import json
from typing import Annotated, Any

import typer

from sparse_harness.errors import UsageError
from sparse_harness.running.planning.arguments import TOO_DEEP, json_settings

LearnerArgument = Annotated[
    str, typer.Argument(metavar="LEARNER", help="A listed name, module:function or path.py:function.")
]
SuiteOption = Annotated[str | None, typer.Option(help="A listed suite, or your own TOML file.")]
TasksOption = Annotated[list[str] | None, typer.Option(help="A task of any suite. May be repeated.")]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="K=V", help="A keyword argument of the learner: JSON, or else text."),
]
FormatOption = Annotated[str, typer.Option(metavar="table|md|csv|latex", help="How to write the tables.")]
MetricOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The score to compare, such as mcc; by default the suite's."),
]
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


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
        settings[name] = _PYTHON_WORDS[text] if text in _PYTHON_WORDS else _value(text)
    return json_settings(settings)


def _value(text: str) -> Any:
    for parse in (json.loads, float):  # JSON has no .5, which people type.
        try:
            return parse(text)
        except RecursionError:
            raise UsageError(TOO_DEEP) from None
        except ValueError:
            pass
    return text
